#pragma once

#include <map>

#include "backends/cpu/kernels.h"
#include "backends/cpu/memory.h"
#include "plan/batch.h"
#include "plan/footprint.h"

namespace norma::cpu {

/// Where the rows of a StoreBlocks are. Each lies in the page of its block's last position.
struct BlockRows {
  std::byte* first_page;
  size_t page_stride;
  int size;  // Of a block.
  size_t row_floats;

  float* row(const plan::Span& span, int block) const {
    const int last = (block + 1) * size - 1;
    auto* page = reinterpret_cast<float*>(first_page + span.pages[last / plan::page_size] * page_stride);
    return page + last % plan::page_size / size * row_floats;
  }
};

/// The pages of every cache of a plan. Page p of all of them is one stretch of memory, so only the pages in
/// use are resident. The windowed caches come last in it.
class KvCache {
 public:
  KvCache(const plan::Plan& plan, const AttentionKernels& kernels, const plan::BackendOptions& options);

  void store(plan::NodeId store, const plan::Row& row, const float* keys, const float* values) const;
  /// One head of the same rows.
  void store(plan::NodeId store, int head, const plan::Row& row, const float* keys,
             const float* values) const;

  void copy_page(int from, int to) const;
  void release_page(int page, plan::PagePart part) const;
  plan::HostPage host_page(int page) const;

  CacheView keys(plan::NodeId store, int head) const;
  CacheView values(plan::NodeId store, int head) const;
  BlockRows blocks(plan::NodeId store) const;
  size_t page_stride() const { return page_stride_; }

 private:
  struct Part {
    plan::StoreKv shape;
    plan::CacheForm form;
    CacheKernels key_kernels;
    CacheKernels value_kernels;
    size_t offset;  // In a page, where each head has its keys and then its values.
    size_t key_bytes;
    size_t head_bytes;
    int block;  // It keeps only the last position of each block, side by side from the start of the page.
  };

  void store(const Part& part, int head, const plan::Row& row, const float* keys, const float* values) const;

  std::byte* head_at(const Part& part, int head) const {
    return memory_.data() + part.offset + head * part.head_bytes;
  }

  std::map<plan::NodeId, Part> parts_;
  std::map<plan::NodeId, std::pair<plan::StoreBlocks, size_t>> blocks_;  // With its offset in a page.
  size_t page_stride_ = 0;
  size_t windowed_offset_ = 0;
  Memory memory_;
};

}  // namespace norma::cpu

#include "backends/cpu/kv_cache.h"

#include <algorithm>

#include "plan/footprint.h"

namespace norma::cpu {
namespace {

int block_of(const plan::Plan& plan, plan::NodeId store) {
  for (const plan::Node& node : plan.nodes) {
    const auto* selection = std::get_if<plan::SelectKeys>(&node.op);
    if (selection != nullptr && node.inputs[2] == store) return selection->block;
  }
  return 1;
}

}  // namespace

KvCache::KvCache(const plan::Plan& plan, const AttentionKernels& kernels, const plan::BackendOptions& options)
    : key_type_(options.key_type),
      value_type_(options.value_type),
      key_kernels_(kernels.keys(key_type_)),
      value_kernels_(kernels.values(value_type_)) {
  for (plan::NodeId id = 0; id < plan.size(); ++id) {
    if (const auto* op = std::get_if<plan::StoreBlocks>(&plan.nodes[id].op)) {
      blocks_[id] = {*op, page_stride_};
      page_stride_ += plan::blocks_in_page(*op) * round_up(op->width, block_row_unit) * sizeof(float);
    }
  }
  for (const bool windowed : {false, true}) {
    windowed_offset_ = page_stride_;
    for (plan::NodeId id = 0; id < plan.size(); ++id) {
      const auto* shape = std::get_if<plan::StoreKv>(&plan.nodes[id].op);
      if (shape != nullptr && (plan::window_of(plan, id) > 0) == windowed)
        add_part(id, *shape, block_of(plan, id));
    }
  }
  memory_ = Memory(page_stride_ * options.pages,
                   windowed_offset_ < page_stride_ ? Memory::Use::WithHoles : Memory::Use::Dense);
}

void KvCache::add_part(plan::NodeId store, const plan::StoreKv& shape, int block) {
  const size_t key_bytes = key_kernels_.page_bytes(shape.key_size);
  const size_t head_bytes = key_bytes + value_kernels_.page_bytes(shape.value_size);
  parts_[store] = {shape, page_stride_, key_bytes, head_bytes, block};
  page_stride_ += shape.heads * head_bytes;
}

void KvCache::copy_page(int from, int to) const {
  std::copy_n(memory_.data() + from * page_stride_, page_stride_, memory_.data() + to * page_stride_);
}

void KvCache::release_page(int page, plan::PagePart part) const {
  const size_t kept = part == plan::PagePart::Whole ? 0 : windowed_offset_;
  memory_.release(page * page_stride_ + kept, page_stride_ - kept);
}

void KvCache::store(plan::NodeId store, const plan::Row& row, const float* keys, const float* values) const {
  const Part& part = parts_.at(store);
  if ((row.position + 1) % part.block != 0) return;
  const auto [heads, key_size, value_size] = part.shape;
  const size_t page = row.span->pages[row.position / plan::page_size] * page_stride_;
  const int slot = row.position % plan::page_size / part.block;
  for (int head = 0; head < heads; ++head, keys += key_size, values += value_size) {
    key_kernels_.store(keys, key_size, head_at(part, head) + page, slot);
    value_kernels_.store(values, value_size, head_at(part, head) + page + part.key_bytes, slot);
  }
}

BlockRows KvCache::blocks(plan::NodeId store) const {
  const auto& [op, offset] = blocks_.at(store);
  return {memory_.data() + offset, page_stride_, op.size, round_up(op.width, block_row_unit)};
}

CacheView KvCache::keys(plan::NodeId store, int head) const {
  const Part& part = parts_.at(store);
  return {key_type_, part.shape.key_size, head_at(part, head)};
}

CacheView KvCache::values(plan::NodeId store, int head) const {
  const Part& part = parts_.at(store);
  return {value_type_, part.shape.value_size, head_at(part, head) + part.key_bytes};
}

}  // namespace norma::cpu

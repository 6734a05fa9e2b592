#include "backends/cpu/kv_cache.h"

#include <algorithm>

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

KvCache::KvCache(const plan::Plan& plan, const AttentionKernels& kernels,
                 const plan::BackendOptions& options) {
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
      if (shape == nullptr || (plan::window_of(plan, id) > 0) != windowed) continue;
      const plan::CacheForm form = plan::cache_form(plan, id, options);
      const CacheKernels keys = kernels.keys(form.keys);
      const CacheKernels values = kernels.values(form.values);
      const size_t key_bytes = keys.page_bytes(shape->key_size);
      const size_t head_bytes = key_bytes + (form.values_are_keys ? 0 : values.page_bytes(shape->value_size));
      parts_[id] = {*shape, form, keys, values, page_stride_, key_bytes, head_bytes, block_of(plan, id)};
      page_stride_ += shape->heads * head_bytes;
    }
  }
  memory_ = Memory(page_stride_ * options.pages,
                   windowed_offset_ < page_stride_ ? Memory::Use::WithHoles : Memory::Use::Dense);
}

void KvCache::copy_page(int from, int to) const {
  std::copy_n(memory_.data() + from * page_stride_, page_stride_, memory_.data() + to * page_stride_);
}

void KvCache::release_page(int page, plan::PagePart part) const {
  const size_t kept = part == plan::PagePart::Whole ? 0 : windowed_offset_;
  memory_.release(page * page_stride_ + kept, page_stride_ - kept);
}

plan::HostPage KvCache::host_page(int page) const {
  const std::span bytes(memory_.data() + page * page_stride_, page_stride_);
  return {bytes.first(windowed_offset_), bytes.subspan(windowed_offset_)};
}

void KvCache::store(plan::NodeId store, const plan::Row& row, const float* keys, const float* values) const {
  const Part& part = parts_.at(store);
  if ((row.position + 1) % part.block != 0) return;
  for (int head = 0; head < part.shape.heads; ++head) this->store(part, head, row, keys, values);
}

void KvCache::store(plan::NodeId store, int head, const plan::Row& row, const float* keys,
                    const float* values) const {
  this->store(parts_.at(store), head, row, keys, values);
}

void KvCache::store(const Part& part, int head, const plan::Row& row, const float* keys,
                    const float* values) const {
  const auto [heads, key_size, value_size] = part.shape;
  std::byte* page = head_at(part, head) + row.span->pages[row.position / plan::page_size] * page_stride_;
  const int slot = row.position % plan::page_size / part.block;
  part.key_kernels.store(keys + ptrdiff_t{head} * key_size, key_size, page, slot);
  if (!part.form.values_are_keys)
    part.value_kernels.store(values + ptrdiff_t{head} * value_size, value_size, page + part.key_bytes, slot);
}

BlockRows KvCache::blocks(plan::NodeId store) const {
  const auto& [op, offset] = blocks_.at(store);
  return {memory_.data() + offset, page_stride_, op.size, round_up(op.width, block_row_unit)};
}

CacheView KvCache::keys(plan::NodeId store, int head) const {
  const Part& part = parts_.at(store);
  return {part.form.keys, part.shape.key_size, head_at(part, head)};
}

CacheView KvCache::values(plan::NodeId store, int head) const {
  const Part& part = parts_.at(store);
  const bool is_in_keys = part.form.values_are_keys;
  return {part.form.values, part.shape.value_size, head_at(part, head) + (is_in_keys ? 0 : part.key_bytes),
          is_in_keys};
}

}  // namespace norma::cpu

#include "backends/cpu/kv_cache.h"

namespace norma::cpu {

KvCache::KvCache(const plan::Plan& plan, const AttentionKernels& kernels, const plan::BackendOptions& options)
    : key_type_(options.key_type),
      value_type_(options.value_type),
      key_kernels_(kernels.keys(key_type_)),
      value_kernels_(kernels.values(value_type_)) {
  for (plan::NodeId id = 0; id <= plan.output(); ++id) {
    const auto* shape = std::get_if<plan::StoreKv>(&plan.nodes[id].op);
    if (shape == nullptr) continue;
    const size_t key_bytes = key_kernels_.page_bytes(shape->key_size);
    const size_t head_bytes = key_bytes + value_kernels_.page_bytes(shape->value_size);
    parts_[id] = {*shape, page_stride_, key_bytes, head_bytes};
    page_stride_ += shape->heads * head_bytes;
  }
  memory_ = Memory(page_stride_ * options.pages);
}

void KvCache::store(plan::NodeId store, const Row& row, const float* keys, const float* values) const {
  const Part& part = parts_.at(store);
  const auto [heads, key_size, value_size] = part.shape;
  const size_t page = row.span->pages[row.position / plan::page_size] * page_stride_;
  const int slot = row.position % plan::page_size;
  for (int head = 0; head < heads; ++head, keys += key_size, values += value_size) {
    key_kernels_.store(keys, key_size, head_at(part, head) + page, slot);
    value_kernels_.store(values, value_size, head_at(part, head) + page + part.key_bytes, slot);
  }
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

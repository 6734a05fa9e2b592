#include "plan/footprint.h"

namespace norma::plan {
namespace {

/// A head's key or value is stored with a scale.
uint64_t cached_bytes(CacheType type, uint64_t size) {
  switch (type) {
    case CacheType::F16:
      return 2 * size + sizeof(float);
    case CacheType::F32:
      return 4 * size + sizeof(float);
  }
  __builtin_unreachable();
}

}  // namespace

Footprint footprint(const Plan& plan, const BackendOptions& options) {
  Footprint bytes{};
  for (const gguf::Tensor& tensor : plan.file->tensors()) bytes.weights += tensor.data.size();
  for (const Node& node : plan.nodes) {
    bytes.sequence += recurrent_floats(node.op) * sizeof(float);
    if (const auto* store = std::get_if<StoreKv>(&node.op)) {
      const uint64_t head = cached_bytes(options.key_type, store->key_size) +
                            cached_bytes(options.value_type, store->value_size);
      bytes.page += head * store->heads * page_size;
    }
  }
  return bytes;
}

}  // namespace norma::plan

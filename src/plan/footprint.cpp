#include "plan/footprint.h"

#include <algorithm>

namespace norma::plan {

uint64_t cached_bytes(CacheType type, uint64_t size) {
  switch (type) {
    case CacheType::F16:
      return 2 * size + sizeof(float);
    case CacheType::Q8_0:
      return size + size / 8 + sizeof(float);
    case CacheType::F32:
      return 4 * size + sizeof(float);
  }
  __builtin_unreachable();
}

int window_of(const Plan& plan, NodeId store) {
  int widest = 0;
  for (const Node& node : plan.nodes) {
    if (std::ranges::find(node.inputs, store) == node.inputs.end()) continue;
    const auto* attention = std::get_if<Attention>(&node.op);
    const auto* window = attention != nullptr ? std::get_if<Window>(&attention->mask) : nullptr;
    const auto* compressed = std::get_if<CompressedAttention>(&node.op);
    if (compressed != nullptr && node.inputs[1] == store) window = &compressed->window;
    if (window == nullptr) return 0;
    widest = std::max(widest, window->size);
  }
  return widest;
}

Footprint footprint(const Plan& plan, const BackendOptions& options) {
  Footprint bytes{};
  for (const gguf::Tensor& tensor : plan.file->tensors()) bytes.weights += tensor.data.size();
  for (NodeId id = 0; id < plan.size(); ++id) {
    const Node& node = plan.nodes[id];
    bytes.sequence += node.traits().recurrent_floats * sizeof(float);
    if (const auto* blocks = std::get_if<StoreBlocks>(&node.op))
      bytes.page += sizeof(float) * blocks->width * blocks_in_page(*blocks);
    if (const auto* store = std::get_if<StoreKv>(&node.op)) {
      const uint64_t head = cached_bytes(options.key_type, store->key_size) +
                            cached_bytes(options.value_type, store->value_size);
      bytes.page += head * store->heads * page_size;
      const int window = window_of(plan, id);
      if (window > 0) bytes.windowed += head * store->heads * page_size;
      bytes.window = std::max(bytes.window, window);
    }
  }
  return bytes;
}

}  // namespace norma::plan

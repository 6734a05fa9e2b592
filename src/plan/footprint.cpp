#include "plan/footprint.h"

#include <algorithm>
#include <set>

namespace norma::plan {
namespace {

uint64_t cached_bytes(CacheType type, uint64_t size) {
  switch (type) {
    case CacheType::F16:
      return 2 * size + sizeof(float);
    case CacheType::Q8_0:
      return size + size / 8 + sizeof(float);
    case CacheType::Q4_0:
      return size / 2 + size / 8 + sizeof(float);
    case CacheType::F32:
      return 4 * size + sizeof(float);
  }
  __builtin_unreachable();
}

bool is_read_by_plain_attention(const Plan& plan, NodeId store) {
  return std::ranges::all_of(plan.nodes, [store](const Node& node) {
    if (std::ranges::find(node.inputs, store) == node.inputs.end()) return true;
    const auto* attention = std::get_if<Attention>(&node.op);
    return attention != nullptr && !std::holds_alternative<Selected>(attention->mask);
  });
}

bool keys_start_with_values(const Plan& plan, const Node& store) {
  const auto& shape = std::get<StoreKv>(store.op);
  if (store.inputs[0] == store.inputs[1]) return shape.value_size > 0;
  const Node& keys = plan.input(store, 0);
  const auto* joined = std::get_if<Rearrange>(&keys.op);
  if (joined == nullptr || shape.heads != 1) return false;
  const Rearrange::Piece& first = joined->pieces.front();
  // Keys of 4 bits are rotated in blocks of a power of two, which the values must not end within.
  return keys.inputs[first.input] == store.inputs[1] && first.first == 0 && first.size == shape.value_size &&
         shape.value_size % (shape.key_size & -shape.key_size) == 0;
}

}  // namespace

int pages_in_windows(int window, const BackendOptions& options) {
  const int64_t spans = std::min(options.sequences, options.batch_size);
  const int64_t pages =
      spans * (pages_for(std::min(window, options.context)) + 2) + pages_for(options.batch_size);
  return static_cast<int>(std::min<int64_t>(pages, INT_MAX));
}

void Footprint::add(const Footprint& other) {
  weights += other.weights - std::min(buffers, other.buffers);
  page += other.page;
  sequence += other.sequence;
  windowed += other.windowed;
  window = std::max(window, other.window);
  buffers = std::max(buffers, other.buffers);
}

uint64_t Footprint::with_pages(uint64_t pages, const BackendOptions& options) const {
  return weights + (page - windowed) * pages +
         windowed * std::min<uint64_t>(pages, pages_in_windows(window, options));
}

uint64_t CacheForm::bytes(const StoreKv& shape) const {
  return cached_bytes(keys, shape.key_size) + (values_are_keys ? 0 : cached_bytes(values, shape.value_size));
}

CacheForm cache_form(const Plan& plan, NodeId store, const BackendOptions& options) {
  const auto& shape = std::get<StoreKv>(plan.nodes[store].op);
  const auto fitted = [&](CacheType type) {
    const bool needs_bytes =
        type == CacheType::Q4_0 && (std::max(shape.key_size, shape.value_size) > max_nibble_head ||
                                    !is_read_by_plain_attention(plan, store));
    return needs_bytes ? CacheType::Q8_0 : type;
  };
  const bool are_integers = options.key_type != CacheType::F32 && options.value_type != CacheType::F32;
  const bool is_shared = are_integers && keys_start_with_values(plan, plan.nodes[store]);
  return {fitted(options.key_type), fitted(is_shared ? options.key_type : options.value_type), is_shared};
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

uint64_t bytes_of_matrices(const Plan& plan) {
  std::set<Matrix> seen;
  uint64_t bytes = 0;
  for (const Node& node : plan.nodes) {
    const Matrix* matrix = node.traits().weights;
    if (matrix != nullptr && seen.insert(*matrix).second) bytes += matrix->bytes();
  }
  return bytes;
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
      const uint64_t head = cache_form(plan, id, options).bytes(*store);
      bytes.page += head * store->heads * page_size;
      const int window = window_of(plan, id);
      if (window > 0) bytes.windowed += head * store->heads * page_size;
      bytes.window = std::max(bytes.window, window);
    }
  }
  return bytes;
}

}  // namespace norma::plan

#include "plan/packed_batch.h"

#include <cstring>

namespace norma::plan {
namespace {

/// A field that is added to Span stops this from compiling. If it points to anything, it must be visited.
void for_each_array(Span& span, auto visit) {
  auto& [sequence, pages, position, tokens, wanted, wants_first, second_text, best, length, prompt, inputs,
         coordinates, adapter_scales, parents] = span;
  visit(pages);
  visit(tokens);
  visit(coordinates);
  visit(adapter_scales);
  visit(parents);
}

template <class T>
void append_items(std::span<const T> items, std::vector<std::byte>& bytes) {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) % sizeof(int) == 0);
  bytes.insert(bytes.end(), std::as_bytes(items).begin(), std::as_bytes(items).end());
}

template <class T>
std::span<const T> take_items(std::span<const std::byte>& bytes, size_t count) {
  const std::span items(reinterpret_cast<const T*>(bytes.data()), count);
  bytes = bytes.subspan(items.size_bytes());
  return items;
}

}  // namespace

void pack_batch(std::span<const Span> batch, std::span<const int> input_widths,
                std::vector<std::byte>& bytes) {
  const auto count = static_cast<int>(batch.size());
  append_items<int>({&count, 1}, bytes);
  append_items(batch, bytes);
  for (Span span : batch) {
    const int size = span.size();
    append_items<int>({&size, 1}, bytes);
    for_each_array(span, [&](auto items) { append_items(items, bytes); });
    for (size_t port = 0; port < std::min(span.inputs.size(), input_widths.size()); ++port)
      append_items<float>({span.inputs[port].first, static_cast<size_t>(size) * input_widths[port]}, bytes);
  }
}

std::span<const Span> UnpackedBatch::assign(std::span<const std::byte> bytes,
                                            std::span<const int> input_widths) {
  spans_.resize(take_items<int>(bytes, 1)[0]);
  size_t input_count = 0;
  for (Span& span : spans_) {
    std::memcpy(&span, take_items<std::byte>(bytes, sizeof(Span)).data(), sizeof(Span));
    input_count += span.inputs.size();
  }
  inputs_.resize(input_count);
  std::span<InputRows> unused = inputs_;
  for (Span& span : spans_) {
    const int size = take_items<int>(bytes, 1)[0];
    for_each_array(span,
                   [&]<class T>(std::span<const T>& items) { items = take_items<T>(bytes, items.size()); });
    const std::span<InputRows> inputs = unused.first(span.inputs.size());
    for (size_t port = 0; port < inputs.size(); ++port) {
      const size_t width = port < input_widths.size() ? input_widths[port] : 0;
      inputs[port] = {take_items<float>(bytes, width * size).data(), size};
    }
    span.inputs = inputs;
    unused = unused.subspan(inputs.size());
  }
  return spans_;
}

}  // namespace norma::plan

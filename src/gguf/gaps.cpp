// Some downloaders give a file its full size first, so an unfinished one has long runs of zeros. So may a
// sound file: a bias, a layer that adds nothing, unused rows of the head, an untrained adapter. But its zeros
// are whole rows, and spare what every prediction depends on.

#include "gguf/gaps.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/printable.h"

namespace norma::gguf {
namespace {

constexpr size_t most_zeros = 1 << 29;

/// The zeros at the end of `data`, up to most_zeros.
std::span<const std::byte> trailing_zeros(std::span<const std::byte> data) {
  static constexpr std::byte page[4096] = {};
  data = data.last(std::min(data.size(), most_zeros));
  size_t end = data.size();
  while (end >= sizeof page && std::memcmp(&data[end - sizeof page], page, sizeof page) == 0)
    end -= sizeof page;
  while (end > 0 && data[end - 1] == std::byte{0}) --end;
  return data.subspan(end);
}

bool is_norm_weight(const Tensor& tensor) { return tensor.name.ends_with("norm.weight"); }

bool is_vital(const Tensor& tensor) {
  return tensor.name == "output_norm.weight" || tensor.name == "output.weight" ||
         tensor.name == "token_embd.weight";
}

/// `tensors` are those that reach into the zeros.
bool is_gap(std::span<const std::byte> zeros, std::span<const Tensor* const> tensors) {
  constexpr size_t many_zeros = 1 << 20;
  constexpr size_t zeros_by_chance = 64;  // At the end of a row.
  bool starts_within_row = false;
  bool has_norm = false;
  for (const Tensor* tensor : tensors) {
    if (tensor->data.data() >= zeros.data()) {
      if (is_vital(*tensor)) return true;
      has_norm |= is_norm_weight(*tensor);
    } else {
      const size_t covered = std::to_address(tensor->data.end()) - zeros.data();
      starts_within_row = covered % row_bytes(tensor->type, tensor->shape[0]) > zeros_by_chance;
    }
  }
  return zeros.size() == most_zeros || (starts_within_row && (has_norm || zeros.size() >= many_zeros));
}

}  // namespace

void check_for_gaps(std::span<const std::byte> data, std::span<const Tensor> tensors) {
  std::vector<const Tensor*> left;
  for (const Tensor& tensor : tensors) left.push_back(&tensor);
  std::ranges::sort(left, {}, [](const Tensor* tensor) { return tensor->data.data(); });

  // From the back, it examines the zeros that end with the file or with a norm.
  for (const std::byte* end = std::to_address(data.end()); !left.empty();) {
    const auto zeros = trailing_zeros({data.data(), end});
    const auto reached = std::ranges::partition_point(
        left, [&](const Tensor* tensor) { return std::to_address(tensor->data.end()) <= zeros.data(); });
    if (reached != left.end() && is_gap(zeros, {reached, left.end()})) {
      fail("the file is zero-filled from tensor '{}' on: an unfinished download?",
           printable((*reached)->name));
    }
    left.erase(reached, left.end());
    while (!left.empty() && (!is_norm_weight(*left.back()) || left.back()->data.back() != std::byte{0}))
      left.pop_back();
    if (!left.empty()) end = std::to_address(left.back()->data.end());
  }
}

}  // namespace norma::gguf

#include "models/checkpoint/view.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "gguf/tensor.h"

namespace norma::models {

View View::of(const Sizes& shape) {
  View view{shape, Sizes(shape.size())};
  std::exclusive_scan(shape.rbegin(), shape.rend(), view.strides.rbegin(), int64_t{1}, std::multiplies{});
  return view;
}

int64_t View::size(size_t axis) const {
  if (axis >= shape.size()) fail("its shape, {}, has too few dimensions", gguf::to_string(shape));
  return shape[axis];
}

int64_t View::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
}

View View::unfold(size_t axis, Sizes sizes) const {
  int64_t left = size(axis);
  bool divides = true;
  for (const int64_t given : sizes) {
    if (given == -1) continue;
    divides = divides && given > 0 && left % given == 0;
    if (divides) left /= given;
  }
  const auto open = std::ranges::find(sizes, -1);
  if (!divides || (open == sizes.end() && left != 1)) {
    fail("its size of {} does not divide into {}, as the configuration needs", size(axis),
         gguf::to_string(sizes));
  }
  if (open != sizes.end()) *open = left;

  Sizes steps = of(sizes).strides;
  for (int64_t& step : steps) step *= strides[axis];
  View view = pick(axis, 0);
  view.shape.insert(view.shape.begin() + axis, sizes.begin(), sizes.end());
  view.strides.insert(view.strides.begin() + axis, steps.begin(), steps.end());
  return view;
}

View View::swap_axes(size_t axis, size_t other_axis) const {
  const int64_t first_size = size(axis);
  const int64_t other_size = size(other_axis);
  View view = *this;
  view.shape[axis] = other_size;
  view.shape[other_axis] = first_size;
  std::swap(view.strides[axis], view.strides[other_axis]);
  return view;
}

View View::slice(size_t axis, int64_t first, int64_t count) const {
  if (first < 0 || count < 1 || first + count > size(axis)) {
    fail("its shape, {}, is smaller than the configuration needs", gguf::to_string(shape));
  }
  View view = *this;
  view.offset += first * strides[axis];
  view.shape[axis] = count;
  return view;
}

View View::pick(size_t axis, int64_t index) const {
  View view = slice(axis, index, 1);
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  return view;
}

View View::reversed(size_t axis) const {
  View view = slice(axis, size(axis) - 1, 1);
  view.shape[axis] = shape[axis];
  view.strides[axis] = -strides[axis];
  return view;
}

View View::repeated(int64_t count) const {
  View view = *this;
  view.shape.insert(view.shape.begin(), count);
  view.strides.insert(view.strides.begin(), 0);
  return view;
}

Transform share_of_rows(int index, int count) {
  return [=](const View& tensor) -> Arrangement {
    const size_t rows = tensor.shape.size() == 3 ? 1 : 0;
    return tensor.unfold(rows, {count, -1}).pick(rows, index);
  };
}

Transform ungrouped_qkv(int heads, int kv_heads) {
  return [kv_heads, sharing = int64_t{heads / kv_heads}](const View& rows) -> Arrangement {
    const View groups = rows.unfold(0, {kv_heads, sharing + 2, -1});
    return {rows.shape, {groups.slice(1, 0, sharing), groups.pick(1, sharing), groups.pick(1, sharing + 1)}};
  };
}

Arrangement transposed(const View& tensor) {
  const size_t rank = tensor.shape.size();
  return rank < 2 ? tensor : tensor.swap_axes(rank - 2, rank - 1);
}

}  // namespace norma::models

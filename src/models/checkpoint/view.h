#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace norma::models {

/// An order in which to read some of a checkpoint tensor's values, like a NumPy view. As in PyTorch, and
/// unlike GGUF, the outermost axis comes first. An operation that does not fit the shape is an Error.
struct View {
  using Sizes = std::vector<int64_t>;

  Sizes shape;
  Sizes strides;  // In values.
  int64_t offset = 0;
  float factor = 1;  // Multiplies each value.

  /// The whole of a tensor, in its stored order.
  static View of(const Sizes& shape);

  /// Replaces an axis with several. One of `sizes` may be -1, for what the others leave.
  View unfold(size_t axis, Sizes sizes) const;
  View swap_axes(size_t axis, size_t other_axis) const;
  View slice(size_t axis, int64_t first, int64_t count) const;

  /// Takes one index of an axis, and drops the axis.
  View pick(size_t axis, int64_t index) const;

  View reversed(size_t axis) const;

  /// The whole, `count` times over along a new first axis.
  View repeated(int64_t count) const;

  View times(double multiplier) const {
    return {shape, strides, offset, static_cast<float>(factor * multiplier)};
  }

  int64_t size(size_t axis) const;
  int64_t elements() const;
};

/// A GGUF tensor's values: those of each part in turn. With no parts there is no such tensor.
struct Arrangement {
  View::Sizes shape;
  std::vector<View> parts;

  Arrangement(const View& view) : shape(view.shape), parts{view} {}
  Arrangement(View::Sizes whole, std::vector<View> views)
      : shape(std::move(whole)), parts(std::move(views)) {}
};

using Transform = std::function<Arrangement(const View&)>;

/// One of `count` equal runs of a matrix's rows, or of the rows of each in a stack.
Transform share_of_rows(int index, int count);

/// All the queries' rows, then the keys' and the values', from rows in which each KV head's lie together.
Transform ungrouped_qkv(int heads, int kv_heads);

/// Swaps a matrix's axes, or those of each in a stack. A bias stays as it is.
Arrangement transposed(const View& tensor);

}  // namespace norma::models

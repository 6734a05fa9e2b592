#include "convert/stream.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "quant/dequantize.h"
#include "quant/quantize.h"

namespace norma::convert {
namespace {

constexpr int64_t kPieceValues = 1 << 16;     // A piece stays in the processor's cache.
constexpr int64_t kResidentValues = 1 << 23;  // How much is read between releases of a source's pages.

/// The least magnitude that a type would store as infinity.
float overflow_of(gguf::TensorType type) {
  constexpr float half_overflow = 65520;
  if (type == gguf::TensorType::F16) return half_overflow;
  if (type == gguf::TensorType::Q8_0) return 127 * half_overflow;
  if (type == gguf::TensorType::BF16) return 0x1.FFp127F;
  return std::numeric_limits<float>::infinity();
}

float largest_magnitude(std::span<const float> values) {
  int32_t largest = 0;  // The bits of magnitudes order as they do, with NaN last.
  for (const float value : values) largest = std::max(largest, std::bit_cast<int32_t>(value) & 0x7FFFFFFF);
  return std::bit_cast<float>(largest);
}

/// The same values in the same order, with axes joined wherever one continues another.
models::View with_longest_runs(const models::View& view) {
  models::View joined{{1}, {1}, view.offset};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (joined.strides.back() == view.shape[axis] * view.strides[axis]) {
      joined.shape.back() *= view.shape[axis];
      joined.strides.back() = view.strides[axis];
    } else {
      joined.shape.push_back(view.shape[axis]);
      joined.strides.push_back(view.strides[axis]);
    }
  }
  return joined;
}

template <size_t Bytes>
void gather_strided(const std::byte* from, int64_t stride, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * Bytes, from + i * stride * Bytes, Bytes);
}

/// Decodes the values of a part, in order.
class PartReader {
 public:
  explicit PartReader(const Target::Part& part)
      : source_(part.source), type_(source_.checked_type()), view_(with_longest_runs(part.view)) {}

  int64_t remaining() const { return view_.elements() - done_; }

  /// Fills `out`, which is no longer than what remains.
  void read(std::span<float> out) {
    const size_t value_bytes = gguf::info(type_).block_bytes;
    const int64_t stride = view_.strides.back();
    while (!out.empty()) {
      const int64_t count =
          std::min<int64_t>(std::ssize(out), view_.shape.back() - done_ % view_.shape.back());
      const std::byte* run = source_.data.data() + next_offset() * value_bytes;
      if (stride != 1) {
        gathered_.resize(count * value_bytes);
        (value_bytes == 2 ? gather_strided<2> : gather_strided<4>)(run, stride, count, gathered_.data());
        run = gathered_.data();
      }
      quant::dequantize(type_, run, out.first(count));
      out = out.subspan(count);
      done_ += count;
      if (done_ % kResidentValues < count || remaining() == 0) source_.release();
    }
  }

 private:
  int64_t next_offset() const {
    int64_t offset = view_.offset;
    int64_t rest = done_;
    for (size_t axis = view_.shape.size(); axis-- > 0; rest /= view_.shape[axis]) {
      offset += rest % view_.shape[axis] * view_.strides[axis];
    }
    return offset;
  }

  const SourceTensor& source_;
  gguf::TensorType type_;
  models::View view_;
  int64_t done_ = 0;
  std::vector<std::byte> gathered_;
};

}  // namespace

void stream_tensor(const Target& target, const ByteSink& sink) {
  const gguf::TensorType type = target.tensor.type;
  std::vector<float> values(std::min(kPieceValues, target.tensor.elements()));
  std::vector<std::byte> encoded(gguf::row_bytes(type, std::ssize(values)));
  int64_t filled = 0;

  const auto flush = [&] {
    const std::span piece(values.data(), std::exchange(filled, 0));
    if (target.adjustment) std::ranges::transform(piece, piece.begin(), target.adjustment);
    const float largest = largest_magnitude(piece);
    if (!std::isfinite(largest)) fail("the weights of '{}' include {}", target.tensor.name, largest);
    if (largest >= overflow_of(type)) {
      fail("the weights of '{}' reach {}, which is too large for {}: convert to a wider type",
           target.tensor.name, largest, gguf::info(type).name);
    }
    quant::quantize(type, piece, encoded.data());
    sink(std::span(encoded).first(gguf::row_bytes(type, std::ssize(piece))));
  };

  for (const Target::Part& part : target.parts) {
    for (PartReader reader(part); reader.remaining() > 0;) {
      const int64_t count = std::min(reader.remaining(), std::ssize(values) - filled);
      reader.read(std::span(values).subspan(filled, count));
      filled += count;
      if (filled == std::ssize(values)) flush();
    }
  }
  if (filled > 0) flush();
}

}  // namespace norma::convert

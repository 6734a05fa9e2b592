#include "quant/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "quant/blocks.h"
#include "quant/halves.h"

namespace norma::quant {
namespace {

/// As std::round, halves away from zero, but vectorizable.
int round_to_code(float value) { return static_cast<int>(value + std::copysign(0.5F - 0x1p-25F, value)); }

Q8_0 encode_q8_0(const float* values) {
  int32_t largest = 0;  // The bits of magnitudes order as they do, with NaN last.
  for (int i = 0; i < Q8_0::values; ++i)
    largest = std::max(largest, std::bit_cast<int32_t>(values[i]) & 0x7FFFFFFF);
  const float scale = std::bit_cast<float>(largest) / 127;

  Q8_0 block{to_half(scale)};
  if (!std::isnormal(scale)) return block;
  const float inverse = 1 / scale;
  for (int i = 0; i < Q8_0::values; ++i)
    block.codes[i] = static_cast<int8_t>(round_to_code(values[i] * inverse));
  return block;
}

/// `encode` turns `BlockValues` values into one block.
template <size_t BlockValues, class Encode>
void encode_blocks(std::span<const float> values, std::byte* out, Encode encode) {
  const float* first = values.data();
  for (size_t b = 0, count = values.size() / BlockValues; b < count; ++b) {
    const auto block = encode(first + b * BlockValues);
    std::memcpy(out + b * sizeof block, &block, sizeof block);
  }
}

}  // namespace

void quantize(gguf::TensorType type, std::span<const float> values, std::byte* blocks) {
  using Type = gguf::TensorType;
  switch (type) {
    case Type::F32:
      return encode_blocks<1>(values, blocks, [](const float* value) { return *value; });
    case Type::F16:
      return encode_blocks<1>(values, blocks, [](const float* value) { return float_to_half_bits(*value); });
    case Type::BF16:
      return encode_blocks<1>(values, blocks, [](const float* value) { return BFloat16(*value).bits; });
    case Type::Q8_0:
      return encode_blocks<Q8_0::values>(values, blocks, encode_q8_0);
    default:
      fail("cannot quantize to {}: the choices are F32, F16, BF16 and Q8_0", gguf::info(type).name);
  }
}

}  // namespace norma::quant

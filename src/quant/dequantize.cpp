#include "quant/dequantize.h"

#include <cstring>

#include "quant/blocks.h"
#include "quant/halves.h"

namespace norma::quant {
namespace {

void decode(const Q8_0& block, float* __restrict out) {
  const float scale = to_float(block.scale);
  for (int i = 0; i < 32; ++i) out[i] = scale * block.codes[i];
}

void decode(const Q4_0& block, float* __restrict out) {
  const float scale = to_float(block.scale);
  for (int i = 0; i < 16; ++i) {
    out[i] = scale * ((block.nibbles[i] & 15) - 8);
    out[i + 16] = scale * ((block.nibbles[i] >> 4) - 8);
  }
}

void decode(const Q5_0& block, float* __restrict out) {
  const float scale = to_float(block.scale);
  for (int i = 0; i < 32; ++i) {
    const int low = block.nibbles[i % 16] >> (i / 16 * 4) & 15;
    const int high = block.high[i / 8] >> (i % 8) & 1;
    out[i] = scale * ((low | high << 4) - 16);
  }
}

/// Q4_K and Q5_K.
template <class Block>
  requires requires { Block::min_scale; }
void decode(const Block& block, float* __restrict out) {
  const uint8_t* packed = block.groups;
  for (int g = 0; g < 8; ++g) {
    const int s = g < 4 ? packed[g] & 63 : (packed[g + 4] & 15) | (packed[g - 4] >> 6) << 4;
    const int m = g < 4 ? packed[g + 4] & 63 : (packed[g + 4] >> 4) | (packed[g] >> 6) << 4;
    const float scale = to_float(block.scale) * s;
    const float min = to_float(block.min_scale) * m;
    for (int i = 0; i < 32; ++i) {
      int code = block.nibbles[g / 2 * 32 + i] >> (g % 2 * 4) & 15;
      if constexpr (requires { block.high; }) code |= (block.high[i] >> g & 1) << 4;
      out[g * 32 + i] = scale * code - min;
    }
  }
}

void decode(const Q6_K& block, float* __restrict out) {
  for (int g = 0; g < 16; ++g) {
    const float scale = to_float(block.scale) * block.groups[g];
    const int half = g / 8;
    const int first = g % 8 * 16;  // Within the half.
    for (int i = 0; i < 16; ++i) {
      const int low = block.nibbles[half * 64 + first % 64 + i] >> (first / 64 * 4) & 15;
      const int high = block.high[half * 32 + first % 32 + i] >> (first / 32 * 2) & 3;
      out[g * 16 + i] = scale * ((low | high << 4) - 32);
    }
  }
}

template <class Block>
void decode_blocks(const std::byte* bytes, std::span<float> out) {
  const auto* blocks = reinterpret_cast<const Block*>(bytes);
  for (size_t b = 0; b < out.size() / Block::values; ++b) decode(blocks[b], &out[b * Block::values]);
}

/// The values need not be aligned: in a safetensors file they may not be.
template <class Widen>
void decode_16_bits(const std::byte* bytes, std::span<float> out, Widen widen) {
  float* values = out.data();
  for (size_t i = 0, count = out.size(); i < count; ++i) {
    uint16_t bits;
    std::memcpy(&bits, bytes + i * sizeof bits, sizeof bits);
    values[i] = widen(bits);
  }
}

}  // namespace

void dequantize(gguf::TensorType type, const std::byte* blocks, std::span<float> out) {
  using Type = gguf::TensorType;
  if (out.empty()) return;
  switch (type) {
    case Type::F32:
      std::memcpy(out.data(), blocks, out.size_bytes());
      return;
    case Type::F16:
      return decode_16_bits(blocks, out, [](uint16_t bits) { return half_bits_to_float(bits); });
    case Type::BF16:
      return decode_16_bits(blocks, out, [](uint16_t bits) { return float(std::bit_cast<BFloat16>(bits)); });
    case Type::Q4_0:
      return decode_blocks<Q4_0>(blocks, out);
    case Type::Q5_0:
      return decode_blocks<Q5_0>(blocks, out);
    case Type::Q8_0:
      return decode_blocks<Q8_0>(blocks, out);
    case Type::Q4_K:
      return decode_blocks<Q4_K>(blocks, out);
    case Type::Q5_K:
      return decode_blocks<Q5_K>(blocks, out);
    case Type::Q6_K:
      return decode_blocks<Q6_K>(blocks, out);
  }
}

}  // namespace norma::quant

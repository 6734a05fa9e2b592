#include "quant/dequantize.h"

#include <cmath>
#include <concepts>
#include <cstring>

#include "quant/blocks.h"
#include "quant/halves.h"
#include "quant/indexed.h"

namespace norma::quant {
namespace {

void decode(const Q8_0& block, float* __restrict out) {
  const float scale = to_float(block.scale);
  for (int i = 0; i < 32; ++i) out[i] = scale * block.codes[i];
}

/// Writes `value_of` each of the 2 * `count` codes in the low, and then the high, nibbles of some bytes.
template <int count = 16>
void decode_nibbles(const uint8_t* bytes, float* __restrict out, auto value_of) {
  for (int i = 0; i < count; ++i) {
    out[i] = value_of(bytes[i] & 15);
    out[i + count] = value_of(bytes[i] >> 4);
  }
}

void decode(const Q4_0& block, float* __restrict out) {
  const float scale = to_float(block.scale);
  decode_nibbles(block.nibbles, out, [=](int code) { return scale * (code - 8); });
}

void decode(const Q4_1& block, float* __restrict out) {
  const float scale = to_float(block.scale);
  const float min = to_float(block.min);
  decode_nibbles(block.nibbles, out, [=](int code) { return scale * code + min; });
}

int five_bit_code(const auto& block, int i) {
  return (block.nibbles[i % 16] >> (i / 16 * 4) & 15) | (block.high[i / 8] >> (i % 8) & 1) << 4;
}

void decode(const Q5_0& block, float* __restrict out) {
  const float scale = to_float(block.scale);
  for (int i = 0; i < 32; ++i) out[i] = scale * (five_bit_code(block, i) - 16);
}

void decode(const Q5_1& block, float* __restrict out) {
  const float scale = to_float(block.scale);
  const float min = to_float(block.min);
  for (int i = 0; i < 32; ++i) out[i] = scale * five_bit_code(block, i) + min;
}

void decode(const Q2_K& block, float* __restrict out) {
  for (int g = 0; g < 16; ++g) {
    const float scale = to_float(block.scale) * (block.groups[g] & 15);
    const float min = to_float(block.min_scale) * (block.groups[g] >> 4);
    const uint8_t* crumbs = block.crumbs + g / 8 * 32 + g % 2 * 16;
    for (int i = 0; i < 16; ++i) out[g * 16 + i] = scale * (crumbs[i] >> (g % 8 / 2 * 2) & 3) - min;
  }
}

template <class Block>
  requires std::same_as<Block, Q4_K> || std::same_as<Block, Q5_K>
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

void decode(const IQ4_NL& block, float* __restrict out) {
  const float scale = to_float(block.scale);
  decode_nibbles(block.nibbles, out, [=](int code) { return scale * iq4_levels[code]; });
}

void decode(const IQ4_XS& block, float* __restrict out) {
  for (int g = 0; g < 8; ++g) {
    const int s = (block.groups[g / 2] >> (g % 2 * 4) & 15) | (block.groups_high >> 2 * g & 3) << 4;
    const float scale = to_float(block.scale) * (s - 32);
    decode_nibbles(block.nibbles + 16 * g, out + 32 * g, [=](int code) { return scale * iq4_levels[code]; });
  }
}

void decode(const MXFP4& block, float* __restrict out) {
  const float scale = std::ldexp(1.0F, block.exponent - 128);
  decode_nibbles(block.nibbles, out, [=](int code) { return scale * fp4_levels[code]; });
}

/// E4M3 without its sign and its NaN. The bits are those of a half with a smaller exponent.
float e4m3_magnitude(uint8_t bits) { return half_bits_to_float((bits & 0x7F) << 7) * 256; }

void decode(const NVFP4& block, float* __restrict out) {
  for (int g = 0; g < 4; ++g) {
    const float scale = block.scales[g] == 0x7F ? 0 : e4m3_magnitude(block.scales[g]) / 2;
    decode_nibbles<8>(block.nibbles + 8 * g, out + 16 * g,
                      [=](int code) { return scale * fp4_levels[code]; });
  }
}

void decode(const F8_E4M3& block, float* __restrict out) {
  const float magnitude = (block.bits & 0x7F) == 0x7F ? NAN : e4m3_magnitude(block.bits);
  *out = block.bits < 0x80 ? magnitude : -magnitude;
}

void decode(const Q1_0& block, float* __restrict out) {
  const float scale = to_float(block.scale);
  for (int i = 0; i < 128; ++i) out[i] = scale * (2 * (block.bits[i / 8] >> (i % 8) & 1) - 1);
}

void decode(const Q2_0& block, float* __restrict out) {
  const float scale = to_float(block.scale);
  for (int i = 0; i < 64; ++i) out[i] = scale * ((block.crumbs[i / 4] >> (i % 4 * 2) & 3) - 1);
}

template <class Block>
void decode_blocks(const std::byte* bytes, std::span<float> out) {
  const auto* blocks = reinterpret_cast<const Block*>(bytes);
  for (size_t b = 0; b < out.size() / Block::values; ++b) decode(blocks[b], &out[b * Block::values]);
}

template <class Block>
void decode_indexed(const Levels& levels, const std::byte* bytes, std::span<float> out) {
  const auto* blocks = reinterpret_cast<const Block*>(bytes);
  for (size_t b = 0; b < out.size() / Block::values; ++b) {
    const IndexedBlock block = indexed(blocks[b]);
    const float scale = to_float(block.scale) * levels.unit;
    for (int i = 0; i < Block::values; ++i) {
      const int8_t factor = block.factors[i / 16];
      out[b * Block::values + i] = scale * factor * levels.values[block.codes[i]];
    }
  }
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
    case Type::F8_E4M3:
      return decode_blocks<F8_E4M3>(blocks, out);
    case Type::Q8_0:
      return decode_blocks<Q8_0>(blocks, out);
    case Type::Q4_0:
      return decode_blocks<Q4_0>(blocks, out);
    case Type::Q4_1:
      return decode_blocks<Q4_1>(blocks, out);
    case Type::Q5_0:
      return decode_blocks<Q5_0>(blocks, out);
    case Type::Q5_1:
      return decode_blocks<Q5_1>(blocks, out);
    case Type::Q2_K:
      return decode_blocks<Q2_K>(blocks, out);
    case Type::Q3_K:
      return decode_indexed<Q3_K>(q3_levels, blocks, out);
    case Type::Q4_K:
      return decode_blocks<Q4_K>(blocks, out);
    case Type::Q5_K:
      return decode_blocks<Q5_K>(blocks, out);
    case Type::Q6_K:
      return decode_blocks<Q6_K>(blocks, out);
    case Type::IQ1_S:
      return decode_indexed<IQ1_S>(iq1_levels, blocks, out);
    case Type::IQ1_M:
      return decode_indexed<IQ1_M>(iq1_levels, blocks, out);
    case Type::IQ2_XXS:
      return decode_indexed<IQ2_XXS>(iq2_levels, blocks, out);
    case Type::IQ2_XS:
      return decode_indexed<IQ2_XS>(iq2_levels, blocks, out);
    case Type::IQ2_S:
      return decode_indexed<IQ2_S>(iq2_levels, blocks, out);
    case Type::IQ3_XXS:
      return decode_indexed<IQ3_XXS>(iq3_xxs_levels, blocks, out);
    case Type::IQ3_S:
      return decode_indexed<IQ3_S>(iq3_s_levels, blocks, out);
    case Type::IQ4_NL:
      return decode_blocks<IQ4_NL>(blocks, out);
    case Type::IQ4_XS:
      return decode_blocks<IQ4_XS>(blocks, out);
    case Type::MXFP4:
      return decode_blocks<MXFP4>(blocks, out);
    case Type::NVFP4:
      return decode_blocks<NVFP4>(blocks, out);
    case Type::Q1_0:
      return decode_blocks<Q1_0>(blocks, out);
    case Type::Q2_0:
      return decode_blocks<Q2_0>(blocks, out);
    case Type::TQ1_0:
      return decode_indexed<TQ1_0>(ternary_levels, blocks, out);
    case Type::TQ2_0:
      return decode_indexed<TQ2_0>(ternary_levels, blocks, out);
  }
}

}  // namespace norma::quant

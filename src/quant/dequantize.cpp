#include "quant/dequantize.h"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstring>
#include <functional>

#include "base/error.h"
#include "quant/blocks.h"
#include "quant/groups.h"
#include "quant/halves.h"
#include "quant/indexed.h"

namespace norma::quant {
namespace {

// Each read_block() calls `emit(first, scales, code_at)` for each group of 16 values in a block.

void read_block(const Q8_0& block, auto emit) {
  const GroupScales scales{to_float(block.scale)};
  for (int first = 0; first < 32; first += 16)
    emit(first, scales, [&](int i) { return block.codes[first + i]; });
}

/// The `level_of` the codes in the low, and then the high, nibbles of 16 bytes.
void read_nibbles(const uint8_t* bytes, int first, GroupScales scales, auto level_of, auto emit) {
  emit(first, scales, [=](int i) { return level_of(bytes[i] & 15); });
  emit(first + 16, scales, [=](int i) { return level_of(bytes[i] >> 4); });
}

constexpr auto iq4_level = [](int code) { return iq4_levels[code]; };
constexpr auto fp4_level = [](int code) { return fp4_levels[code]; };

GroupScales with_min(const auto& block) { return {to_float(block.scale), 1, -to_float(block.min), 1}; }

void read_block(const Q4_0& block, auto emit) {
  read_nibbles(block.nibbles, 0, {to_float(block.scale)}, [](int code) { return code - 8; }, emit);
}

void read_block(const Q4_1& block, auto emit) {
  read_nibbles(block.nibbles, 0, with_min(block), std::identity{}, emit);
}

void read_five_bits(const auto& block, GroupScales scales, int zero, auto emit) {
  for (int g = 0; g < 2; ++g) {
    emit(16 * g, scales, [&](int i) {
      return ((block.nibbles[i] >> 4 * g & 15) | (block.high[2 * g + i / 8] >> (i % 8) & 1) << 4) - zero;
    });
  }
}

void read_block(const Q5_0& block, auto emit) { read_five_bits(block, {to_float(block.scale)}, 16, emit); }
void read_block(const Q5_1& block, auto emit) { read_five_bits(block, with_min(block), 0, emit); }

void read_block(const Q2_K& block, auto emit) {
  const float scale = to_float(block.scale);
  const float min_scale = to_float(block.min_scale);
  for (int g = 0; g < 16; ++g) {
    const uint8_t* crumbs = block.crumbs + g / 8 * 32 + g % 2 * 16;
    emit(16 * g, GroupScales{scale, block.groups[g] & 15, min_scale, block.groups[g] >> 4},
         [&](int i) { return crumbs[i] >> (g % 8 / 2 * 2) & 3; });
  }
}

template <class Block>
  requires std::same_as<Block, Q4_K> || std::same_as<Block, Q5_K>
void read_block(const Block& block, auto emit) {
  const float scale = to_float(block.scale);
  const float min_scale = to_float(block.min_scale);
  const uint8_t* packed = block.groups;
  for (int g = 0; g < 8; ++g) {
    const int s = g < 4 ? packed[g] & 63 : (packed[g + 4] & 15) | (packed[g - 4] >> 6) << 4;
    const int m = g < 4 ? packed[g + 4] & 63 : (packed[g + 4] >> 4) | (packed[g] >> 6) << 4;
    for (int first = 0; first < 32; first += 16) {
      emit(32 * g + first, GroupScales{scale, s, min_scale, m}, [&](int i) {
        int code = block.nibbles[g / 2 * 32 + first + i] >> (g % 2 * 4) & 15;
        if constexpr (requires { block.high; }) code |= (block.high[first + i] >> g & 1) << 4;
        return code;
      });
    }
  }
}

void read_block(const Q6_K& block, auto emit) {
  const float scale = to_float(block.scale);
  for (int g = 0; g < 16; ++g) {
    const int half = g / 8;
    const int first = g % 8 * 16;  // Within the half.
    emit(16 * g, GroupScales{scale, block.groups[g]}, [&](int i) {
      const int low = block.nibbles[half * 64 + first % 64 + i] >> (first / 64 * 4) & 15;
      const int high = block.high[half * 32 + first % 32 + i] >> (first / 32 * 2) & 3;
      return (low | high << 4) - 32;
    });
  }
}

void read_block(const IQ4_NL& block, auto emit) {
  read_nibbles(block.nibbles, 0, {to_float(block.scale)}, iq4_level, emit);
}

void read_block(const IQ4_XS& block, auto emit) {
  const float scale = to_float(block.scale);
  for (int g = 0; g < 8; ++g) {
    const int s = (block.groups[g / 2] >> (g % 2 * 4) & 15) | (block.groups_high >> 2 * g & 3) << 4;
    read_nibbles(block.nibbles + 16 * g, 32 * g, {scale, s - 32}, iq4_level, emit);
  }
}

void read_block(const MXFP4& block, auto emit) {
  read_nibbles(block.nibbles, 0, {std::ldexp(1.0F, block.exponent - 128)}, fp4_level, emit);
}

/// E4M3 without its sign and its NaN. The bits are those of a half with a smaller exponent.
float e4m3_magnitude(uint8_t bits) { return half_bits_to_float((bits & 0x7F) << 7) * 256; }

void read_block(const NVFP4& block, auto emit) {
  for (int g = 0; g < 4; ++g) {
    emit(16 * g, GroupScales{block.scales[g] == 0x7F ? 0 : e4m3_magnitude(block.scales[g]) / 2},
         [&](int i) { return fp4_level(block.nibbles[8 * g + i % 8] >> (i / 8 * 4) & 15); });
  }
}

void read_block(const Q1_0& block, auto emit) {
  const GroupScales scales{to_float(block.scale)};
  for (int g = 0; g < 8; ++g)
    emit(16 * g, scales, [&](int i) { return 2 * (block.bits[2 * g + i / 8] >> (i % 8) & 1) - 1; });
}

void read_block(const Q2_0& block, auto emit) {
  const GroupScales scales{to_float(block.scale)};
  for (int g = 0; g < 4; ++g)
    emit(16 * g, scales, [&](int i) { return (block.crumbs[4 * g + i / 4] >> (i % 4 * 2) & 3) - 1; });
}

/// `emit` counts from the start of the blocks.
template <class Block>
void read_blocks(const std::byte* bytes, size_t values, auto emit) {
  const auto* blocks = reinterpret_cast<const Block*>(bytes);
  for (size_t b = 0; b < values / Block::values; ++b) {
    read_block(blocks[b], [&](int first, GroupScales scales, auto code_at) {
      emit(b * Block::values + first, scales, code_at);
    });
  }
}

template <class Block>
void read_indexed(const Levels& levels, const std::byte* bytes, size_t values, auto emit) {
  const auto* blocks = reinterpret_cast<const Block*>(bytes);
  for (size_t b = 0; b < values / Block::values; ++b) {
    const IndexedBlock block = indexed(blocks[b]);
    const float scale = to_float(block.scale) * levels.unit;
    for (int g = 0; g < 16; ++g) {
      emit(b * Block::values + 16 * g, GroupScales{scale, block.factors[g]},
           [&](int i) { return levels.values[block.codes[16 * g + i]]; });
    }
  }
}

void read_groups(gguf::TensorType type, const std::byte* blocks, size_t values, auto emit) {
  using Type = gguf::TensorType;
  switch (type) {
    case Type::F32:
    case Type::F16:
    case Type::BF16:
    case Type::F8_E4M3:
    case Type::I32:
    case Type::I64:
      fail("{} values have no codes", gguf::info(type).name);
    case Type::Q8_0:
      return read_blocks<Q8_0>(blocks, values, emit);
    case Type::Q4_0:
      return read_blocks<Q4_0>(blocks, values, emit);
    case Type::Q4_1:
      return read_blocks<Q4_1>(blocks, values, emit);
    case Type::Q5_0:
      return read_blocks<Q5_0>(blocks, values, emit);
    case Type::Q5_1:
      return read_blocks<Q5_1>(blocks, values, emit);
    case Type::Q2_K:
      return read_blocks<Q2_K>(blocks, values, emit);
    case Type::Q3_K:
      return read_indexed<Q3_K>(q3_levels, blocks, values, emit);
    case Type::Q4_K:
      return read_blocks<Q4_K>(blocks, values, emit);
    case Type::Q5_K:
      return read_blocks<Q5_K>(blocks, values, emit);
    case Type::Q6_K:
      return read_blocks<Q6_K>(blocks, values, emit);
    case Type::IQ1_S:
      return read_indexed<IQ1_S>(iq1_levels, blocks, values, emit);
    case Type::IQ1_M:
      return read_indexed<IQ1_M>(iq1_levels, blocks, values, emit);
    case Type::IQ2_XXS:
      return read_indexed<IQ2_XXS>(iq2_levels, blocks, values, emit);
    case Type::IQ2_XS:
      return read_indexed<IQ2_XS>(iq2_levels, blocks, values, emit);
    case Type::IQ2_S:
      return read_indexed<IQ2_S>(iq2_levels, blocks, values, emit);
    case Type::IQ3_XXS:
      return read_indexed<IQ3_XXS>(iq3_xxs_levels, blocks, values, emit);
    case Type::IQ3_S:
      return read_indexed<IQ3_S>(iq3_s_levels, blocks, values, emit);
    case Type::IQ4_NL:
      return read_blocks<IQ4_NL>(blocks, values, emit);
    case Type::IQ4_XS:
      return read_blocks<IQ4_XS>(blocks, values, emit);
    case Type::MXFP4:
      return read_blocks<MXFP4>(blocks, values, emit);
    case Type::NVFP4:
      return read_blocks<NVFP4>(blocks, values, emit);
    case Type::Q1_0:
      return read_blocks<Q1_0>(blocks, values, emit);
    case Type::Q2_0:
      return read_blocks<Q2_0>(blocks, values, emit);
    case Type::TQ1_0:
      return read_indexed<TQ1_0>(ternary_levels, blocks, values, emit);
    case Type::TQ2_0:
      return read_indexed<TQ2_0>(ternary_levels, blocks, values, emit);
  }
}

float f8_value(F8_E4M3 value) {
  const float magnitude = (value.bits & 0x7F) == 0x7F ? NAN : e4m3_magnitude(value.bits);
  return value.bits < 0x80 ? magnitude : -magnitude;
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
      std::transform(reinterpret_cast<const F8_E4M3*>(blocks),
                     reinterpret_cast<const F8_E4M3*>(blocks) + out.size(), out.begin(), f8_value);
      return;
    case Type::I32:
    case Type::I64:
      fail("{} values are no weights", gguf::info(type).name);
    default:
      return read_groups(type, blocks, out.size(), [out](size_t first, GroupScales scales, auto code_at) {
        const float scale = scales.scale * scales.factor;
        const float min = scales.min_scale * scales.min_factor;
        float values[Group::values];  // The compiler can see that these are not the block's bytes.
        for (int i = 0; i < Group::values; ++i) values[i] = scale * code_at(i) - min;
        std::memcpy(&out[first], values, sizeof values);
      });
  }
}

void unpack(gguf::TensorType type, const std::byte* blocks, std::span<Group> out) {
  read_groups(type, blocks, out.size() * Group::values,
              [out](size_t first, GroupScales scales, auto code_at) {
                Group group{scales};
                for (int i = 0; i < Group::values; ++i) group.codes[i] = static_cast<int8_t>(code_at(i));
                out[first / Group::values] = group;
              });
}

}  // namespace norma::quant

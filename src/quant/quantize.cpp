#include "quant/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "quant/packing.h"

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

uint16_t encode_f16(const float* value) { return float_to_half_bits(*value); }
uint16_t encode_bf16(const float* value) { return BFloat16(*value).bits; }
float encode_f32(const float* value) { return *value; }

/// `encode` turns `block_values` values into one block.
template <size_t block_values, auto encode>
void round_blocks(std::span<const float> values, std::byte* out, std::span<const float> /*importance*/) {
  const float* first = values.data();
  for (size_t b = 0, count = values.size() / block_values; b < count; ++b) {
    const auto block = encode(first + b * block_values);
    std::memcpy(out + b * sizeof block, &block, sizeof block);
  }
}

template <class Block, Format format>
void search_blocks(std::span<const float> values, std::byte* out, std::span<const float> importance) {
  float factors[run_values];
  std::ranges::fill(factors, 1);
  for (size_t first = 0; first < values.size(); first += run_values) {
    const size_t count = std::min<size_t>(run_values, values.size() - first);
    float run[run_values];
    std::fill(std::copy_n(&values[first], count, run), std::end(run), 0);
    for (size_t at = 0; at < count && !importance.empty(); at += Block::values) {
      std::copy_n(&importance[(first + at) % importance.size()], Block::values, factors + at);
    }
    const Fit fit = fit_run(format, run, importance.empty() ? nullptr : factors);
    for (int group = 0; group < static_cast<int>(count / Block::values); ++group, out += sizeof(Block)) {
      Block block{};
      pack(fit, group, block);
      std::memcpy(out, &block, sizeof block);
    }
  }
}

constexpr float half_overflow = 65520;

struct Encoder {
  gguf::TensorType type;
  void (*encode)(std::span<const float> values, std::byte* out, std::span<const float> importance);
  float overflow = half_overflow / 2;  // A fitted offset may lie beyond the values.
};

const Encoder* find_encoder(gguf::TensorType type) {
  using Type = gguf::TensorType;
  constexpr Range iq4{iq4_levels[0], iq4_levels[15]};
  static constexpr Encoder encoders[] = {
      {Type::F32, round_blocks<1, encode_f32>, std::numeric_limits<float>::infinity()},
      {Type::F16, round_blocks<1, encode_f16>, half_overflow},
      {Type::BF16, round_blocks<1, encode_bf16>, 0x1.FFp127F},
      {Type::Q8_0, round_blocks<Q8_0::values, encode_q8_0>, 127 * half_overflow},
      {Type::Q4_0, search_blocks<Q4_0, Format{32, {-8, 7}}>},
      {Type::Q5_0, search_blocks<Q5_0, Format{32, {-16, 15}}>},
      {Type::Q4_1, search_blocks<Q4_1, Format{32, {0, 15}, Grid::Offset}>},
      {Type::Q5_1, search_blocks<Q5_1, Format{32, {0, 31}, Grid::Offset}>},
      {Type::Q2_K, search_blocks<Q2_K, Format{16, {0, 3}, Grid::Offset, {0, 15}}>},
      {Type::Q3_K, search_blocks<Q3_K, Format{16, {-4, 3}, Grid::Plain, {-32, 31}}>},
      {Type::Q4_K, search_blocks<Q4_K, Format{32, {0, 15}, Grid::Offset, {0, 63}}>},
      {Type::Q5_K, search_blocks<Q5_K, Format{32, {0, 31}, Grid::Offset, {0, 63}}>},
      {Type::Q6_K, search_blocks<Q6_K, Format{16, {-32, 31}, Grid::Plain, {-128, 127}}>},
      {Type::IQ4_NL, search_blocks<IQ4_NL, Format{32, iq4, Grid::Iq4}>},
      {Type::IQ4_XS, search_blocks<IQ4_XS, Format{32, iq4, Grid::Iq4, {-32, 31}}>},
  };
  const Encoder* found = std::ranges::find(encoders, type, &Encoder::type);
  return found == std::end(encoders) ? nullptr : found;
}

const Encoder& encoder_for(gguf::TensorType type) {
  if (!can_quantize(type)) fail("cannot quantize to {}", gguf::info(type).name);
  return *find_encoder(type);
}

}  // namespace

bool can_quantize(gguf::TensorType type) { return find_encoder(type) != nullptr; }

float overflow_of(gguf::TensorType type) { return encoder_for(type).overflow; }

void quantize(gguf::TensorType type, std::span<const float> values, std::byte* blocks,
              std::span<const float> importance) {
  encoder_for(type).encode(values, blocks, importance);
}

}  // namespace norma::quant

#include "quant/finite.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/printable.h"
#include "quant/blocks.h"
#include "quant/dequantize.h"
#include "quant/lattices.h"

namespace norma::quant {
namespace {

/// Whether no float has every bit of `exponent` set. There is one at `offset` in each `stride` bytes.
template <class Bits, Bits exponent, size_t stride = sizeof(Bits)>
bool exponents_are_finite(std::span<const std::byte> bytes, size_t offset = 0) {
  Bits highest = 0;
  for (size_t i = 0, count = bytes.size() / stride; i < count; ++i) {
    Bits bits;
    std::memcpy(&bits, bytes.data() + i * stride + offset, sizeof bits);
    highest = std::max<Bits>(highest, bits & exponent);
  }
  return highest != exponent;
}

constexpr int16_t half_exponent = 0x7C00;

template <class Block>
bool scales_are_finite(std::span<const std::byte> bytes) {
  const auto at = [&](size_t offset) {
    return exponents_are_finite<int16_t, half_exponent, sizeof(Block)>(bytes, offset);
  };
  if constexpr (requires { &Block::min; }) {
    if (!at(offsetof(Block, min))) return false;
  } else if constexpr (requires { &Block::min_scale; }) {
    if (!at(offsetof(Block, min_scale))) return false;
  }
  return at(offsetof(Block, scale));
}

/// For types whose scale is not a half of its own. Only blocks that `is_suspect` are decoded.
template <class Block>
bool suspects_are_finite(gguf::TensorType type, std::span<const std::byte> bytes, auto is_suspect) {
  const std::span blocks(reinterpret_cast<const Block*>(bytes.data()), bytes.size() / sizeof(Block));
  return std::ranges::all_of(blocks, [&](const Block& block) {
    if (!is_suspect(block)) return true;
    float values[Block::values];
    dequantize(type, reinterpret_cast<const std::byte*>(&block), values);
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
  });
}

}  // namespace

bool all_finite(gguf::TensorType type, std::span<const std::byte> blocks) {
  using Type = gguf::TensorType;
  // clang-format off
  switch (type) {
    case Type::F32:     return exponents_are_finite<int32_t, 0x7F800000>(blocks);
    case Type::F16:     return exponents_are_finite<int16_t, half_exponent>(blocks);
    case Type::BF16:    return exponents_are_finite<int16_t, 0x7F80>(blocks);
    case Type::F8_E4M3: return exponents_are_finite<uint8_t, 0x7F>(blocks);
    case Type::Q8_0:    return scales_are_finite<Q8_0>(blocks);
    case Type::Q4_0:    return scales_are_finite<Q4_0>(blocks);
    case Type::Q4_1:    return scales_are_finite<Q4_1>(blocks);
    case Type::Q5_0:    return scales_are_finite<Q5_0>(blocks);
    case Type::Q5_1:    return scales_are_finite<Q5_1>(blocks);
    case Type::Q2_K:    return scales_are_finite<Q2_K>(blocks);
    case Type::Q3_K:    return scales_are_finite<Q3_K>(blocks);
    case Type::Q4_K:    return scales_are_finite<Q4_K>(blocks);
    case Type::Q5_K:    return scales_are_finite<Q5_K>(blocks);
    case Type::Q6_K:    return scales_are_finite<Q6_K>(blocks);
    case Type::IQ1_S:   return scales_are_finite<IQ1_S>(blocks);
    case Type::IQ2_XXS: return scales_are_finite<IQ2_XXS>(blocks);
    case Type::IQ2_XS:  return scales_are_finite<IQ2_XS>(blocks);
    case Type::IQ2_S:   return scales_are_finite<IQ2_S>(blocks);
    case Type::IQ3_XXS: return scales_are_finite<IQ3_XXS>(blocks);
    case Type::IQ3_S:   return scales_are_finite<IQ3_S>(blocks);
    case Type::IQ4_NL:  return scales_are_finite<IQ4_NL>(blocks);
    case Type::IQ4_XS:  return scales_are_finite<IQ4_XS>(blocks);
    case Type::Q1_0:    return scales_are_finite<Q1_0>(blocks);
    case Type::Q2_0:    return scales_are_finite<Q2_0>(blocks);
    case Type::TQ1_0:   return scales_are_finite<TQ1_0>(blocks);
    case Type::TQ2_0:   return scales_are_finite<TQ2_0>(blocks);
    case Type::I32:
    case Type::I64:
    case Type::NVFP4:   return true;
    case Type::IQ1_M:  // The top of its scale's exponent is in the last group.
      return suspects_are_finite<IQ1_M>(type, blocks, [](const IQ1_M& b) { return (b.groups[3] >> 12 & 7) == 7; });
    case Type::MXFP4:  // Its largest level is 12, and 12 * 2^125 overflows.
      return suspects_are_finite<MXFP4>(type, blocks, [](const MXFP4& b) { return b.exponent >= 128 + 125; });
  }
  // clang-format on
  return true;
}

std::string explained(std::string_view symptom, const gguf::File& file) {
  for (const gguf::Tensor& tensor : file.tensors()) {
    const bool is_sound = all_finite(tensor.type, tensor.data);
    file.release(tensor.data);
    if (!is_sound)
      return fmt::format("{}: tensor '{}' holds a NaN or an infinity", symptom, printable(tensor.name));
  }
  return std::string(symptom);
}

}  // namespace norma::quant

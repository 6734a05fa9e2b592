#pragma once

// How a Fit is laid out in each type of block. A block starts as zeros.

#include <concepts>

#include "quant/blocks.h"
#include "quant/halves.h"
#include "quant/search.h"

namespace norma::quant {

/// Fills `count` bytes with `bits` bits from each code, starting at bit `first`. Byte i takes codes i,
/// i + count and so on, lowest first.
template <int bits, int count>
void pack_bits(const uint8_t* codes, int first, uint8_t* __restrict bytes) {
  for (int field = 0; field < 8 / bits; ++field) {
    for (int i = 0; i < count; ++i)
      bytes[i] |= (codes[field * count + i] >> first & ((1 << bits) - 1)) << field * bits;
  }
}

/// `group` is the block's place in its run.
template <class Block>
  requires(Block::values == 32)
void pack(const Fit& fit, int group, Block& block) {
  const uint8_t* codes = fit.codes + 32 * group;
  block.scale = to_half(fit.scales[group]);
  pack_bits<4, 16>(codes, 0, block.nibbles);
  if constexpr (requires { block.min; }) block.min = to_half(fit.offsets[group]);
  if constexpr (requires { block.high; }) {
    for (int byte = 0; byte < 4; ++byte) pack_bits<1, 1>(codes + 8 * byte, 4, block.high + byte);
  }
}

/// A run's multiples, as bytes.
struct Multiples {
  uint8_t scales[16];
  uint8_t offsets[16];

  Multiples(const Fit& fit, int scale_bias) {
    for (int g = 0; g < 16; ++g) {
      scales[g] = static_cast<uint8_t>(static_cast<int>(fit.scales[g]) + scale_bias);
      offsets[g] = static_cast<uint8_t>(static_cast<int>(fit.offsets[g]));
    }
  }
};

inline void pack(const Fit& fit, int /*group*/, Q2_K& block) {
  const Multiples multiples(fit, 0);
  block.scale = to_half(fit.scale_unit);
  block.min_scale = to_half(-fit.offset_unit);
  for (int g = 0; g < 16; ++g) block.groups[g] = multiples.scales[g] | multiples.offsets[g] << 4;
  for (int half = 0; half < 2; ++half) pack_bits<2, 32>(fit.codes + 128 * half, 0, block.crumbs + 32 * half);
}

inline void pack(const Fit& fit, int /*group*/, Q3_K& block) {
  const Multiples multiples(fit, 32);
  block.scale = to_half(fit.scale_unit);
  pack_bits<4, 8>(multiples.scales, 0, block.groups);
  pack_bits<2, 4>(multiples.scales, 4, block.groups + 8);
  for (int half = 0; half < 2; ++half) pack_bits<2, 32>(fit.codes + 128 * half, 0, block.crumbs + 32 * half);
  pack_bits<1, 32>(fit.codes, 2, block.high);
}

template <class Block>
  requires std::same_as<Block, Q4_K> || std::same_as<Block, Q5_K>
void pack(const Fit& fit, int /*group*/, Block& block) {
  const auto [scales, offsets] = Multiples(fit, 0);
  block.scale = to_half(fit.scale_unit);
  block.min_scale = to_half(-fit.offset_unit);
  for (int g = 0; g < 4; ++g) {
    block.groups[g] = scales[g] | (scales[g + 4] >> 4) << 6;
    block.groups[g + 4] = offsets[g] | (offsets[g + 4] >> 4) << 6;
    block.groups[g + 8] = (scales[g + 4] & 15) | (offsets[g + 4] & 15) << 4;
  }
  for (int pair = 0; pair < 4; ++pair) pack_bits<4, 32>(fit.codes + 64 * pair, 0, block.nibbles + 32 * pair);
  if constexpr (requires { block.high; }) pack_bits<1, 32>(fit.codes, 4, block.high);
}

inline void pack(const Fit& fit, int /*group*/, Q6_K& block) {
  block.scale = to_half(fit.scale_unit);
  for (int g = 0; g < 16; ++g) block.groups[g] = static_cast<int8_t>(fit.scales[g]);
  for (int half = 0; half < 2; ++half) {
    pack_bits<4, 64>(fit.codes + 128 * half, 0, block.nibbles + 64 * half);
    pack_bits<2, 32>(fit.codes + 128 * half, 4, block.high + 32 * half);
  }
}

inline void pack(const Fit& fit, int /*group*/, IQ4_XS& block) {
  const Multiples multiples(fit, 32);
  block.scale = to_half(fit.scale_unit);
  for (int g = 0; g < 8; ++g) {
    block.groups[g / 2] |= (multiples.scales[g] & 15) << g % 2 * 4;
    block.groups_high |= (multiples.scales[g] >> 4) << 2 * g;
    pack_bits<4, 16>(fit.codes + 32 * g, 0, block.nibbles + 16 * g);
  }
}

}  // namespace norma::quant

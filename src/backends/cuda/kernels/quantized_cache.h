#pragma once

// Keys and values in 8 or 4 bits. Each band of 32 columns has a factor, and as with halves each position has
// a unit. With 4 bits a band first goes through a Hadamard transform, which spreads its outliers, and then
// takes IQ4_NL's levels.

#include "backends/cuda/kernels/functions.h"
#include "backends/cuda/kernels/quads.h"

namespace norma::cuda {

constexpr int band_columns = 32;

NORMA_DEVICE float nibble_level(uint32_t code) {
  // quant::iq4_levels, plus 128.
  const uint32_t bytes =
      code < 8 ? permute_bytes(0x3F2D1801, 0x766A5D4F, code) : permute_bytes(0xA6998D81, 0xF1D9C5B5, code);
  return static_cast<float>(bytes & 0xFF) - 128;
}

/// Each lane of a warp has one column of a band.
struct CodedColumn {
  uint32_t code;
  float factor;
};

NORMA_DEVICE CodedColumn in_eight_bits(float x) {
  const float factor = top_of_lanes(fabsf(x)) / 127;
  return {static_cast<uint32_t>(factor > 0 ? static_cast<int>(rintf(x / factor)) : 0) & 0xFF, factor};
}

/// The largest takes the lowest level, which is the longest. The factor is then fitted by least squares.
NORMA_DEVICE CodedColumn in_four_bits(float x) {
  NORMA_DEVICE_UNROLL for (int mask = 1; mask < band_columns; mask *= 2) {
    const float other = shuffle_xor(x, mask);
    x = ((lane() & mask) != 0 ? other - x : other + x) / 2;
  }
  const float highest = top_of_lanes(x);
  const float lowest = -top_of_lanes(-x);
  const float extreme = highest > -lowest ? highest : lowest;
  const float wanted = extreme != 0 ? x / extreme * nibble_level(0) : 0;
  uint32_t code = 0;
  NORMA_DEVICE_UNROLL for (uint32_t i = 0; i < 15; ++i) code +=
      2 * wanted > nibble_level(i) + nibble_level(i + 1) ? 1 : 0;
  const float level = nibble_level(code);
  return {code, sum_of_lanes(level * x) / sum_of_lanes(level * level)};
}

/// A warp stores one head's key or value, which is in shared memory. If that is not finite, its unit is NaN.
NORMA_DEVICE_CALL void store_quantized(const CachePart& part, std::byte* head, int slot, const float* x) {
  sync_warp();
  uint32_t largest = 0;
  for (int i = lane(); i < part.size; i += warp_size) largest = greater(largest, bits_of(fabsf(load(x + i))));
  largest = top_of_warp(largest);
  const bool is_finite = largest < bits_of(infinity);
  if (lane() == 0)
    store(as<float>(head + part.units_offset) + Cache::unit_index(slot),
          float_of(is_finite ? unit_bits(largest) : nan_bits));
  const int in_word = 32 / part.bits;
  for (int first = 0; first < part.size; first += band_columns) {
    const int column = first + lane();
    const float own =
        is_finite && column < part.size ? load(x + column) * float_of(inverse_unit_bits(largest)) : 0;
    const CodedColumn coded = part.bits == 8 ? in_eight_bits(own) : in_four_bits(own);
    uint32_t word = coded.code << lane() % in_word * part.bits;
    for (int mask = 1; mask < in_word; mask *= 2) word |= shuffle_xor(word, mask);
    const int band = CachePart::band_of(slot, first);
    if (lane() % in_word == 0) store(as<uint32_t>(head) + band * part.bits + lane() / in_word, word);
    if (lane() == 0)
      store(as<uint16_t>(head + part.factors_offset()) + band,
            static_cast<uint16_t>(to_halves(coded.factor, 0)));
  }
  sync_warp();
}

/// One column of a band, in its position's units.
NORMA_DEVICE_CALL float load_quantized(const CachePart& part, const std::byte* head, int band, int column) {
  const uint32_t* words = as<uint32_t>(head) + band * part.bits;
  const float factor = from_half(load(as<uint16_t>(head + part.factors_offset()) + band));
  if (part.bits == 8)
    return factor * static_cast<float>(static_cast<int8_t>(load(words + column / 4) >> column % 4 * 8));
  float sum = 0;
  for (int i = 0; i < band_columns; ++i) {
    const float level = nibble_level(load(words + i / 8) >> i % 8 * 4 & 15);
    sum += (0x96696996U >> (i & column) & 1) != 0 ? -level
                                                  : level;  // By the parity of the bits that they share.
  }
  return factor * sum;
}

/// Gives each band of these columns of a page to a thread, which writes it as a cache of halves would have
/// it.
NORMA_DEVICE_CALL void widen_page(const CachePart& part, const std::byte* head, int first_column, int columns,
                                  std::byte* halves, std::byte* units) {
  constexpr float largest_half = 65504;
  for (int i = thread(); i < plan::page_size; i += threads())
    store(as<float>(units) + i, load(as<float>(head + part.units_offset) + i));
  for (int own = thread(); own < CachePart::band_of(0, columns); own += threads()) {
    const int band = CachePart::band_of(0, first_column) + own;
    const Words* codes = as<Words>(head) + band * part.bits / 4;
    const float factor = from_half(load(as<uint16_t>(head + part.factors_offset()) + band));
    float x[band_columns];
    if (part.bits == 8) {
      const Words words[2] = {load(codes), load(codes + 1)};
      NORMA_DEVICE_UNROLL for (int i = 0; i < band_columns; ++i) {
        x[i] = static_cast<float>(static_cast<int8_t>(words[i / 16][i / 4 % 4] >> i % 4 * 8));
      }
    } else {
      const Words words = load(codes);
      NORMA_DEVICE_UNROLL for (int i = 0; i < band_columns; ++i) x[i] =
          nibble_level(words[i / 8] >> i % 8 * 4 & 15);
      NORMA_DEVICE_UNROLL for (int step = 0; step < 5 * band_columns; ++step) {
        const int mask = 1 << step / band_columns;
        const int i = step % band_columns;
        if ((i & mask) != 0) continue;
        const float other = x[i | mask];
        x[i | mask] = x[i] - other;
        x[i] += other;
      }
    }
    NORMA_DEVICE_UNROLL for (int piece = 0; piece < 4; ++piece) {
      const auto value = [&](int i) {
        return clamped(factor * x[8 * piece + i], -largest_half, largest_half);
      };
      Words pairs;
      NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) pairs[i] = to_halves(value(2 * i), value(2 * i + 1));
      store(as<Words>(halves + 2 * Cache::index_of(own % plan::page_size,
                                                   own / plan::page_size * band_columns + 8 * piece)),
            pairs);
    }
  }
}

}  // namespace norma::cuda

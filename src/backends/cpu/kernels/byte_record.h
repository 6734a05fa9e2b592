#pragma once

// Activations as bytes.

#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/kernels/rounding.h"

namespace norma::cpu::NORMA_ISA {

/// Of each slice, quads i and i + 4 are a pair for each i below this. paired_products.cpp explains.
constexpr int slice_quad_pairs = 3;

/// A chunk of activations, with all that weights of this coding need to know of them.
template <Coding coding>
struct alignas(32) ByteRecord {
  static constexpr int limit = 127;
  static constexpr int groups = chunk_size / coding.group;
  static constexpr int spans = coding.nested && !coding.sliced ? 1 : chunk_slices;

  static constexpr bool can_pair =
      lanes == 16 && coding.group == slice_size && coding.zero + coding.reach <= 32;

  /// What is added to the codes of a pair's first and second quads. A code of up to 15 and an activation from
  /// -113 to 127 then add up to an unsigned byte and to a signed one, as do one of 31 and one from -97.
  static constexpr int highest_code = coding.zero + coding.reach <= 16 ? 15 : 31;
  static constexpr uint8_t first_quad_bias = 128 - highest_code;
  static constexpr uint8_t second_quad_bias = 256 - highest_code;

  /// How many quads can be summed before a QuadSum could overflow.
  static constexpr int run_quads = [] {
    int quads = coding.group / 4;
    while (sizeof(QuadSum) == 2 && 2 * quads * coding.reach * limit > INT16_MAX) quads /= 2;
    return quads;
  }();
  static_assert(coding.nested || run_quads == coding.group / 4);

  int8_t codes[chunk_size];
  float scales[spans];

  /// The scale before each slice's, over its own. A sum is carried from slice to slice by these.
  float ratios[coding.sliced ? chunk_slices : 1];

  /// -zero * the sum of each run's activations, as QuadSums. A sum that starts here has the zero taken out.
  int32_t starts[coding.zero != 0 ? chunk_size / 4 / run_quads : 1];

  /// The same for each slice, less the terms that pairs add whatever the weights. A coding that could be
  /// paired has room for them too, so that its products can read the paired records.
  int32_t paired_starts[can_pair ? chunk_slices : 1];

  /// Each group's sum, for its min. Integers are in the order 0, 2, 1, 3, which is how mins unpack.
  std::conditional_t<coding.nested, int16_t, float> sums[coding.mins ? groups : 1];

  I32 quad(size_t slice, int index) const { return broadcast(codes + slice * slice_size + 4 * index); }

  I32 start(size_t run) const { return coding.zero != 0 ? broadcast(starts + run) : I32{}; }

  void encode(const float* x, int size) {
    float padded[chunk_size];
    if (!coding.nested && size < chunk_size) {
      for (int at = 0; at < chunk_size; at += lanes)
        store(padded + at, at < size ? load<F32>(x + at) : F32{});
      x = padded;
    }
    int32_t rounded[chunk_size];
    find_scales<limit, coding.paired ? first_quad_bias : limit>(x, scales);
    if constexpr (coding.sliced) relate_scales();
    round_spans(x, scales, rounded);
    for (int i = 0; i < chunk_size; ++i) codes[i] = static_cast<int8_t>(rounded[i]);

    const auto zero_term = [](U8 quads) {
      return coding.zero != 0 ? dot_quads(I32{}, U32{} + coding.zero * 0x01010101U, as<I32>(-quads)) : I32{};
    };
    if constexpr (coding.zero != 0) sum_runs<run_quads>(zero_term, starts);
    if constexpr (coding.paired)
      sum_runs<slice_quads>([&](U8 quads) { return zero_term(quads) - pair_terms(quads); }, paired_starts);
    if constexpr (coding.mins) sum_groups();
  }

  /// What rounding `x` has left.
  void find_rest(const float* x, int size, float* rest) const {
    for (int i = 0; i < size; ++i) rest[i] = x[i] - scales[i * spans / chunk_size] * codes[i];
  }

 private:
  /// No scale is left so small that a ratio could overflow.
  void relate_scales() {
    float least = 0;
    for (const float scale : scales) least = max(scale * 0x1p-24f, least);
    for (float& scale : scales) scale = max(least, scale);
    for (int i = 0; i < spans; ++i) ratios[i] = scales[max(i - 1, 0)] * inverse_of_step(scales[i]);
  }

  /// Sums the QuadSums that `term` makes of the codes, for each `run` quads.
  template <int run>
  void sum_runs(auto term, auto& out) const {
    using Sums = std::conditional_t<sizeof(QuadSum) == 2, U16, U32>;
    I32 terms[chunk_size / vector_bytes];
    NORMA_UNROLL for (int i = 0; i < chunk_size / vector_bytes; ++i) terms[i] =
        term(load<U8>(codes + i * vector_bytes));
    fold_runs<run>(terms, [](I32 a, I32 b) { return as<I32>(as<Sums>(a) + as<Sums>(b)); }, out);
  }

  static I32 pair_terms(U8 quads) {
    const U8 partners = as<U8>(swap_lanes<lanes / 4>(as<I32>(quads)));
    static_assert(!coding.paired || lanes / 4 == slice_quads / 2);
    const I32 terms =
        dot_quads(I32{}, as<U32>(partners + first_quad_bias), as<I32>(quads + second_quad_bias));
    return lane_numbers() % slice_quads < slice_quad_pairs ? terms : I32{};
  }

  void sum_groups() {
    int32_t totals[groups];
    sum_runs<coding.group / 4>(
        [](U8 quads) { return widen(dot_quads(I32{}, U32{} + 0x01010101, as<I32>(quads))); }, totals);
    NORMA_UNROLL for (int g = 0; g < groups; ++g) {
      const auto total = static_cast<int16_t>(totals[g]);  // Only the low half is right with 16-bit QuadSums.
      if constexpr (coding.nested) {
        sums[(g & ~3) | (g & 1) << 1 | (g & 2) >> 1] = total;
      } else {
        sums[g] = total * scales[g * spans / groups];
      }
    }
  }
};

}  // namespace norma::cpu::NORMA_ISA

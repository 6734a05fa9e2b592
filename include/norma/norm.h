#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "norma/basics.h"
#include "norma/norm_kinds.h"

namespace norma {

/// What a norm multiplies by. A kind with no weight multiplies by 1 either way.
enum class Gain {
  Weight,
  OnePlusWeight,  // As in Gemma's checkpoints. In GGUF files the 1 is already added.
};

/// Where to write values in 8 bits: value i is about codes[i] * scales[i / block_size].
struct QuantizedRows {
  static constexpr size_t block_size = 32;

  std::span<int8_t> codes;
  std::span<float> scales;
};

/// A norm made ready for rows of one size, on the fastest instruction set that the processor has.
///
/// Each function takes any whole number of rows, one after another, and allocates nothing. Threads may share
/// a Normalizer. Sizes that do not fit, and arrays that overlap in part, throw an Error that
/// names them, before anything is written.
///
///     const Normalizer norm(WeightedRmsNorm{1e-6f, weight}, weight.size());
///     norm.apply(x, out);
class NORMA_EXPORT Normalizer {
 public:
  /// To normalise each head, give the size of a head. The weight and the bias then have that size too, or,
  /// where each head has its own, the size of all of a token's heads.
  Normalizer(Norm norm, size_t row_size, Gain gain = Gain::Weight);

  /// `out` may be `x`.
  void apply(std::span<const float> x, std::span<float> out) const;
  void apply_in_place(std::span<float> x) const { apply(x, x); }

  /// The scalar version, which sums in order and in double, and has the same bits on any processor.
  void apply_in_order(std::span<const float> x, std::span<float> out) const;

  /// Adds `branch` to `residual`, and writes the norm of that sum to `out`, which may be `branch`.
  void add_and_apply(std::span<float> residual, std::span<const float> branch, std::span<float> out) const;

  // These also round each row of `out` to 8 bits while it is in cache. Rows must be whole blocks.

  void apply(std::span<const float> x, std::span<float> out, QuantizedRows quantized) const;
  void add_and_apply(std::span<float> residual, std::span<const float> branch, std::span<float> out,
                     QuantizedRows quantized) const;

 private:
  class Prepared;
  std::shared_ptr<const Prepared> prepared_;
};

}  // namespace norma

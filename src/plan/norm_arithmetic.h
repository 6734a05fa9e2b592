#pragma once

// From a row's sums to what its values are scaled by, for the CPU's kernels and the GPU's alike. Moments are
// summed in double, where no float's square is rounded or out of range. Outputs are computed in float where
// that is sure to meet the bound of docs/reference.md, and otherwise in double.

#include <cmath>

#include "plan/kernel_terms.h"

#ifdef __CUDACC__
#define NORMA_IN_KERNELS __device__ __forceinline__
#else
#define NORMA_IN_KERNELS [[gnu::always_inline]] inline
#endif

namespace norma::plan {

struct Moments {
  double mean;  // 0 for an RMS norm.
  double variance;
};

NORMA_IN_KERNELS Moments moments_from(bool centred, double sum, double squares, int size) {
  const double share = 1.0 / size;
  const double mean = centred ? sum * share : 0;
  return {mean, squares * share - mean * mean};
}

/// Far from zero, the variance is a small difference of large sums. It must be measured again from near the
/// mean.
NORMA_IN_KERNELS bool is_far_from_zero(const NormParts& norm, Moments row) {
  return row.mean * row.mean > 1024 * (row.variance + norm.epsilon);
}

NORMA_IN_KERNELS bool suits_float(const NormParts& norm, Moments row) {
  // In float, a product is off by up to 6 roundings and its sum by one more. Where a bias cancels the
  // product, that is (7 + 6 |bias|) * 2^-24, which must stay below 1e-6.
  constexpr float largest_bias_in_float = 1.5f;
  const double variance = row.variance + norm.epsilon;
  return variance > 0x1p-200 && variance < 0x1p200 && !is_far_from_zero(norm, row) &&
         norm.largest_bias <= largest_bias_in_float;
}

/// (x - mean) / spread is (x - rough_mean) * scale + rest. The mean is two floats, so that an output near 0
/// keeps its digits under a large weight.
struct FloatStandard {
  float rough_mean;
  float scale;
  float rest;
};

/// For a row that suits_float().
NORMA_IN_KERNELS FloatStandard float_standard(const NormParts& norm, Moments row) {
  const double variance = row.variance + norm.epsilon;
  const double scale = sqrt(variance) * (1 / variance);  // Neither waits for the other.
  const auto rough = static_cast<float>(row.mean);
  return {rough, static_cast<float>(scale), static_cast<float>((rough - row.mean) * scale)};
}

/// For any row. 0 / 0 counts as 0.
NORMA_IN_KERNELS double inverse_spread(const NormParts& norm, Moments row) {
  const double variance = row.variance + norm.epsilon;
  return variance == 0 ? 0 : 1 / sqrt(variance);
}

}  // namespace norma::plan

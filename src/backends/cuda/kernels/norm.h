#pragma once

// The one norm of this back end, for every kind, whether a row or a product applies it.

#include "backends/cuda/kernels/quads.h"
#include "plan/norm_arithmetic.h"

namespace norma::cuda {

struct NormParameters {
  Quad weight, bias;
};

/// Past the end of the run both are 0, and so is the result. `first` is where the run's parameters start.
template <bool whole>
NORMA_DEVICE NormParameters parameters_at(const plan::NormParts& norm, Quads<whole> quads, int first,
                                          int at) {
  const auto from_first = [&](const float* run) { return first > 0 && run != nullptr ? run + first : run; };
  return {quads.read_or(1, from_first(norm.weight), at), quads.read_or(0, from_first(norm.bias), at)};
}

/// Of a run that a team holds, with zeros past its end.
template <class HeldQuads, class Widen>
NORMA_DEVICE plan::Moments moments_of(const plan::NormParts& norm, const HeldQuads& x, int size,
                                      Widen widen) {
  double sum = 0;
  double squares = 0;
  x.each_and_padding([&](int at, Quad quad) {
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
      const double value = widen(at + i, quad[i]);
      sum += value;
      squares = fma(value, value, squares);
    }
  });
  if (norm.centred) sum = x.team.sum(sum);
  return plan::moments_from(norm.centred, sum, x.team.sum(squares), size);
}

/// Measures a run, and then normalises four values at a time if the run suits floats, as nearly all do.
class FloatNorm {
 public:
  template <class HeldQuads>
  NORMA_DEVICE FloatNorm(const plan::NormParts& norm, const HeldQuads& x, int size)
      : moments(moments_of(norm, x, size, [](int, float value) { return double{value}; })),
        suits(plan::suits_float(norm, moments)),
        standard_(plan::float_standard(norm, moments)) {}

  NORMA_DEVICE Quad apply(Quad x, const NormParameters& parameters) const {
    const auto& [weight, bias] = parameters;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
      x[i] = fmaf(fmaf(x[i] - standard_.rough_mean, standard_.scale, standard_.rest), weight[i], bias[i]);
    }
    return x;
  }

  const plan::Moments moments;
  const bool suits;

 private:
  plan::FloatStandard standard_;
};

/// The same for any run. Kernels call it out of line, so that their usual code stays in the instruction
/// cache.
class AnyNorm {
 public:
  template <class HeldQuads>
  NORMA_DEVICE AnyNorm(const plan::NormParts& norm, const HeldQuads& x, int size) : in_float_(norm, x, size) {
    plan::Moments moments = in_float_.moments;
    if (plan::is_far_from_zero(norm, moments)) {
      origin_ = static_cast<float>(moments.mean);
      moments = moments_of(norm, x, size,
                           [&](int at, float value) { return at < size ? double{value} - origin_ : 0; });
    }
    mean_ = moments.mean;
    scale_ = plan::inverse_spread(norm, moments);
  }

  NORMA_DEVICE Quad apply(Quad x, const NormParameters& parameters) const {
    if (in_float_.suits) return in_float_.apply(x, parameters);
    const auto& [weight, bias] = parameters;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
      x[i] = static_cast<float>((double{x[i]} - origin_ - mean_) * scale_ * weight[i] + bias[i]);
    }
    return x;
  }

 private:
  FloatNorm in_float_;
  float origin_ = 0;  // Near the mean, where that is far from zero.
  double mean_;
  double scale_;
};

}  // namespace norma::cuda

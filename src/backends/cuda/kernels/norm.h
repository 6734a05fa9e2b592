#pragma once

// The one norm of this back end, for every kind, whether a row or a product applies it.

#include "backends/cuda/kernels/teams.h"
#include "plan/norm_arithmetic.h"

namespace norma::cuda {

/// Measures a run of values, and then normalises four at a time.
class RunNorm {
 public:
  struct Operands {
    Quad x, weight, bias;
  };

  /// `parameter` is where the run's weight and bias start.
  NORMA_DEVICE RunNorm(const plan::NormParts& norm, const float* x, int size, int parameter)
      : x_(x),
        weight_(norm.weight == nullptr ? nullptr : norm.weight + parameter),
        bias_(norm.bias == nullptr ? nullptr : norm.bias + parameter),
        size_(size) {}

  NORMA_DEVICE void measure(const plan::NormParts& norm, Team team) {
    plan::Moments moments{};
    for (bool again = true; again;) {
      moments = moments_of(norm, team);
      again = !moved_ && plan::is_far_from_zero(norm, moments);
      if (again) origin_ = static_cast<float>(moments.mean);
      moved_ |= again;
    }
    in_float_ = !moved_ && plan::suits_float(norm, moments);
    if (in_float_) {
      standard_ = plan::float_standard(norm, moments);
    } else {
      mean_ = moments.mean;
      scale_ = plan::inverse_spread(norm, moments);
    }
  }

  NORMA_DEVICE Operands read(int at) const {
    return {load_quad(x_, at, size_), weight_ != nullptr ? load_quad(weight_, at, size_) : Quad{1, 1, 1, 1},
            bias_ != nullptr ? load_quad(bias_, at, size_) : Quad{}};
  }

  /// With zeros past the end of the run.
  NORMA_DEVICE Quad apply(int at, const Operands& operands) const {
    const auto& [x, weight, bias] = operands;
    Quad y;
    if (in_float_) {
      NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
        y[i] = fmaf(fmaf(x[i] - standard_.rough_mean, standard_.scale, standard_.rest), weight[i], bias[i]);
      }
    } else {
      NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
        y[i] = static_cast<float>((double{x[i]} - origin_ - mean_) * scale_ * weight[i] + bias[i]);
      }
    }
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) y[i] = at + i < size_ ? y[i] : 0;
    return y;
  }

 private:
  NORMA_DEVICE plan::Moments moments_of(const plan::NormParts& norm, Team team) const {
    double sum = 0;
    double squares = 0;
    team.sweep<4>(
        size_, [&](int at) { return load_quad(x_, at, size_); },
        [&](int at, Quad x) {
          NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
            const double value = at + i < size_ ? double{x[i]} - origin_ : 0;
            sum += value;
            squares = fma(value, value, squares);
          }
        });
    if (norm.centred) sum = team.sum(sum);
    return plan::moments_from(norm.centred, sum, team.sum(squares), size_);
  }

  const float* x_;
  const float* weight_;
  const float* bias_;
  int size_;
  bool in_float_ = false;
  bool moved_ = false;  // Whether the moments are measured from an origin near the mean.
  float origin_ = 0;
  plan::FloatStandard standard_{};
  double mean_ = 0;
  double scale_ = 0;
};

}  // namespace norma::cuda

#pragma once

#include "backends/cuda/kernels/teams.h"

namespace norma::cuda {

/// The running softmax of one query.
class Softmax {
 public:
  struct Shares {
    float old;
    float added;

    NORMA_DEVICE float fold(float total, float more) const { return fmaf(more, added, total * old); }
    NORMA_DEVICE Shares in_unit(float unit) const { return {old, added * unit}; }
  };

  NORMA_DEVICE void start(const AttentionArguments& attention, int head) {
    if (attention.sinks == nullptr) return;
    top_ = load(attention.sinks + head);
    sum_ = 1;
  }

  /// Takes keys whose weights, relative to the score `top`, add up to `sum`. Hidden keys change nothing.
  NORMA_DEVICE Shares add(float top, float sum) {
    const float highest = fmaxf(top_, top);
    const Shares shares{fast_exp(top_ - highest), fast_exp(top - highest)};
    top_ = highest;
    sum_ = shares.fold(sum_, sum);
    return shares;
  }

  /// What turns a total into the result.
  NORMA_DEVICE float factor() const { return 1 / sum_; }

 private:
  float top_ = lowest_float;
  float sum_ = 0;
};

}  // namespace norma::cuda

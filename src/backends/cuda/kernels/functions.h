#pragma once

// Functions of one value, and softmax. NaN stays NaN.

#include "backends/cuda/kernels/teams.h"

namespace norma::cuda {

NORMA_DEVICE float sigmoid(float x) { return 1 / (1 + expf(-x)); }
NORMA_DEVICE float softplus(float x) { return greater(x, 0.0f) + log1pf(expf(-fabsf(x))); }
NORMA_DEVICE float clamped(float x, float low, float high) { return x < low ? low : x > high ? high : x; }
NORMA_DEVICE_CALL float soft_capped(float x, float cap) { return cap * tanhf(x / cap); }

NORMA_DEVICE float activated(plan::Activation function, float x) {
  switch (function) {
    case plan::Activation::Silu:
      return x * sigmoid(x);
    case plan::Activation::Gelu:  // (1 + tanh(y)) / 2 = sigmoid(2 y)
      return x * sigmoid(x * fmaf(x * x, 0.0713548163f, 1.59576912f));
    case plan::Activation::Sigmoid:
      return sigmoid(x);
    case plan::Activation::ReluSquared:
      return x < 0 ? 0 : x * x;
    case plan::Activation::GeluErf:
      return 0.5f * x * erfcf(x * -0.707106781f);
    case plan::Activation::Softplus:
      return softplus(x);
  }
  return x;
}

template <int count>
NORMA_DEVICE_CALL Vector<float, count> activated(plan::Activation function, Vector<float, count> x) {
  NORMA_DEVICE_UNROLL for (int i = 0; i < count; ++i) x[i] = activated(function, x[i]);
  return x;
}

/// With a block. Each warp makes the whole sum, so it has the same order in any block.
NORMA_DEVICE void write_softmax(const float* logits, float* out, int count) {
  float top = -infinity;
  for (int i = lane(); i < count; i += warp_size) top = greater(top, load(logits + i));
  top = top_of_lanes(top);
  float sum = 0;
  for (int i = lane(); i < count; i += warp_size) sum += expf(load(logits + i) - top);
  sum = sum_of_lanes(sum);
  for (int i = thread(); i < count; i += threads()) store(out + i, expf(load(logits + i) - top) / sum);
}

constexpr uint32_t order_of_nan = 0xFFFFFFFF;

/// An integer above 0 that orders as the float does, with NaN last.
NORMA_DEVICE uint32_t order_of(float x) {
  if (x != x) return order_of_nan;  // NOLINT(misc-redundant-expression)
  const uint32_t bits = bits_of(x + 0.0f);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000;
}

}  // namespace norma::cuda

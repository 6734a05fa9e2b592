#pragma once

// Elementary functions and activations, good to a few units in the last place. NaN stays NaN.

#include "backends/cpu/kernels/simd.h"
#include "plan/kernel_terms.h"

namespace norma::cpu::NORMA_ISA {

/// For x of at most 0. It is exactly 1 at 0, and 0 below -86. Each step waits for the one before, so several
/// vectors side by side take little longer than one.
template <int count>
NORMA_INLINE void exp_nonpositive(F32 (&x)[count]) {
  constexpr float integers =
      0x1.8p23f + 127;  // Adding it rounds, and leaves a float's exponent in the low bits.
  F32 shifted[count];
  F32 r[count];  // x - ln 2 * its nearest multiple.
  F32 series[count];
  NORMA_UNROLL for (int i = 0; i < count; ++i) {
    shifted[i] = fma(x[i], splat(1.44269504f), splat(integers));
    const F32 twos = shifted[i] - integers;
    r[i] = fma(twos, splat(2.12194440e-4f), fma(twos, splat(-0.693359375f), x[i]));
    series[i] = splat(8.29031505e-3f);
  }
  NORMA_UNROLL for (const float term :
                    {4.18979302e-2f, 1.66676365e-1f, 4.99991506e-1f, 9.99999702e-1f, 1.0f}) {
    NORMA_UNROLL for (int i = 0; i < count; ++i) series[i] = fma(series[i], r[i], splat(term));
  }
  NORMA_UNROLL for (int i = 0; i < count; ++i) x[i] =
      x[i] < -86 ? F32{} : series[i] * as<F32>(as<U32>(shifted[i]) << 23);
}

NORMA_INLINE F32 exp_nonpositive(F32 x) {
  F32 one[] = {x};
  exp_nonpositive(one);
  return one[0];
}

NORMA_INLINE F32 negative_magnitude(F32 x) { return as<F32>(as<U32>(x) | 0x80000000); }

NORMA_INLINE F32 sigmoid(F32 x) {
  const F32 small = exp_nonpositive(negative_magnitude(x));
  return (x < 0 ? small : splat(1)) / (small + 1);
}

NORMA_INLINE F32 tanh(F32 x) {
  const F32 small = exp_nonpositive(2 * negative_magnitude(x));
  const F32 far = (1 - small) / (1 + small);
  const F32 square = x * x;
  F32 series = splat(62.0f / 2835);
  NORMA_UNROLL for (const float term : {-17.0f / 315, 2.0f / 15, -1.0f / 3, 1.0f}) series =
      fma(series, square, splat(term));
  return square < 0.0625f ? x * series : x < 0 ? -far : far;
}

NORMA_INLINE F32 soft_capped(F32 x, float cap) { return cap * tanh(x * (1 / cap)); }

/// log(1 + e^x), through log(1 + s) = 2 atanh(s / (2 + s)).
NORMA_INLINE F32 softplus(F32 x) {
  const F32 small = exp_nonpositive(negative_magnitude(x));
  const F32 z = small / (small + 2);
  F32 series{};
  NORMA_UNROLL for (int power = 15; power > 0; power -= 2) series = fma(series, z * z, splat(2.0f / power));
  return fma(z, series, max(F32{}, x));
}

/// max(x, 0) - |x| P(Z < -|x|), through a polynomial for the logarithm of that chance. It is within 3e-7.
template <int count>
NORMA_INLINE void gelu_erf(F32 (&x)[count]) {
  F32 distance[count];
  F32 chance[count];
  NORMA_UNROLL for (int i = 0; i < count; ++i) {
    distance[i] = min(as<F32>(magnitude_bits(x[i])), splat(6));
    chance[i] = splat(1.91753142e-5f);
  }
  NORMA_UNROLL for (const float term : {-4.99408243e-4f, 5.48718102e-3f, -3.68415205e-2f, -0.318133661f,
                                        -0.797907154f, -0.693146731f}) {
    NORMA_UNROLL for (int i = 0; i < count; ++i) chance[i] = fma(chance[i], distance[i], splat(term));
  }
  exp_nonpositive(chance);
  NORMA_UNROLL for (int i = 0; i < count; ++i) x[i] = fma(-distance[i], chance[i], max(F32{}, x[i]));
}

NORMA_INLINE F32 gelu_erf(F32 x) {
  F32 one[] = {x};
  gelu_erf(one);
  return one[0];
}

/// Calls `body` with the function, so that a loop inside it is compiled for each.
NORMA_INLINE void with_activation(plan::Activation function, auto body) {
  switch (function) {
    case plan::Activation::Silu:
      return body([](F32 x) { return x * sigmoid(x); });
    case plan::Activation::Gelu:  // (1 + tanh(y)) / 2 = sigmoid(2 y)
      return body(
          [](F32 x) { return x * sigmoid(x * fma(x * x, splat(0.0713548163f), splat(1.59576912f))); });
    case plan::Activation::Sigmoid:
      return body([](F32 x) { return sigmoid(x); });
    case plan::Activation::ReluSquared:
      return body([](F32 x) { return x < 0 ? F32{} : x * x; });
    case plan::Activation::GeluErf:
      return body([](F32 x) { return gelu_erf(x); });
    case plan::Activation::Softplus:
      return body([](F32 x) { return softplus(x); });
  }
}

}  // namespace norma::cpu::NORMA_ISA

#pragma once

// All that kernels need of a plan. They are compiled for each instruction set, so this header stays clear of
// the standard library, which takes longer to read than most of them and must lend them no code.

#include "norma/cache_type.h"

namespace norma::plan {

using norma::CacheType;

/// Positions in a page of the KV cache.
constexpr int page_size = 64;

/// The largest head that may be cached in 4 bits.
constexpr int max_nibble_head = 1024;

/// The largest head of a GatedDelta or a LinearAttention.
constexpr int max_recurrent_head = 1024;

enum class RopeLayout { Adjacent, Halves };  // Pairs (2i, 2i + 1), or (i, i + n).

enum class Activation {
  Silu,
  Gelu,  // The tanh form.
  Sigmoid,
  ReluSquared,
  GeluErf,   // x times the normal distribution function.
  Softplus,  // ln(1 + e^x).
};

/// (x): beta x + positive x^2 above 0, and beta x + negative (exp(min(x, epsilon)) - 1 - x) elsewhere.
struct Xielu {
  float positive;
  float negative;
  float beta;
  float epsilon;
};

/// A norm taken apart for a kernel.
struct NormParts {
  bool centred;
  float epsilon;
  const float* weight = nullptr;
  const float* bias = nullptr;   // Only ever beside a weight.
  int parameters = 0;            // The length of each.
  float largest_bias = 0;        // In magnitude.
  bool one_plus_weight = false;  // Only the public functions set it: a file's weights have the 1 folded in.
};

}  // namespace norma::plan

#include "blocks/arithmetic.h"

#include <limits>

namespace norma::blocks {

Value plus(Builder b, Value x, float addend) { return x + constant(b, plan::Floats(x.width, addend)); }

Value at_least(Value x, float least) { return clamp(x, least, std::numeric_limits<float>::infinity()); }

Value weighted_sum(Value x, Value weights) { return mix_parts(x, weights, weights.width); }

Value shifted_swiglu(Builder b, Value gate, Value up) {
  const Value g = clamp(gate, std::numeric_limits<float>::lowest(), 7);
  const Value product = g * plus(b, clamp(up, -7, 7), 1);
  return glu(plan::Activation::Sigmoid, g * 1.702f, product);
}

}  // namespace norma::blocks

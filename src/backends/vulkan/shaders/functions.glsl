// Functions of one value. Vulkan's own tanh, log, sin and cos may be off by far more than a rounding. All is
// `precise`, so that a function has the same bits in a product as in a chain of row ops.

float sigmoid(float x) {
  precise float small = exp(-abs(x));
  precise float y = (x < 0 ? small : 1.0) / (1 + small);
  return y;
}

float softplus(float x) {
  precise float small = exp(-abs(x));
  precise float z = small / (2 + small);  // ln(1 + small) = 2 atanh(z)
  precise float series = 0;
  [[unroll]] for (int n = 15; n > 0; n -= 2)
    series = series * (z * z) + 2.0 / n;
  precise float y = (x > 0 ? x : 0.0) + series * z;
  return y;
}

float exp_minus_one(float x) {
  precise float series = 1;
  [[unroll]] for (int n = 9; n > 1; --n)
    series = series * x * (1.0 / n) + 1;
  precise float y = abs(x) < 0.5 ? series * x : exp(x) - 1;
  return y;
}

float soft_capped(float x, float cap) {
  precise float ratio = x / cap;
  precise float less = exp_minus_one(-2 * abs(ratio));
  precise float y = (ratio < 0 ? cap : -cap) * (less / (2 + less));
  return y;
}

/// Within 1e-7, by formula 7.1.26 of Abramowitz and Stegun.
float normal_distribution(float x) {
  precise float z = abs(x) * 0.707106781;
  precise float t = 1 / (1 + 0.3275911 * z);
  precise float series =
      (((1.061405429 * t - 1.453152027) * t + 1.421413741) * t - 0.284496736) * t + 0.254829592;
  precise float tail = 0.5 * series * t * exp(-z * z);
  precise float y = x < 0 ? tail : 1 - tail;
  return y;
}

float clamped(float x, float low, float high) {
  return magnitude_bits(x) > infinity_bits ? x : clamp(x, low, high);
}

float activated(int function, float x) {
  precise float y = x;
  if (function <= logistic) {  // (1 + tanh(u)) / 2 = sigmoid(2 u)
    precise float u = function == gelu ? x * (x * x * 0.0713548163 + 1.59576912) : x;
    y = (function == logistic ? 1.0 : x) * sigmoid(u);
  } else if (function == relu_squared) {
    y = x < 0 ? 0.0 : x * x;
  } else if (function == gelu_erf) {
    y = x * normal_distribution(x);
  } else {
    y = softplus(x);
  }
  return y;
}

/// The cosine and sine of an angle in units of 2^-32 turns.
vec2 direction(uint angle) {
  const uint quadrant = (angle + (1u << 29)) >> 30;
  const float x = float(int(angle - (quadrant << 30))) * (6.283185307179586 / 4294967296.0);
  vec2 series = vec2(1);
  [[unroll]] for (int n = 10; n > 0; n -= 2)
    series = 1 - series * (x * x) * (1 / vec2(n * (n - 1), n * (n + 1)));
  series.y *= x;
  if ((quadrant & 1) != 0) series = vec2(-series.y, series.x);
  return (quadrant & 2) != 0 ? -series : series;
}

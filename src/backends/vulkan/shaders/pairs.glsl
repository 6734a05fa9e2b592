// Numbers of about 44 bits, as the sum of two floats. They stand in for doubles, which Apple's GPUs and many
// of Intel's lack. Nothing here relies on an fma, which Vulkan lets round twice.

vec2 exact_sum(float a, float b) {
  precise float sum = a + b;
  precise float of_b = sum - a;
  precise float rest = (a - (sum - of_b)) + (b - of_b);
  return vec2(sum, rest);
}

/// Two halves of 12 bits, whose products are exact.
vec2 halves_of(float x) {
  const float high = uintBitsToFloat(floatBitsToUint(x) & 0xFFFFF000u);
  precise float low = x - high;
  return vec2(high, low);
}

vec2 pair_sum(vec2 a, vec2 b) {
  const vec2 high = exact_sum(a.x, b.x);
  precise float low = high.y + (a.y + b.y);
  return exact_sum(high.x, low);
}

vec2 pair_product(vec2 a, vec2 b) {
  const vec2 x = halves_of(a.x);
  const vec2 y = halves_of(b.x);
  precise float high = a.x * b.x;
  precise float low = ((x.x * y.x - high) + x.x * y.y + x.y * y.x) + x.y * y.y + (a.x * b.y + a.y * b.x);
  return exact_sum(high, low);
}

vec2 pair_quotient(vec2 a, float b) {
  precise float high = a.x / b;
  precise float low = pair_sum(a, pair_product(vec2(high, 0), vec2(-b, 0))).x / b;
  return exact_sum(high, low);
}

/// One step of Newton's method doubles the digits.
vec2 pair_inverse_root(vec2 a) {
  const vec2 guess = vec2(inversesqrt(a.x), 0);
  precise float step = 0.5 * guess.x * pair_sum(vec2(1, 0), -pair_product(pair_product(a, guess), guess)).x;
  return exact_sum(guess.x, step);
}

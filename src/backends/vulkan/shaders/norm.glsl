// The one norm of this back end, for every kind. A run is scaled by a power of two, so that no square leaves
// the range of floats, and is then worked on in pairs of floats.

POINTER(NormPointer, NormArguments, 8);

/// x * 2^-shift, if that is a normal float, or else 0. It reads the bits, as a GPU may take a subnormal x for
/// 0.
float shifted(float x, int shift) {
  const uint bits = floatBitsToUint(x);
  const int exponent = int(bits >> 23 & 0xFF);
  const uint whole = floatBitsToUint(float(bits & 0x7FFFFF | (exponent > 0 ? 0x800000 : 0)));
  const int change = max(exponent, 1) - 150 - shift;
  if (whole == 0 || int(whole >> 23) + change <= 0) return 0.0;
  return uintBitsToFloat(bits & 0x80000000u | whole + uint(change << 23));
}

void run_norm(Address arguments, int row) {
  const NormArguments op = NormPointer(arguments).at[0];
  Floats x = row_of(op.x, row);
  Floats result = row_of(op.result, row);
  const int lane = thread() & (op.team - 1);
  const int teams = threads / op.team;
  for (int base = 0; base < op.x.width; base += teams * op.size) {
    const int first = base + thread() / op.team * op.size;
    const int end = min(first + op.size, op.x.width);

    uint largest = magnitude_bits(op.root_of_epsilon);
    for (int i = first + lane; i < end; i += op.team) largest = max(largest, magnitude_bits(x.at[i]));
    largest = team_max(largest, op.team);
    const int shift = int(largest >> 23) - 127;

    // The mean is measured from the first value, which keeps its digits in a run that is far from zero.
    const float origin = op.centred != 0 && first < end ? shifted(x.at[first], shift) : 0.0;
    vec2 mean = vec2(0);
    vec2 variance;
    [[dont_unroll]] for (int moment = op.centred != 0 ? 1 : 2; moment <= 2; ++moment) {
      vec2 sum = vec2(0);
      for (int i = first + lane; i < end; i += op.team) {
        const vec2 deviation = pair_sum(exact_sum(shifted(x.at[i], shift), -origin), -mean);
        sum = pair_sum(sum, moment == 1 ? deviation : pair_product(deviation, deviation));
      }
      variance = pair_quotient(team_sum(sum, op.team), float(op.size));
      if (moment == 1) mean = variance;
    }
    variance = pair_sum(variance, vec2(shifted(op.epsilon, 2 * shift), 0));
    const vec2 scale =
        variance.x > 1e-30 ? pair_inverse_root(variance) : vec2(0);  // Or else all deviations are 0.

    for (int i = first + lane; i < end; i += op.team) {
      vec2 y = pair_product(pair_sum(exact_sum(shifted(x.at[i], shift), -origin), -mean), scale);
      if (is_given(op.weight)) y = pair_product(y, vec2(Floats(op.weight).at[i % op.parameters], 0));
      if (is_given(op.bias)) y = pair_sum(y, vec2(Floats(op.bias).at[i % op.parameters], 0));
      result.at[i] = largest < infinity_bits ? y.x : not_a_number();
    }
  }
}

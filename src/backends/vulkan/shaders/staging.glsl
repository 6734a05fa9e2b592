// Lays a product's vectors out in blocks. Beside quantized weights they become 16-bit integers, whose sums
// are exact: so it does not matter whether dot products, cooperative matrices or plain arithmetic find them.

POINTER(StagingPointer, Staging, 8);

int packed_bytes(ivec4 x) { return x.x & 255 | (x.y & 255) << 8 | (x.z & 255) << 16 | x.w << 24; }

/// `size` values are left from `first`.
vec4 quad_at(Floats x, int first, int at, int size) {
  vec4 values;
  [[unroll]] for (int i = 0; i < 4; ++i)
    values[i] = at + i < size ? x.at[first + at + i] : 0.0;
  return values;
}

void stage_integers(Floats x, int first, int size, Integers block) {
  const float largest_integer = 127 * 256;
  uint largest = 0;
  for (int i = 0; i < size; ++i) largest = max(largest, magnitude_bits(x.at[first + i]));
  const float top = max(uintBitsToFloat(min(largest, 0x7E000000u)), 1e-30);
  const float inverse = largest_integer / top;

  ivec2 sums = ivec2(0);
  [[dont_unroll]] for (int eighth = 0; eighth < 4; ++eighth) {
    const ivec4 a = ivec4(roundEven(quad_at(x, first, 8 * eighth, size) * inverse));
    const ivec4 b = ivec4(roundEven(quad_at(x, first, 8 * eighth + 4, size) * inverse));
    const ivec4 words[2] = {ivec4(a.x, b.x, a.y, b.y),
                            ivec4(a.z, b.z, a.w, b.w)};  // As the weights' nibbles come.
    [[unroll]] for (int i = 0; i < 2; ++i) {
      block.at[2 * eighth + i] = packed_bytes(words[i] + 128 >> 8);
      block.at[8 + 2 * eighth + i] = packed_bytes(words[i]);
    }
    const ivec4 both = a + b;
    sums += (both.x + both.y + both.z + both.w) * (eighth < 2 ? ivec2(1, 0) : ivec2(0, 1));
  }
  const float scale = largest <= 0x7E000000u ? top / largest_integer : not_a_number();
  Quads(Address(block)).at[4] = floatBitsToUint(vec4(scale, sums, 0));
}

void run_staging(Address arguments, int row) {
  const Staging op = StagingPointer(arguments).at[0];
  Floats x = row_of(op.x, row);
  const int blocks = parts_in(op.size, block_inputs);
  const int in_row = op.x.width / op.size * blocks;
  const Address staged = after(push.scratch, 1, op.offset);
  if (op.in_floats != 0) {
    Quads quads = Quads(after(staged, row * in_row, float_block_bytes));
    for (int i = thread(); i < 8 * in_row; i += threads)
      quads.at[i] = floatBitsToUint(quad_at(x, i / (8 * blocks) * op.size, i % (8 * blocks) * 4, op.size));
    return;
  }
  for (int i = thread(); i < in_row; i += threads) {
    const int at = i % blocks * block_inputs;
    stage_integers(x, i / blocks * op.size + at, min(block_inputs, op.size - at),
                   Integers(after(staged, row * in_row + i, integer_block_bytes)));
  }
}

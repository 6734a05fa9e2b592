// The row ops that work on each head apart: RoPE, and writing to a cache.

#include "cache.glsl"

POINTER(RopePointer, RopeArguments, 8);
POINTER(StorePointer, Store, 8);

void run_rope(Address arguments, BatchView batch, int row, Row token) {
  const RopeArguments op = RopePointer(arguments).at[0];
  Floats x = row_of(op.x, row);
  Floats result = row_of(op.result, row);
  Rotation rotation = op.rotation;
  if (is_given(op.when_long.turns) && run_of(batch, row).known > op.original_context) rotation = op.when_long;

  for (int column = thread(); column < op.head_size; column += threads) {
    const int turned = column - op.first;
    if (turned < 0 || turned >= 2 * op.pairs) {
      for (int i = column; i < op.x.width; i += op.head_size) result.at[i] = x.at[i];
      continue;
    }
    const int pair = op.adjacent != 0 ? turned / 2 : turned % op.pairs;
    const int side = (op.adjacent != 0 ? turned % 2 : turned / op.pairs) * 2 - 1;
    const int to_other = -side * (op.adjacent != 0 ? 1 : op.pairs);
    int position = token.position;
    if (is_given(op.axes))
      position = Integers(op.coordinates).at[3 * token.among_all + Integers(op.axes).at[pair]];
    const uint64_t angle = uint64_t(int64_t(position - op.delay)) * Longs(rotation.turns).at[pair];
    const vec2 turn = direction(uint(angle >> 32)) * vec2(rotation.gain, rotation.gain * side);
    for (int i = column; i < op.x.width; i += op.head_size)
      result.at[i] = x.at[i] * turn.x + x.at[i + to_other] * turn.y;
  }
}

/// To the nearest half, since packing may round either way.
uvec2 packed_halves(vec4 x) {
  const uvec4 bits = floatBitsToUint(x);
  x = uintBitsToFloat(bits + 0xFFF + (bits >> 13 & 1) & 0xFFFFE000u);
  return uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw));
}

void run_store(Address arguments, BatchView batch, int row, Row token) {
  const Store op = StorePointer(arguments).at[0];
  const CachePart part = op.part;
  Floats x = row_of(op.x, row);
  const int lane = thread() & (op.team - 1);
  const int heads = op.x.width / part.size;
  for (int base = 0; base < heads; base += threads / op.team) {
    const int head = base + thread() / op.team;
    uint largest = 0;
    for (int i = lane; head < heads && i < part.size; i += op.team)
      largest = max(largest, magnitude_bits(x.at[head * part.size + i]));
    largest = team_max(largest, op.team);
    if (head < heads) {
      const Address to = head_at(op.pages, batch, token.pages, part, head, token.position);
      const uint unit = (max(largest >> 23, 15u) - 14) << 23;  // As in backends/gpu/formats.h.
      const float inverse = uintBitsToFloat((254u << 23) - unit);
      for (int piece = lane; piece < part.pieces; piece += op.team) {
        vec4 values[2];
        [[unroll]] for (int i = 0; i < piece_values; ++i) {
          const int column = piece * piece_values + i;
          values[i / 4][i % 4] = column < part.size ? x.at[head * part.size + column] : 0.0;
        }
        const int at = piece_index(part, piece, token.position);
        if (part.in_floats != 0) {
          Quads(to).at[at] = floatBitsToUint(values[0]);
          Quads(to).at[at + 1] = floatBitsToUint(values[1]);
        } else {
          Quads(to).at[at] = uvec4(packed_halves(values[0] * inverse), packed_halves(values[1] * inverse));
        }
      }
      if (lane == 0 && part.in_floats == 0)
        Floats(to).at[unit_index(part, token.position)] =
            largest < infinity_bits ? uintBitsToFloat(unit) : not_a_number();
    }
  }
}

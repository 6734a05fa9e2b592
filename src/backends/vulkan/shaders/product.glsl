// What the narrow and the wide product share. Matrices and outputs count from the first of the Product's own.

#ifdef INTEGER_DOTS
#extension GL_EXT_spirv_intrinsics : require
#endif

#include "common.glsl"

#include "entries.glsl"
#include "functions.glsl"
#include "weights.glsl"

int tiles_of(Product op) { return 2 * parts_in(op.outputs, 32); }

Address tile_at(Product op, bool is_second, int matrix, int tile) {
  return after(is_second ? op.second.chunks : op.first.chunks, matrix * tiles_of(op) + tile,
               parts_in(op.blocks, 4) * chunk_bytes);
}

Address chunk_of(Address tile, int block) { return tile + uint(block / 4 * chunk_bytes); }

Quads staged_block(Product op, int entry, int block) {
  return Quads(
      after(push.scratch + uint(op.staged_offset), entry / op.sharers * op.blocks + block, block_bytes));
}

float linear_value(Product op, Linear linear, int matrix, int output_, float sum) {
  const int expert = op.first_matrix + matrix;
  precise float value = sum * Floats(linear.units).at[16 * matrix * tiles_of(op) + output_] * linear.scale;
  if (is_given(linear.scales)) value *= Floats(linear.scales).at[expert];
  if (is_given(linear.bias))
    value += Floats(linear.bias).at[expert * op.all_outputs + op.first_output + output_];
  return value;
}

void finish(Product op, int entry, int matrix, int output_, vec2 sums) {
  precise float value = linear_value(op, op.first, matrix, output_, sums.x);
  if (op.is_clamped != 0) value = clamped(value, op.low, op.high);
  if (op.function != no_function) value = activated(op.function, value);
  if (op.is_gated != 0) value *= linear_value(op, op.second, matrix, output_, sums.y);
  const int row = entry / op.entries_in_row;
  const int column = entry % op.entries_in_row * op.all_outputs + op.first_output + output_;
  if (op.addend.width > 0) value += row_of(op.addend, row).at[column];
  row_of(op.result, row).at[column] = value;
}

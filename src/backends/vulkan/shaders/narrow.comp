#version 450
// A product for a few tokens. Workgroup (tile, y) takes 8 rows, or one choice of expert. Each thread sums a
// slice of two outputs, and neighbours read neighbouring weights.

#include "product.glsl"

shared vec2 slice_sums[narrow_entries][threads];

void sum_floats(Product op, Address chunk, int block, int first, int count) {
  vec4 weights[8][2];
  [[unroll]] for (int quad = 0; quad < 8; ++quad)
    read_floats(chunk, thread() % 32, quad, weights[quad][0], weights[quad][1]);
  for (int entry = 0; entry < count; ++entry) {
    Quads staged = staged_block(op, first + entry, block);
    vec2 sums = slice_sums[entry][thread()];
    [[unroll]] for (int quad = 0; quad < 8; ++quad) {
      const vec4 x = uintBitsToFloat(staged.at[quad]);
      sums = vec2(with_floats(sums.x, weights[quad][0], x), with_floats(sums.y, weights[quad][1], x));
    }
    slice_sums[entry][thread()] = sums;
  }
}

void sum_integers(Product op, Address chunk, int block, int first, int count) {
  const Lane lane = read_lane(chunk, thread() % 32);
  uvec4 codes[2][2];
  vec4 scales[2];
  [[unroll]] for (int i = 0; i < 2; ++i) {
    scales[i] = scales_of(lane, i);
    [[unroll]] for (int half_ = 0; half_ < 2; ++half_)
      codes[i][half_] = uvec4(codes_of(lane, i, 2 * half_), codes_of(lane, i, 2 * half_ + 1));
  }
  for (int entry = 0; entry < count; ++entry) {
    Quads staged = staged_block(op, first + entry, block);
    const vec4 of_x = uintBitsToFloat(staged.at[4]);
    vec2 sums = slice_sums[entry][thread()];
    ivec2 products = ivec2(0);
    [[unroll]] for (int half_ = 0; half_ < 2; ++half_) {
      const uvec4 high = staged.at[half_];
      const uvec4 low = staged.at[2 + half_];
      [[unroll]] for (int i = 0; i < 2; ++i) {
        [[unroll]] for (int word = 0; word < 4; ++word)
          products[i] += product_of(codes[i][half_][word], high[word], low[word]);
        if (parts == 2 || half_ == 1) {
          sums[i] = with_integers(sums[i], products[i], half_ % parts, scales[i], of_x);
          products[i] = 0;
        }
      }
    }
    slice_sums[entry][thread()] = sums;
  }
}

void main() {
  const Product op = ProductPointer(push.arguments).at[0];
  const int most = op.choices.width > 0 ? 1 : narrow_entries;
  const int first = workgroup(1) * most;
  const int count = min(most, push.rows * op.entries_in_row - first);
  const int matrix = matrix_of(op, first) - op.first_matrix;
  if (matrix < 0 || matrix >= op.matrices) return;

  // What this thread finishes.
  const int entry = thread() / narrow_outputs;
  const int in_tile = thread() % narrow_outputs;
  const int output_ = workgroup(0) * narrow_outputs + in_tile;

  vec2 totals = vec2(0);
  [[dont_unroll]] for (int linear = 0; linear <= op.is_gated; ++linear) {
    const Address tile = tile_at(op, linear == 1, matrix, workgroup(0));
    for (int i = 0; i < count; ++i) slice_sums[i][thread()] = vec2(0);
    for (int block = thread() / 32 * 4 + thread() % 4; block < op.blocks; block += slices) {
      if (in_floats) {
        sum_floats(op, chunk_of(tile, block), block, first, count);
      } else {
        sum_integers(op, chunk_of(tile, block), block, first, count);
      }
    }
    barrier();
    precise float total = 0;
    for (int slice = 0; entry < count && slice < min(slices, op.blocks); ++slice) {
      const vec2 sums = slice_sums[entry][slice / 4 * 32 + in_tile % 8 * 4 + slice % 4];
      total += in_tile < 8 ? sums.x : sums.y;
    }
    totals = linear == 0 ? vec2(total, 0) : vec2(totals.x, total);
    barrier();
  }
  if (entry < count && output_ < op.outputs) finish(op, first + entry, matrix, output_, totals);
}

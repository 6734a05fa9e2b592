#version 450
// A product for many tokens. Workgroup (x, y) takes 64 rows of weights and up to 32 entries through shared
// memory, a few blocks at a time and slice by slice. Each thread has 16 of the sums.

#ifdef MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#endif

#include "product.glsl"

const int step_blocks = in_floats ? 1 : 4;

// In words, with four to spare so that neighbours use other banks.
const int weights_stride = 36;
const int x_stride = 68;

shared uint weights[wide_outputs * weights_stride];  // At the end, the totals.
shared uint x[wide_entries * x_stride];
shared vec4 weight_scales[4][wide_outputs];
shared vec4 x_scales[4][wide_entries];

const int held = wide_outputs * wide_entries / threads;
float sums[held];  // Of the slice so far.

#ifdef MATRICES

layout(constant_id = 2) const int matrix_rows = 16;
layout(constant_id = 3) const int matrix_columns = 16;
layout(constant_id = 4) const int matrix_depth = 16;
layout(constant_id = 5) const int subgroup_size = 32;

const int in_matrix = matrix_rows * matrix_columns / subgroup_size;  // Of a thread's sums.

#define Codes coopmat<int8_t, gl_ScopeSubgroup, matrix_rows, matrix_depth, gl_MatrixUseA>
#define Bytes coopmat<int8_t, gl_ScopeSubgroup, matrix_depth, matrix_columns, gl_MatrixUseB>
#define Products coopmat<int, gl_ScopeSubgroup, matrix_rows, matrix_columns, gl_MatrixUseAccumulator>

int places_in_matrix[in_matrix];

/// Only the driver knows which thread holds which element, so a matrix of their numbers is loaded.
void find_places() {
  for (int i = thread(); i < matrix_rows * matrix_columns; i += threads) weights[i] = i;
  barrier();
  Products numbers;
  coopMatLoad(numbers, weights, 0, matrix_columns, gl_CooperativeMatrixLayoutRowMajor);
  [[unroll]] for (int i = 0; i < in_matrix; ++i)
    places_in_matrix[i] = numbers[i];
  barrier();
}

ivec2 corner_of(int own_matrix) {
  const int index = int(gl_SubgroupID) * (held / in_matrix) + own_matrix;
  const int across = wide_entries / matrix_columns;
  return ivec2(index / across * matrix_rows, index % across * matrix_columns);
}

/// The row of weights and the entry.
ivec2 place_of(int sum) {
  const int place = places_in_matrix[sum % in_matrix];
  return corner_of(sum / in_matrix) + ivec2(place / matrix_columns, place % matrix_columns);
}

void multiply_part(int block, int part, out int products[held]) {
  [[unroll]] for (int own = 0; own < held / in_matrix; ++own) {
    const ivec2 corner = corner_of(own);
    Products high = Products(0);
    Products low = Products(0);
    [[unroll]] for (int i = 0; i < 8 / parts; i += matrix_depth / 4) {
      const int word = 4 * part + i;
      Codes codes;
      Bytes bytes;
      coopMatLoad(codes, weights, corner.x * weights_stride + 8 * block + word, weights_stride,
                  gl_CooperativeMatrixLayoutRowMajor);
      coopMatLoad(bytes, x, corner.y * x_stride + 16 * block + word, x_stride,
                  gl_CooperativeMatrixLayoutColumnMajor);
      high = coopMatMulAdd(codes, bytes, high);
      coopMatLoad(bytes, x, corner.y * x_stride + 16 * block + 8 + word, x_stride,
                  gl_CooperativeMatrixLayoutColumnMajor);
      low = coopMatMulAdd(codes, bytes, low);
    }
    [[unroll]] for (int i = 0; i < in_matrix; ++i)
      products[own * in_matrix + i] = 256 * high[i] + low[i];
  }
}

#else

void find_places() {}

/// The row of weights and the entry.
ivec2 place_of(int sum) { return ivec2(thread() % 16 + sum % 4 * 16, thread() / 16 + sum / 4 * 8); }

void multiply_part(int block, int part, out int products[held]) {
  [[unroll]] for (int sum = 0; sum < held; ++sum)
    products[sum] = 0;
  [[dont_unroll]] for (int word = 4 * part; word < 4 * part + 8 / parts; ++word) {
    uint codes[4];
    [[unroll]] for (int i = 0; i < 4; ++i)
      codes[i] = weights[place_of(i).x * weights_stride + 8 * block + word];
    [[unroll]] for (int j = 0; j < 4; ++j) {
      const int at = place_of(4 * j).y * x_stride + 16 * block + word;
      const uvec2 bytes = uvec2(x[at], x[at + 8]);
      [[unroll]] for (int i = 0; i < 4; ++i)
        products[4 * j + i] += product_of(codes[i], bytes.x, bytes.y);
    }
  }
}

#endif

void multiply_integers(int block) {
  [[dont_unroll]] for (int part = 0; part < parts; ++part) {
    int products[held];
    multiply_part(block, part, products);
    [[unroll]] for (int sum = 0; sum < held; ++sum) {
      const ivec2 place = place_of(sum);
      sums[sum] = with_integers(sums[sum], products[sum], part, weight_scales[block][place.x],
                                x_scales[block][place.y]);
    }
  }
}

void multiply_floats() {
  [[dont_unroll]] for (int i = 0; i < block_inputs; ++i) {
    [[unroll]] for (int sum = 0; sum < held; ++sum) {
      const ivec2 place = place_of(sum);
      precise float next = fma(uintBitsToFloat(weights[place.x * weights_stride + i]),
                               uintBitsToFloat(x[place.y * x_stride + i]), sums[sum]);
      sums[sum] = next;
    }
  }
}

#define PUT_QUAD(array, at, quad)          \
  {                                        \
    const uvec4 words = quad;              \
    [[unroll]] for (int w = 0; w < 4; ++w) \
      array[at + w] = words[w];            \
  }

// In these two, threads 4 i to 4 i + 3 share a pair of rows and an entry.

/// Each loads a quarter of a block.
void load_floats(Address tile, Quads staged, int block, int row) {
  [[unroll]] for (int i = 0; i < 2; ++i) {
    const int quad = thread() % 4 + 4 * i;
    vec4 first, second;
    read_floats(chunk_of(tile, block), row % 8 * 4 + block % 4, quad, first, second);
    PUT_QUAD(weights, row * weights_stride + 4 * quad, floatBitsToUint(first))
    PUT_QUAD(weights, (row + 8) * weights_stride + 4 * quad, floatBitsToUint(second))
    PUT_QUAD(x, thread() / 4 * x_stride + 4 * quad, staged.at[quad])
  }
}

/// Each loads a block of its own.
void load_integers(Address tile, Quads staged, int block, int row) {
  const int slot = thread() % 4;
  const Lane lane = read_lane(chunk_of(tile, block), row % 8 * 4 + block % 4);
  [[unroll]] for (int i = 0; i < 2; ++i) {
    weight_scales[slot][row + 8 * i] = scales_of(lane, i);
    [[unroll]] for (int half_ = 0; half_ < 2; ++half_) {
      PUT_QUAD(weights, (row + 8 * i) * weights_stride + 8 * slot + 4 * half_,
               uvec4(codes_of(lane, i, 2 * half_), codes_of(lane, i, 2 * half_ + 1)))
    }
  }
  [[unroll]] for (int quad = 0; quad < 4; ++quad)
    PUT_QUAD(x, thread() / 4 * x_stride + 16 * slot + 4 * quad, staged.at[quad])
  x_scales[slot][thread() / 4] = uintBitsToFloat(staged.at[4]);
}

/// Of the blocks, taken slice by slice. It may be past the last.
int block_at(int turn, int in_slice) { return turn / in_slice + turn % in_slice * slices; }

void main() {
  const Product op = ProductPointer(push.arguments).at[0];
  const bool has_experts = op.choices.width > 0;
  Group group =
      Group(0, workgroup(1) * wide_entries, min(wide_entries, push.rows - workgroup(1) * wide_entries));
  if (has_experts) group = groups_of(op).at[workgroup(1)];
  const int matrix = group.matrix - op.first_matrix;
  if (group.count == 0 || matrix < 0 || matrix >= op.matrices) return;
  find_places();

  // Past the last tile or entry, a thread loads that one again.
  const int outputs = wide_outputs >> op.is_gated;
  const int row = thread() / 32 * 16 + thread() % 32 / 4;
  const int first_output = workgroup(0) * outputs;
  const Address tile =
      tile_at(op, row >= outputs, matrix, min((first_output + row % outputs) / 16, tiles_of(op) - 1));
  int entry = group.first + min(thread() / 4, group.count - 1);
  if (has_experts) entry = sorted_entries(op).at[entry];

  precise float totals[held];
  [[unroll]] for (int sum = 0; sum < held; ++sum)
    sums[sum] = totals[sum] = 0;
  const int in_slice = parts_in(op.blocks, slices);
  const int turns = in_slice * min(slices, op.blocks);
  for (int first = 0; first < turns; first += step_blocks) {
    const int block = min(block_at(first + thread() % step_blocks, in_slice), op.blocks - 1);
    if (in_floats) {
      load_floats(tile, staged_block(op, entry, block), block, row);
    } else {
      load_integers(tile, staged_block(op, entry, block), block, row);
    }
    barrier();
    [[dont_unroll]] for (int turn = first; turn < min(first + step_blocks, turns); ++turn) {
      if (block_at(turn, in_slice) < op.blocks) {
        if (in_floats) {
          multiply_floats();
        } else {
          multiply_integers(turn - first);
        }
      }
      if (turn % in_slice == in_slice - 1) {
        [[unroll]] for (int sum = 0; sum < held; ++sum) {
          totals[sum] += sums[sum];
          sums[sum] = 0;
        }
      }
    }
    barrier();
  }

  [[unroll]] for (int sum = 0; sum < held; ++sum)
    weights[place_of(sum).y * wide_outputs + place_of(sum).x] = floatBitsToUint(totals[sum]);
  barrier();
  if (thread() / 4 >= group.count) return;
  for (int i = thread() % 4; i < min(outputs, op.outputs - first_output); i += 4) {
    const int at = thread() / 4 * wide_outputs + i;
    finish(op, entry, matrix, first_output + i,
           uintBitsToFloat(uvec2(weights[at], weights[at + wide_outputs - outputs])));
  }
}

#pragma once

// Each kernel is a type that holds its arguments. kernels/ has the code, as overloads of run().

#include <limits>
#include <variant>

#include "backends/cuda/views.h"
#include "plan/norm_parts.h"
#include "plan/ops.h"

namespace norma::cuda {

constexpr int max_threads = 256;
constexpr int max_warps = max_threads / warp_size;

/// Shared memory starts with this much room for sums across a block.
constexpr int reduction_bytes = 8 * max_warps;

/// Threads for a row, of which each takes four values at a time. More would have nothing to add to a sum, so
/// a norm has the same bits in any block that has at least so many.
constexpr int threads_for(int width) {
  return width >= 4 * max_threads ? max_threads : parts_in(width > 0 ? width : 1, 4 * warp_size) * warp_size;
}

// Rows

/// An op whose value i depends only on its inputs' values i.
struct MapRow {
  using Formula = std::variant<plan::Add, plan::Multiply, plan::Scale, plan::Clamp, plan::SoftCap,
                               plan::Activate, plan::Glu, plan::ScaleByPosition, plan::KeepWanted>;
  Formula formula;
  Place a, b, out;
};

struct NormalizeRow {
  plan::NormParts norm;
  int size;
  Place x, out;
};

struct RotateRow {
  bool adjacent;
  int head_size;
  int first;
  Place turns, x, out;
};

struct StoreRow {
  Cache cache;
  Place keys, values;
};

struct RearrangeRow {
  struct alignas(16) Piece {
    Place from;
    int to;
  };
  const Piece* pieces;
  int count;
  Place out;
};

struct RouteRow {
  plan::Route::Score score;
  bool renormalise;
  float scale;
  int groups;
  int used_groups;
  const float* selection_bias;
  Place logits, out;

  constexpr int shared_bytes() const { return reduction_bytes + 4 * (2 * logits.width + groups + out.width); }
};

struct MixRow {
  Place results, choices, out;
};

using RowOp = std::variant<MapRow, NormalizeRow, RotateRow, StoreRow, RearrangeRow, RouteRow, MixRow>;

/// Block (row, chain) takes a token through a chain of ops. No chain reads what another writes.
struct RowChains {
  static constexpr int max_ops = 8;
  BatchView batch;
  int starts[max_ops + 1];
  RowOp ops[max_ops];
};

/// Block (row): the cosine and sine of each of a Rotation's pairs.
struct Turns {
  BatchView batch;
  const double* frequencies;
  float gain;
  Place out;
};

// Products

/// A row holds one vector, or one for each of its experts.
struct ProductInput {
  Place x;
  int size;
  bool normalized;
  plan::NormParts norm;
  int planes;  // 2 beside weights that have two.

  constexpr int chunks() const { return parts_in(size, chunk_inputs); }
  constexpr int staged_bytes() const { return chunks() * planes * activation_chunk_bytes; }

  /// Each slice of the chunks is summed from 0, and then the slices in order, whichever kernel runs.
  constexpr int slices() const { return threads_for(size) / warp_size; }
  constexpr int slice_start(int slice) const { return slice * chunks() / slices(); }
};

/// Vectors in halves, with their units.
struct Staged {
  std::byte* data;
  float* units;
  int stride;

  constexpr std::byte* vector(int index) const { return data + static_cast<size_t>(index) * stride; }
};

/// Block (vector): normalises it if need be, and stages it.
struct StageVectors {
  ProductInput input;
  Staged out;
};

/// weights x * scale * scales[expert] + bias.
struct Linear {
  PackedMatrix weights;
  float scale;
  const float* scales;
  const float* bias;
};

/// function(clamp(first)) * second + addend, where all but `first` may be missing.
struct ProductOutput {
  Linear linears[2];
  bool gated = false;
  bool activated = false;
  plan::Activation function = {};
  plan::Clamp clamp = {-std::numeric_limits<float>::infinity(), std::numeric_limits<float>::infinity()};
  int outputs;
  Place addend, out;

  constexpr int tiles() const { return parts_in(outputs, tile_outputs); }
  constexpr int tile_pairs() const { return gated ? tiles() : parts_in(tiles(), 2); }
};

/// An entry is a row, or one of a row's choices of expert.
struct Product {
  static constexpr int max_outputs = 4;
  ProductInput input;
  Staged staged;
  Place choices;
  int used;  // Entries in a row.
  int entries;
  int output_count;
  ProductOutput outputs[max_outputs];

  constexpr int vector_of(int entry) const { return input.x.width == input.size ? entry / used : entry; }
};

/// For a few tokens. Block (x, y) takes 8 rows or one choice through tiles in turn, with a warp for each
/// slice. If nothing is `staged`, each block stages its own copy of its vectors.
struct NarrowProduct : Product {
  static constexpr int columns = 8;
  static constexpr int sums_in_tile = tile_outputs * columns;

  /// For the gate and the up of two tiles: one is finished while the next is summed.
  constexpr int sums_offset() const { return reduction_bytes + 4 * columns; }
  constexpr int vectors_offset() const { return sums_offset() + 4 * 4 * input.slices() * sums_in_tile; }
  constexpr int vector_stride() const { return input.staged_bytes() + 64; }  // Neighbours use other banks.
};

/// Entries that use the same matrix.
struct alignas(16) Group {
  int matrix;
  int first;
  int count;
};

/// For many tokens. Block (x, y) takes 64 entries, and each of its warps two tiles.
struct WideProduct : Product {
  static constexpr int columns = 64;
  static constexpr int lists_bytes = 12 * columns;  // Of the entries, their vectors and their units.
  static constexpr int sums_stride = 2 * tile_outputs + 4;

  const Group* groups;  // Null without experts.
  const int* sorted;
  int depth;  // How many chunks are in shared memory at once: 2 or 3.

  constexpr int vector_stride() const { return input.planes * activation_chunk_bytes + 64; }
  constexpr int buffer_bytes(int warps, int chunk_bytes) const {
    return columns * vector_stride() + 2 * warps * chunk_bytes;
  }
};

/// One block: sorts entries into Groups of at most 64. The groups left over are empty.
struct GroupEntries {
  Place choices;
  int entries;
  int experts;
  Group* groups;
  int* sorted;

  constexpr int group_count() const {
    return entries / WideProduct::columns + (experts < entries ? experts : entries);
  }
};

// Attention

struct AttentionArguments {
  BatchView batch;
  Cache cache;
  Place queries, out;
  int heads;
  float scale;
  float cap;   // 0 for none.
  int window;  // 0 for none.
  bool causal;
  const float* sinks;

  constexpr int group() const { return heads / cache.heads; }
  constexpr int first_key(const Row& row) const {
    return window > 0 && row.position >= window ? row.position - window + 1 : 0;
  }
  constexpr int last_key(const Row& row) const { return causal ? row.position : row.span_end - 1; }
};

/// What each page gives for each query: its top score, its sum of weights, and its weighted values.
struct PageResults {
  float* data;
  int pages;

  constexpr float* of(const AttentionArguments& attention, int row, int head, int page) const {
    return data + ((static_cast<size_t>(row) * attention.heads + head) * pages + page) *
                      (attention.cache.values.size + 2);
  }
};

/// For a cache of halves. A warp of block (x, cached head and 128 columns, span) takes 16 queries through
/// their pages, or through one of them if there is room for `results`.
struct TiledAttention : AttentionArguments {
  static constexpr int queries_in_tile = 16;
  static constexpr int columns = 128;

  PageResults results;

  constexpr int warp_bytes() const { return 2 * queries_in_tile * cache.keys.padded_size(); }
};

/// Block (row, head).
struct MergePages : AttentionArguments {
  PageResults results;
};

/// For any cache, and for selected keys. Block (row, head) is one warp, which takes a key to each lane.
struct PlainAttention : AttentionArguments {
  static constexpr int shared_bytes = 8 * warp_size;
  Place selection;
};

// The rest

/// Block (row).
struct SelectPositions {
  BatchView batch;
  Cache cache;
  Place queries, head_weights, scores, out;
};

struct alignas(8) Candidate {
  int index;
  float value;
};

/// Block (row, part): the `best` largest outputs of each part of a row, and any that are not finite first.
struct KeepBest {
  static constexpr int part_size = 4096;
  static constexpr int best = 64;
  Place outputs;
  Candidate* out;  // A part with fewer outputs than that ends in an index of -1.

  constexpr int parts() const { return parts_in(outputs.width, part_size); }
};

/// For select_best().
constexpr int selection_bytes = reduction_bytes + 8 * max_threads;

struct Convolution {
  BatchView batch;
  int taps;
  const float* weights;
  Place history, x, out;  // History has a row for each sequence.
};

/// Block (columns, span, z) takes every so many of the span's tokens.
struct Convolve : Convolution {};

/// Block (columns, span).
struct KeepHistory : Convolution {};

/// A warp of block (x, span) takes one column of one head's state through the span.
struct DeltaRule {
  BatchView batch;
  int key_heads;
  int value_heads;
  int head_size;
  float epsilon;
  const float* decay;
  Place states, qkv, alpha, beta, out;
};

using Kernel =
    std::variant<RowChains, Turns, StageVectors, NarrowProduct, WideProduct, GroupEntries, TiledAttention,
                 MergePages, PlainAttention, SelectPositions, KeepBest, Convolve, KeepHistory, DeltaRule>;

}  // namespace norma::cuda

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

/// How many threads a block has beyond its warps, if it has fetchers.
constexpr int fetcher_threads = 16;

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

/// The same for formulas that are long and seldom used, and that would only crowd those above.
struct RareMapRow {
  using Formula = std::variant<plan::SignedRoot, plan::Power>;
  Formula formula;
  Place x, out;
};

struct ScalePartsRow {
  Place x, factors, out;
};

struct NormalizeRow {
  plan::NormParts norm;
  Place x, out;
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
  plan::Route::GroupMerit group_merit;
  float jitter;
  const float* selection_bias;
  Place logits, given_experts, out;

  constexpr int shared_bytes() const { return reduction_bytes + 4 * (2 * logits.width + groups + out.width); }
};

/// A plan::MixParts, which is also how experts' results are mixed.
struct MixRow {
  int size;
  Place x, weights, out;
};

struct SumPartsRow {
  Place x, out;
};

struct SoftmaxRow {
  Place x, out;
};

struct PickRow {
  Place x, places, out;
};

struct SinkhornRow {
  plan::Sinkhorn op;
  Place logits, out;

  constexpr int shared_bytes() const { return reduction_bytes + 4 * out.width; }
};

struct StoreBlockRow {
  BlockCache blocks;
  Place x;
};

using RowOp = std::variant<MapRow, ScalePartsRow, NormalizeRow, RearrangeRow, RouteRow, MixRow, RareMapRow,
                           SumPartsRow, SoftmaxRow, PickRow, SinkhornRow, StoreBlockRow>;

/// Block (row, chain) takes a token through a chain of ops. No chain reads what another writes.
struct RowChains {
  static constexpr int max_ops = 8;
  BatchView batch;
  int starts[max_ops + 1];
  RowOp ops[max_ops];
};

/// Each head of `x` may be normalised and then rotated, and goes to a cache or else to `out`.
struct HeadPath {
  Place x;
  int heads;
  int size;
  bool normalized;
  plan::NormParts norm;
  Place turns;
  bool adjacent;
  int first_turned;
  CachePart cached;
  Place out;
};

/// Each warp of block (row, path, z) takes every so many heads.
struct HeadPaths {
  static constexpr int max_paths = 4;
  BatchView batch;
  HeadPath paths[max_paths];
  int floats_in_warp;
};

/// Block (row): the cosine and sine of each of a Rotation's pairs.
struct Turns {
  struct Rotation {
    const double* frequencies;
    float gain;
  };

  BatchView batch;
  Rotation rotation;
  Place out;
  int delay = 0;
  int original_context = 0;  // If not 0, this and the next are a plan::LongRotation.
  Rotation when_long = {};
  const int* axes = nullptr;  // If given, each pair turns by that one of its row's coordinates.
  const int* coordinates = nullptr;
};

// Products

/// A row holds one vector, or one for each of its experts.
struct ProductInput {
  static constexpr int held_quads = 14;  // How many a thread has registers for.
  static constexpr int held_normalized_quads = 4;

  Place x;
  int size;
  bool normalized;
  plan::NormParts norm;
  int planes;  // As many as the weights have.
  int chunks = parts_in(size, chunk_inputs);

  constexpr bool fits_registers() const {
    return size <= 4 * max_threads * (normalized ? held_normalized_quads : held_quads);
  }
  constexpr int staged_bytes() const { return chunks * planes * activation_chunk_bytes; }

  /// The chunks are dealt out to slices in turn. Each slice is summed from 0, and then the slices in order,
  /// whichever kernel runs.
  constexpr int slices() const { return chunks < max_warps ? chunks : max_warps; }
};

/// Vectors in halves, with their units. For a narrow product they are `stride` apart, and by lanes. Otherwise
/// each is a column of Slabs, which are `stride` apart: by chunk, by plane, and by half of the chunk.
struct Staged {
  std::byte* data;
  float* units;
  int stride;

  constexpr std::byte* at(int index) const { return data + static_cast<size_t>(index) * stride; }
};

/// An entry, and which of its Group's it is.
struct alignas(8) Sorted {
  int entry;
  int column;
};

/// Block (vector): normalises it if need be, and stages it.
struct StageVectors {
  ProductInput input;
  Staged out;
  bool in_slabs;
  const Sorted* sorted;  // If not null, there is a block for each of these.
  int sharers;           // How many entries have each vector.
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

  constexpr int tiles() const { return tiles_for(outputs); }

  /// A pair is a tile of the gate with one of the up, or else two neighbours.
  constexpr int pair_outputs() const { return gated ? tile_outputs : 2 * tile_outputs; }
  constexpr int pairs() const { return gated ? parts_in(outputs, tile_outputs) : tiles() / 2; }
};

/// An entry is a row, or one of a row's choices of expert.
struct Product {
  static constexpr int max_outputs = 4;
  ProductInput input;
  Staged staged;
  Place choices;
  int sharers;  // How many entries have each vector.
  int entries;
  int output_count;
  int block_ends[max_outputs];  // A block works on one output: the first whose end is above its y.
  ProductOutput outputs[max_outputs];
};

/// For a few tokens. Block (x, y) takes 8 rows or one choice through pairs in turn, with a warp for each
/// slice. If nothing is `staged`, each block stages its own copy of its vectors.
struct NarrowProduct : Product {
  static constexpr int columns = 8;
  static constexpr int most_slots = 16;

  // Shared memory holds the vectors' units, the ring's signals, the ring, the sums, and any vectors.
  static constexpr int signals_offset = reduction_bytes + 4 * columns;
  static constexpr int ring_offset = 384;
  static_assert(signals_offset + 16 * most_slots <= ring_offset);

  /// How an output's blocks go about it.
  struct Pace {
    int pairs;  // Of each block. The first `extra` blocks have one more.
    int extra;
    int slots;
    int slots_in_flight;
  };

  int entries_in_block;
  int round_shift;  // 2 to this many pairs are summed before they are finished together.
  Pace paces[max_outputs];
  int sums_offset;
  int vectors_offset;

  constexpr int vector_stride() const { return input.staged_bytes() + 64; }  // Neighbours use other banks.

  /// A slot of the ring holds a chunk for each warp, of one tile or of both.
  static constexpr int tiles_in_slot(int chunk_bytes) { return chunk_bytes < 4096 ? 2 : 1; }
};

/// The same for weights in a CompactFormat.
struct CompactNarrowProduct : NarrowProduct {};

/// Entries that use the same matrix.
struct alignas(16) Group {
  int matrix;
  int first;
  int count;
};

/// For many tokens. Block (x, y) takes up to `columns` entries, and each of its 4 or 8 warps one tile. If
/// there is room for `slice_sums`, block z sums only slice z, and AddSlices finishes.
struct SlabProduct : Product {
  static constexpr int most_columns = 2 * Slab::columns;
  static constexpr int sums_stride = max_warps * tile_outputs + 4;

  // Shared memory holds the entries, their units, the buffers' signals, and the buffers, which later hold
  // sums.
  static constexpr int signals_offset = 8 * most_columns;
  static constexpr int buffers_offset = 2048;

  const Group* groups;  // Null without experts.
  const Sorted* sorted;
  int columns;
  int depth;           // How many buffers there are.
  int weights_offset;  // In a buffer: a chunk for each warp comes after the activations.
  int buffer_bytes;
  float* slice_sums;  // By slice, by entry, and by pair of the only output.

  constexpr float* slice_sums_of(int slice, int entry) const {
    return slice_sums + static_cast<size_t>(slice * entries + entry) * outputs[0].pairs() * 2 * tile_outputs;
  }
};

/// One slab of one plane, in few enough registers for 16 warps to share a multiprocessor.
struct MediumProduct : SlabProduct {};

/// The same for weights in a CompactFormat.
struct CompactMediumProduct : SlabProduct {};

/// Two slabs, or one of each of two planes.
struct WideProduct : SlabProduct {};

/// Each thread of block (entry, y) finishes one output.
struct AddSlices : SlabProduct {};

/// One block: sorts entries into Groups of at most `columns`. The groups left over are empty.
struct GroupEntries {
  Place choices;
  int entries;
  int experts;
  int columns;
  Group* groups;
  Sorted* sorted;

  constexpr int group_count() const { return entries / columns + (experts < entries ? experts : entries); }
};

// Attention

struct AttentionArguments {
  BatchView batch;
  Cache cache;
  Place queries, out;
  int heads;
  int group;  // How many share a cached head.
  float scale;
  float cap;            // 0 for none.
  plan::Window window;  // Of size 0 for none.
  const float* sinks;
  int most_ahead = std::numeric_limits<int>::max();  // Of the keys that come after a query.

  constexpr int first_key(const Row& row) const {
    return window.size > 0 ? window.first_key(row.position) : 0;
  }
  constexpr int last_key(const Row& row) const {
    return row.last_key - row.position > most_ahead ? row.position + most_ahead : row.last_key;
  }
};

/// What each page gives for each query: a Head, and then its weighted values.
struct PageResults {
  struct alignas(16) Head {
    float top;   // Of the scores.
    float sum;   // Of the weights.
    float unit;  // Of the values.
    float unused;
  };
  static constexpr int head_floats = 4;

  float* data;
  int pages;

  static constexpr int floats_for(const Cache& cache) { return head_floats + cache.values.padded_size; }

  constexpr float* of(const AttentionArguments& attention, int row, int head, int page) const {
    return data +
           ((static_cast<size_t>(row) * attention.heads + head) * pages + page) * floats_for(attention.cache);
  }
};

/// For a cache of halves. Block (x, cached head and 128 columns, span) takes tiles of 16 queries through
/// their pages, or through one of them if there is room for `results`.
struct HalvesAttention : AttentionArguments {
  static constexpr int queries_in_tile = 16;
  static constexpr int most_warps = 4;
  static constexpr int columns = 128;
  static constexpr int units_bytes = 4 * plan::page_size;

  PageResults results;
  bool stages_keys;  // Whether shared memory has room for a page of them.

  // Shared memory holds signals, the values' units, the values, the keys with their units, and each warp's
  // queries.
  static constexpr int units_offset = 128;
  static constexpr int values_offset = units_offset + units_bytes;

  int keys_offset;
  int queries_offset;

  constexpr int tile_bytes() const { return 2 * queries_in_tile * cache.keys.padded_size; }
};

/// Each warp has a tile.
struct TiledAttention : HalvesAttention {};

/// For spans that have only one tile. Each of 4 warps scores it, and mixes a quarter of the columns.
struct ShortAttention : HalvesAttention {};

/// Block (row, head).
struct MergePages : AttentionArguments {
  PageResults results;
};

/// Block (row, head), whose size is fixed by the model's shape, since the order of its sums depends on that.
struct UntiledAttention : AttentionArguments {
  Place selection;

  constexpr int threads() const { return threads_for(4 * cache.values.size); }
  constexpr int shared_bytes() const { return 12 * threads(); }
};

/// For any cache, and for selected keys.
struct PlainAttention : UntiledAttention {};

/// A plan::CompressedAttention. Its selection is of the blocks.
struct BlockAttention : UntiledAttention {
  BlockCache blocks;
  BatchView of_blocks;  // The window's pages are not theirs.
};

// The rest

/// An indexer. A row's candidates are its positions or its blocks, and are chosen in groups.
struct Selection {
  BatchView batch;
  int block;    // How many positions make a candidate.
  Place among;  // If it has data, the only candidates.
  int group;
  bool keeps_newest;
  bool has_open_group;  // Then the newest group is the one that the next candidate will join, even if empty.
  Place queries, head_weights, out;
  uint32_t* orders;  // Of each row's groups, by their scores.
  int orders_stride;

  constexpr int groups_of(int candidates) const {
    return parts_in(candidates + (has_open_group ? 1 : 0), group);
  }
  constexpr uint32_t* orders_of(int row) const { return orders + static_cast<size_t>(row) * orders_stride; }
};

/// Each thread of block (row, 0, z) scores every so many groups, by their last keys.
struct ScoreKeys : Selection {
  Cache cache;
};

/// The same, by their best blocks.
struct ScoreBlocks : Selection {
  BlockCache blocks;
};

/// Block (row) then lists the candidates of the best groups.
struct ChooseGroups : Selection {};

struct alignas(8) Candidate {
  int index;
  float value;
};

/// Block (row, part): the `best` largest outputs of each part of a row, and any that are not finite first.
struct KeepBest {
  static constexpr int part_size = best_part_size;
  static constexpr int best = best_on_device;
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
  bool decays_by_row;
  float lower_bound;
  Place states, qkv, alpha, beta, out;
};

/// A warp of block (x, span) takes one column of the state through the span.
struct ScanColumns {
  BatchView batch;
  int head_size;
  int state_size;
  int groups;
  const float* decay;
  int decay_stride;  // Between rows, or 0 if they decay alike.
  const float* skip;
  Place states, xbc, steps, out;
};

/// A thread of block (x, span) takes one column of the result through the span.
struct PoolColumns {
  BatchView batch;
  int size;
  const float* bias;
  Place states, x, gates, out;
};

using Kernel =
    std::variant<RowChains, HeadPaths, Turns, StageVectors, NarrowProduct, MediumProduct, WideProduct,
                 CompactNarrowProduct, CompactMediumProduct, AddSlices, GroupEntries, TiledAttention,
                 ShortAttention, MergePages, PlainAttention, BlockAttention, ScoreKeys, ScoreBlocks,
                 ChooseGroups, KeepBest, Convolve, KeepHistory, DeltaRule, ScanColumns, PoolColumns>;

}  // namespace norma::cuda

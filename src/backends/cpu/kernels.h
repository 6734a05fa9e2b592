#pragma once

// The functions that are compiled for each instruction set. Their arguments are plain data: a library
// template that they instantiated could reach the linker with instructions that other processors lack.

#include <cstddef>
#include <cstdint>

#include "gguf/tensor_type.h"
#include "plan/kernel_terms.h"

namespace norma::cpu {

/// Operations on one row. An output may be the same array as an input, except in `rope`.
struct RowKernels {
  void (*add)(const float* a, const float* b, float* out, int size);
  void (*multiply)(const float* a, const float* b, float* out, int size);
  void (*scale)(const float* x, float factor, float* out, int size);
  void (*add_scaled)(const float* x, float factor, float* sums, int size);
  void (*clamp)(const float* x, float low, float high, float* out, int size);
  void (*soft_cap)(const float* x, float cap, float* out, int size);
  void (*xielu)(plan::Xielu op, const float* x, float* out, int size);
  void (*activate)(plan::Activation function, const float* x, float* out, int size);
  void (*glu)(plan::Activation function, const float* gate, const float* up, float* out, int size);

  /// Turns the first 2 * `pairs` values. `turns` holds a cosine for each of them, then a signed sine.
  void (*rope)(plan::RopeLayout layout, const float* x, const float* turns, int pairs, float* out);

  /// Rounds each 32 values to 8 bits and a scale, as matrix products do.
  void (*quantize)(const float* x, int size, int8_t* codes, float* scales);
  void (*exp)(const float* x, float* out, int size);
  float (*sum)(const float* x, int size);

  /// Whether the largest magnitude is so far above the mean that rounding to 8 bits would lose the rest.
  bool (*has_outliers)(const float* x, int size);
};

/// Normalises each run of `size` values of a row of `width`.
using NormKernel = void (*)(const plan::NormParts& norm, int size, const float* x, float* out, int width);

// Matrix products. Weights are packed in panels: a few rows, interleaved so that each has a lane of a vector.
// Activations are encoded in records, each of one chunk of one row.

constexpr int chunk_size = 256;

/// A product covers at most a strip of panels. They are dealt in turn to Kernels::banks banks, which are
/// the streams that a core reads from memory.
constexpr int strip_panels = 4;

struct Encoding {
  size_t record_bytes;
  void (*encode)(const float* x, int size, std::byte* first_record, size_t chunk_stride);

  /// What the records leave of `x`. It is null unless they have only 8 bits.
  void (*find_rest)(const float* x, int size, const std::byte* first_record, size_t chunk_stride,
                    float* rest);
};

struct Product {
  const std::byte* panels;
  size_t panel_stride;
  int panel_count;
  int inputs;
  const std::byte* records;
  size_t chunk_stride;
  const int* rows;  // Which records of each chunk.
  int row_count;
  float* sums;  // A whole strip for each row. The products are added to them.
};

/// A panel's rows, as the file has them. Those past `count` are zero.
struct FileWeights {
  const std::byte* first;
  size_t stride;
  int count;
  const std::byte* ahead;  // Of what will be packed later, as much is fetched as these take up.
};

struct MatMulKernels {
  Encoding encoding;
  size_t (*panel_bytes)(int inputs);
  void (*pack)(const FileWeights& rows, int inputs, std::byte* panel);
  void (*multiply)(const Product& product);
};

/// sums * scale + bias.
struct ScaledSums {
  float* sums;
  float scale;
  const float* bias;  // May be null.
};

/// Writes a product's sums, times `function` of the gate's if there is one, to their rows.
struct Epilogue {
  ScaledSums main;
  const ScaledSums* gate;
  plan::Activation function;
  int outputs;
  const int* rows;
  int row_count;
  float* out;
  size_t row_stride;
};

// Attention. Keys are taken in segments, aligned to absolute positions, whose results are merged in order.

constexpr int segment_size = 256;

/// The most queries in one call.
constexpr int max_queries = 24;

/// One head's keys, or its values, in one page.
struct CacheKernels {
  size_t (*page_bytes)(int size);
  void (*store)(const float* x, int size, std::byte* page, int slot);
};

struct CacheView {
  plan::CacheType type;
  int size;
  const std::byte* first_page;
  bool is_in_keys = false;  // These values are the first elements of the keys, whose page this is.
};

struct Query {
  const float* values;
  int first;  // It sees the keys at positions [first, end).
  int end;
  int position = 0;
  float slope = 0;
  const float* bias =
      nullptr;  // As in plan::DistanceBias, from offset 0 to the tile's `bias_reach` on each side.
  const float* coefficients = nullptr;  // Of the tile's `basis`.
};

/// Softmax and mixing over some of a query's keys. The result is `mixed` / `total`.
struct Partial {
  float top;    // The highest score.
  float total;  // Of exp(score - top), or 0 before any key.
  float* mixed;
};

/// The basis of a plan::QueryBias, with a row for each coefficient and a column for each offset of a key.
struct BiasBasis {
  static constexpr int padding = 32;  // So many zeros lie on each side of a row.

  const float* at_query = nullptr;  // The first row's entry for offset 0, which is its last.
  int rank = 0;
  int extent = 0;
};

/// Queries of one sequence that share a head of the cache, in order of position.
struct QueryTile {
  Query queries[max_queries];
  int count;
  CacheView keys;
  CacheView values;
  const int* pages;
  size_t page_stride;
  float scale;
  float score_cap;  // 0 for none.
  int bias_reach = 0;
  BiasBasis basis = {};
};

struct AttentionKernels {
  CacheKernels (*keys)(plan::CacheType type);
  CacheKernels (*values)(plan::CacheType type);
  size_t (*scratch_bytes)(int key_size, int value_size);

  /// Merges segments [first, end) into each query's partial.
  void (*attend)(const QueryTile& tile, int first, int end, Partial* partials, std::byte* scratch);
  void (*merge)(Partial& into, const Partial& next, int size);
};

// An encoder's attention.

/// The same columns of consecutive rows.
struct Columns {
  float* data;
  size_t row_stride;
};

/// The most queries that a kernel puts side by side.
constexpr int max_text_lanes = 32;

/// One head of a FullAttention, for consecutive queries of one text, and the keys that any of them sees.
struct TextHead {
  int size;
  float scale;
  int query_count;
  int key_count;
  int first_query;  // Its place among the keys.
  int radius;

  /// Null, or at [query - key] what is added to their score, which is -infinity beyond the radius. It is read
  /// for up to `max_text_lanes` queries after the last.
  const float* bias;

  Columns queries;
  Columns keys;
  Columns values;
  Columns out;
};

struct FullAttentionKernels {
  size_t (*scratch_bytes)(int size, int key_count);
  void (*attend)(const TextHead& head, std::byte* scratch);
};

// Sparse attention.

/// One token's queries of a SelectKeys, and the keys of its sequence.
struct IndexQuery {
  const float* values;
  const float* weights;
  int heads;
  CacheView keys;
  const int* pages;
  size_t page_stride;
  int keys_in_page;  // One for each block.
};

/// Where a position's key and value lie in a cache.
struct CacheSlot {
  size_t page_offset;
  int slot;
};

using PageOfSlots = CacheSlot[plan::page_size];

struct SparseKernels {
  /// Scores the keys from `first`, which starts a page, to `end`, and may write to the end of that page. A
  /// score is never NaN. `scratch` has room for the query's values and weights.
  void (*score)(const IndexQuery& query, int first, int end, float* scores, float* scratch);

  /// Fill a page with the keys or the values of any positions.
  void (*gather_keys)(const CacheView& keys, const PageOfSlots& from, std::byte* page);
  void (*gather_values)(const CacheView& values, const PageOfSlots& from, std::byte* page);

  /// For a RankBlocks, which has no weights. Raises `tops`, which has each block's heads together, to the
  /// products with the keys [first, end). `scratch` is as for `score`.
  void (*raise_tops)(const IndexQuery& query, int block_size, int first, int end, float* tops,
                     float* scratch);
};

// Compressed attention. All heads share a block's row, so here a panel is of queries, with a lane for each
// head and zeros in those left over.

/// Rows are read, and mixed values written, up to a multiple of this.
constexpr int block_row_unit = 32;

/// The most rows in one call. They stay in the second-level cache between scoring and mixing.
constexpr int block_run = 128;

struct BlockRun {
  const float* rows[block_run];
  int count;
  int size;  // Of a row.
};

/// A band of a PoolBlocks' columns.
constexpr int pool_band = 64;

/// A softmax-weighted sum for each column, as in Partial. It is empty while it is all zeros.
struct Pool {
  float tops[pool_band];
  float totals[pool_band];
  float sums[pool_band];
};

struct CompressedKernels {
  void (*pool)(const float* x, const float* gates, const float* bias, int size, Pool& pool);

  /// The indexer's scores. `weights` has one for each lane of the panels.
  void (*score)(const float* panels, const float* weights, int panel_count, const BlockRun& run,
                float* scores);

  /// Sets the partials of a panel's first `heads`.
  void (*attend)(const float* panel, int heads, const BlockRun& run, Partial* found);
};

// Recurrent layers. A head's state lies in strips of columns, each a row after a row. The last is padded.

constexpr int state_strip = 32;

/// One head of a GatedDelta, over consecutive tokens of a sequence.
struct DeltaHead {
  int tokens;
  int size;
  float epsilon;
  float decay;
  bool decays_by_row;
  float lower_bound;
  Columns queries;
  Columns keys;
  Columns values;
  Columns alpha;
  Columns beta;
  Columns out;
  float* state;
};

/// Some columns of a SelectiveScan, over consecutive tokens of a sequence: one head, or where each row has
/// its own decay, a strip of heads.
struct ScanPart {
  int tokens;
  int size;
  int state_size;
  const float* decay;
  size_t decay_stride;  // Between rows.
  const float* skip;
  Columns x;
  Columns b;
  Columns c;
  Columns steps;
  Columns out;
  float* state;  // After the strips, a head has one more float.
};

/// One head of a LinearAttention, over consecutive tokens of a sequence.
struct LinearHead {
  int tokens;
  int size;
  Columns queries;
  Columns keys;
  Columns values;
  Columns decays;
  Columns probes;  // These two have no data if the op has no such inputs.
  Columns erasers;
  Columns out;
  float* state;
};

/// Some columns of a CausalConv, over consecutive tokens of a sequence.
struct Convolution {
  int tokens;
  int taps;
  int size;
  const float* weights;
  size_t tap_stride;
  Columns earlier;  // The `taps` - 1 rows before the first token's.
  Columns x;
  Columns out;
};

struct RecurrentKernels {
  void (*convolve)(const Convolution& band);
  void (*delta_rule)(const DeltaHead& head);
  void (*scan_head)(const ScanPart& head);
  void (*scan_strip)(const ScanPart& strip);
  void (*linear_attention)(const LinearHead& head);
};

/// Loops that do nothing useful, as fast as the processor can.
struct LimitKernels {
  /// Returns how many products of bytes it summed.
  double (*multiply)(int rounds);
  void (*read)(const std::byte* memory, size_t bytes);
};

struct Kernels {
  const char* name;
  int panel_outputs;
  int banks;
  RowKernels rows;
  NormKernel normalize;
  MatMulKernels (*matmul)(gguf::TensorType type);
  MatMulKernels (*matmul_rounding_halves)(gguf::TensorType type);  // The same but for F16, BF16 and Q8_0.
  void (*finish)(const Epilogue& epilogue);
  AttentionKernels attention;
  FullAttentionKernels full_attention;
  SparseKernels sparse;
  CompressedKernels compressed;
  RecurrentKernels recurrent;
  LimitKernels limits;
};

}  // namespace norma::cpu

// What the host tells the shaders. This file is both C++ and GLSL, whose std430 layout is C++'s for scalars
// and structs of them. An int stands in for a bool or an enum. Include it through ../launch.h or common.glsl.

/// Of every workgroup. No shader uses a subgroup but for cooperative matrices, so any size of those will do.
const int threads = 128;

/// The push constants. All that changes from step to step without changing the launches is in the BatchView.
struct Push {
  Address arguments;
  Address scratch;
  int first_group[3];  // A launch may be cut into several dispatches.
  int rows;
  int from;  // Of the tokens or segments of keys that this launch takes.
  int count;
  int is_last;
};

// Rows

const int map_op = 0;
const int norm_op = 1;
const int rope_op = 2;
const int store_op = 3;
const int stage_op = 4;
const int rearrange_op = 5;
const int first_rare_op = 6;  // From here on they are left out of the usual pipeline, to keep it small.
const int rare_map_op = 6;
const int softmax_op = 7;
const int route_op = 8;
const int sinkhorn_op = 9;

struct RowOp {
  Address arguments;
  int kind;
};

/// Workgroup (row, chain) takes a token through a chain of ops. No chain reads what another writes.
struct Chains {
  BatchView batch;
  Address ops;
  Address starts;  // Of each chain among the ops, and then their end.
};

// The formulas of a map_op, and then those of a rare_map_op.
const int keep_wanted = 0;
const int add = 1;
const int multiply = 2;
const int scale_by = 3;
const int clamp_to = 4;
const int soft_cap = 5;
const int activate = 6;
const int gate = 7;
const int first_rare_formula = 8;
const int xielu = 8;
const int power = 9;
const int signed_root = 10;
const int exponential = 11;
const int logarithm = 12;
const int by_position = 13;
const int by_power_of_position = 14;
const int by_log_of_position = 15;
const int pick = 16;
const int sum_parts = 17;
const int mix_parts = 18;

/// An op that makes each value on its own. Its numbers are the members of plan's op, in their order.
struct Map {
  Place a, b, result;
  int formula;
  int integers[2];
  float reals[4];
};

/// A team of threads takes each run of `size` values.
struct NormArguments {
  Place x, result;
  Address weight, bias;
  int size;
  int team;
  int parameters;
  int centred;
  float epsilon;
  float root_of_epsilon;
};

struct Rotation {
  Address turns;  // Of each pair for each position, in units of 2^-64.
  float gain;
};

struct RopeArguments {
  Place x, result;
  Rotation rotation, when_long;
  Address axes, coordinates;
  int original_context;
  int head_size;
  int first;
  int pairs;
  int adjacent;
  int delay;
};

const int page_positions = 64;
const int piece_values = 8;

/// The keys or the values in a page. A head has the first piece of every position, then the second, and so
/// on. Halves are followed by a unit for each position.
struct CachePart {
  int offset;
  int head_bytes;
  int size;
  int pieces;
  int in_floats;
};

/// A team of threads takes each head.
struct Store {
  Place x;
  Address pages;  // The address of each.
  CachePart part;
  int team;
};

/// A block is the 32 inputs that a lane of the weights' format has. It is staged as so many floats, or as
/// 16-bit integers: their high bytes, their low bytes, their scale, and the sum of each half.
const int block_inputs = 32;
const int float_block_bytes = 128;
const int integer_block_bytes = 80;

/// Puts each of a row's vectors in the scratch memory, for a product.
struct Staging {
  Place x;
  int size;
  int in_floats;
  int offset;
};

struct Piece {
  Place from;
  int to;
};

struct Rearrangement {
  Place result;
  Address pieces;
  int count;
};

const int most_experts = 2048;

// plan::Route::Score.
const int by_softmax = 0;
const int by_sigmoid = 1;
const int by_sparse_mixer = 2;
const int by_sigmoid_of_chosen = 3;
const int by_root_of_softplus = 4;

struct Routing {
  Place logits, given_experts, result;
  Address selection_bias;
  int score;
  int renormalise;
  int groups;
  int used_groups;
  int counts_two;  // Of a group's experts, toward its merit.
  float scale;
  float jitter;
};

// Products

// plan::Activation.
const int no_function = -1;
const int silu = 0;
const int gelu = 1;
const int logistic = 2;
const int relu_squared = 3;
const int gelu_erf = 4;
const int soft_plus = 5;

// gpu::Scaling.
const int unscaled = 0;
const int plain = 1;
const int affine = 2;
const int fine = 3;
const int general = 4;

/// Blocks are dealt out to so many slices in turn. Each is summed from 0, and then the slices in order,
/// whichever shader runs.
const int slices = 16;

const int narrow_outputs = 16;
const int narrow_entries = 8;
const int wide_outputs = 64;  // Of both linears together.
const int wide_entries = 32;

/// weights x * scale * scales[expert] + bias.
struct Linear {
  Address chunks, units, scales, bias;
  float scale;
};

/// function(clamp(first)) * second + addend, where all but `first` may be missing. An entry is a row, or one
/// of a row's choices of expert. Weights that are too large for a buffer have a Product for each part.
struct Product {
  Linear first, second;
  Place addend, result, choices;
  int is_gated;
  int function;
  int is_clamped;
  float low, high;
  int blocks;
  int staged_offset;
  int groups_offset;
  int sorted_offset;
  int entries_in_row;
  int sharers;  // How many entries have each vector.
  int all_outputs, first_output, outputs;
  int all_matrices, first_matrix, matrices;
};

/// Entries that use the same matrix. They are consecutive among the sorted ones.
struct Group {
  int matrix;
  int first;
  int count;
};

// Sequences

const int segment_keys = 256;
const int tile_queries = 8;

/// The scratch memory has each query's running top score and sum of weights. After those comes what each of a
/// launch's segments gives for each query: the same two, and the weighted values.
struct AttentionArguments {
  BatchView batch;
  Place queries, result;
  BatchView all_rows;
  Address pages, sinks, slopes, biases;
  CachePart keys, values;
  int heads;
  int sharing;
  int window;  // 0 for none.
  int is_chunked;
  int most_ahead;  // Of the keys that come after a query.
  int sees_only_span;
  int reach;
  float scale;
  float cap;  // 0 for none.
};

struct Convolution {
  BatchView batch;
  Place history, x, result;
  Address weights;
  int taps;
};

const int delta_rule = 0;
const int selective_scan = 1;
const int linear_attention = 2;

/// So many threads share a column of a state.
const int column_threads = 8;

/// A sequence's state has `state_rows` rows, each as wide as the result.
struct Recurrence {
  BatchView batch;
  Place states, result;
  Place queries, keys, values, decays, rates, probes, erasers;
  Address head_decays, skip;
  int head_size;
  int state_rows;
  int key_heads;
  int decays_by_row;
  float epsilon;
  float lower_bound;
};

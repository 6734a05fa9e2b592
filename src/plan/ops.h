#pragma once

// Every value of a plan is one row of floats per token. An op's comment lists its inputs in order.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "norma/norm_kinds.h"
#include "plan/kernel_terms.h"
#include "plan/matrix.h"

namespace norma::plan {

using Floats = std::vector<float>;

/// (): the rows that the caller gives one of the plan's inputs.
struct Input {
  size_t port;
};

/// (): the table's row for each token, for its position, or for the text of a pair that it is in: 0 or 1.
/// A decoder that has an encoder reads `start` in place of the prompt's tokens.
struct Embed {
  enum class Index { Token, Position, Text, Reply };
  Matrix table;
  Index index = Index::Token;
  int start = 0;
};

/// (): a row of the table for each head, end to end, chosen by a hash of the sequence's last tokens. With
/// t[0] the token and t[i] the one i before it, the hash is the xor of t[i] * multipliers[i] over the head's
/// n-gram. The `boundary` token stands for all before it, and for those before the first. The table may be
/// larger than memory, so its rows are read from the file as they are needed.
struct EmbedNgrams {
  static constexpr int max_length = 64;

  struct Head {
    int length;
    int first_row;
    int rows;  // The hash is taken modulo this.
  };
  Matrix table;
  std::vector<Head> heads;
  std::vector<uint64_t> multipliers;  // As many as the longest n-gram has tokens.
  int boundary;

  /// Empty, or for each token the number that is hashed in its place. Then the boundary is hashed for those
  /// before the first, but hides none where it occurs.
  std::vector<int> spellings = {};

  int spelling_of(int token) const { return spellings.empty() ? token : spellings[token]; }
};

/// (): the same row for every token.
struct Constant {
  Floats values;
};

/// (x): weight x * scale + bias.
struct MatMul {
  Matrix weight;
  float scale = 1;
  Floats bias;  // Empty for none.
};

/// (x): each run of `size` values on its own. Parameters hold one run, which repeats, or the whole row.
struct Normalize {
  Norm norm;
  int size;
};

/// Pair i turns by position * frequencies[i]; its cosine and sine are multiplied by `gain`.
struct Rotation {
  std::vector<double> frequencies;
  float gain = 1;

  bool operator==(const Rotation&) const = default;
};

/// LongRoPE. In a sequence that is longer than the original context, every position has this rotation.
struct LongRotation {
  int original_context;
  Rotation rotation;

  bool operator==(const LongRotation&) const = default;
};

/// (x): in each head, rotates the n = `frequencies.size()` pairs that start at `first`.
struct Rope {
  using Layout = RopeLayout;
  Layout layout;
  Rotation rotation;
  int head_size;
  int first = 0;
  std::optional<LongRotation> when_long = {};
  int delay = 0;  // A token turns as if it stood so many positions earlier.

  /// Empty, or for each pair the axis of its token's Coordinates by which it turns, as in M-RoPE.
  std::vector<int> axes = {};

  const Rotation& rotation_for(int length) const {
    return when_long && length > when_long->original_context ? when_long->rotation : rotation;
  }

  bool turns_like(const Rope& other) const {
    return rotation == other.rotation && when_long == other.when_long && delay == other.delay &&
           axes == other.axes;
  }
};

/// (keys, values): appends both to a paged cache of its own. Its value has no columns; Attention takes it.
/// With a `value_size` of 0 it keeps only the keys, which SelectKeys takes.
struct StoreKv {
  int heads;
  int key_size;
  int value_size;
};

/// A key is visible up to the query's position, or to the end of Span::prompt or to the last of its
/// Coordinates if that is later.
struct Causal {
  bool is_strict = false;  // Then never past the query's position.
};

/// A key is visible while query position - key position < size.
struct Window {
  int size;
  bool is_chunked = false;  // Then the positions are cut into chunks of that size, and a query sees its own.

  constexpr int first_key(int position) const {
    return position < size ? 0 : position - (is_chunked ? position % size : size - 1);
  }
};

/// The visible keys are those that Attention's third input, a SelectKeys, lists. That is all of them for as
/// long as they fit. Such an Attention has no cap.
struct Selected {
  bool by_blocks = false;  // Otherwise the cache has one head, and later lists have no column left over.
};

/// The visible keys are those up to the query's in the blocks of `size` positions that Attention's third
/// input, a RankBlocks, lists for each head of the cache. Such an Attention has no cap, sinks or bias.
struct RankedBlocks {
  int size;
};

// The two masks of a decoder that has an encoder. It starts at the last position of Span::prompt.

/// The visible keys are the prompt's, which the encoder made.
struct OfPrompt {};

/// The visible keys are those from the decoder's start to the query. An earlier query sees only its own.
struct OfReply {};

using Mask = std::variant<Causal, Window, Selected, RankedBlocks, OfPrompt, OfReply>;

/// What each head adds to a score for the key's offset, which is its position less the query's.
struct DistanceBias {
  Floats slopes;  // ALiBi. Empty, or for each head how far a score falls with each position of distance.
  int reach = 0;
  Floats table = {};  // Empty, or each head's bias at offsets -reach to reach. Further keys take the ends.

  bool empty() const { return slopes.empty() && table.empty(); }

  float slope_of(size_t head) const { return slopes.empty() ? 0 : slopes[head]; }

  /// Null, or the head's entry for offset 0.
  const float* table_of(size_t head) const {
    return table.empty() ? nullptr : &table[head * (2 * reach + 1) + reach];
  }

  float at(size_t head, int offset) const {
    const int distance = offset < 0 ? -offset : offset;
    const int nearest = distance <= reach ? offset : offset < 0 ? -reach : reach;
    return (table.empty() ? 0 : table_of(head)[nearest]) - slope_of(head) * static_cast<float>(distance);
  }
};

/// A bias by distance that each query makes for itself. The Attention that has one takes two more inputs: for
/// each head `rank` coefficients, and for each head a sink. A score gains the product of the coefficients and
/// the row of `basis` for its key's distance, or nothing if there is no such row.
struct QueryBias {
  int rank;
  Floats basis;  // A row for each distance from 0.

  int extent() const { return static_cast<int>(basis.size()) / rank; }
};

/// (queries, StoreKv): softmax(cap(q k * scale) + bias) v. Consecutive query heads share a head of the cache.
struct Attention {
  int heads;
  float scale;
  Mask mask = Causal{};
  std::optional<float> score_cap;
  Floats sinks;  // Empty, or for each head one more softmax entry that has no value.
  DistanceBias bias = {};
  std::optional<QueryBias> query_bias = {};
};

/// (queries, keys, values): an encoder's softmax(q k * scale + bias) v, in which a token sees those of its
/// span on both sides. Nothing is cached, so a span must be a whole text.
struct FullAttention {
  int heads;
  float scale;
  int sharing = 1;                 // So many consecutive query heads share a head of the keys and values.
  std::optional<int> radius = {};  // The greatest distance at which a key is visible.
  DistanceBias bias = {};
  bool is_in_windows = false;  // Then a token sees only from the first to the last of its Coordinates.
};

/// (queries, head weights, StoreKv of one head): the positions of the best keys so far, one to a column. They
/// ascend, and `none` fills the columns left over. A key scores the sum over heads of weight * max(q k, 0),
/// and of equal scores the earlier wins.
struct SelectKeys {
  static constexpr float none = -1;

  /// Positions are chosen in blocks of so many, which divides a page. The key of a block's last position
  /// stands for all of it. The last `block - 1` columns are for an unfinished block, which is always chosen.
  int block = 1;
};

/// (x, gates): at the last position of each block of `size`, each column's mean over that block, weighted by
/// the softmax of gates + bias. It is 0 at the other positions.
struct PoolBlocks {
  int size;
  Floats bias;  // A row for each position of a block.

  /// Then the inputs and the bias are twice as wide as the result. A block pools their second halves together
  /// with the first halves of the block before it.
  bool overlaps = false;
};

/// (x): keeps the row of the last position of each block of `size`, in floats, in a paged cache of its own.
/// Its value has no columns. Blocks are numbered from 0, and a token sees those that end at or before it.
struct StoreBlocks {
  int size;
  int width;
};

/// (queries, head weights, StoreBlocks; then perhaps a SelectBlocks to choose from): the numbers of the best
/// blocks, scored and listed as in SelectKeys.
struct SelectBlocks {
  int group = 1;              // So many consecutive blocks are chosen together, by their best score.
  bool keeps_newest = false;  // Then the last group is always among them, though it may not be whole.
};

/// (queries, StoreKv of one head, StoreBlocks; then perhaps a SelectBlocks): one softmax over the keys in a
/// window and the rows of the blocks, or of the selected ones. Such a row is both a key and a value.
struct CompressedAttention {
  int heads;
  float scale;
  Window window;
  Floats sinks;  // As in Attention, for each head.
};

/// (queries, StoreKv of one head): for each head in turn, the numbers of the best blocks of `size` positions
/// so far. They ascend, and SelectKeys::none fills the columns left over. The last `local` blocks come before
/// all others, which score their highest q k that is a number. Of equal scores the earlier wins.
struct RankBlocks {
  int heads;
  int size;
  int local;
};

/// (x): x * (1 + growth * ln(1 + floor((position + offset) / period))).
struct ScaleByPosition {
  float growth;
  int period;
  int offset = 0;
};

/// (x): x * (1 + (position + 1) / period) ^ power.
struct ScaleByPowerOfPosition {
  float power;
  int period;
};

/// (x): x * (1 + growth * ln(max(1, (position + 1) / period))).
struct ScaleByLogOfPosition {
  float growth;
  int period;
};

/// (x): each column's weighted sum over the sequence's last `taps` tokens, with zeros before the first.
struct CausalConv {
  int taps;
  Floats weights;  // A row for each tap. The last is the current token's.
};

/// (queries, keys and values end to end; alpha; beta): the gated delta rule. Value head h reads query and key
/// head h % key_heads, each divided by sqrt(its squared length + epsilon), and has a square state S that is 0
/// when a sequence starts:
///   S <- S * exp(decay[h] * softplus(alpha[h]))
///   S <- S + k (sigmoid(beta[h]) * (v - S^T k))^T
/// The head's result is S^T q / sqrt(head_size).
struct GatedDelta {
  int key_heads;
  int value_heads;
  int head_size;
  float epsilon;
  Floats decay;  // At most 0.

  /// Kimi Delta Attention: alpha has a value for each row of S, so that each decays at its own pace.
  bool decays_by_row = false;

  /// If it is below 0, S is instead multiplied by exp(lower_bound * sigmoid(-decay[h] * alpha)).
  float lower_bound = 0;
};

/// (x, B and C end to end; steps): Mamba's state space scan. Consecutive heads share one of the `groups` of B
/// and C. A head's state S has a row for each value of B and a column for each of its x, and is 0 when a
/// sequence starts. With dt = softplus(steps[h]):
///   S <- S * exp(decay[h] * dt) + B (dt * x)^T
/// The head's result is S^T C + skip[h] * x.
struct SelectiveScan {
  static constexpr int max_state_size = 1024;

  int heads;
  int head_size;
  int state_size;
  int groups;

  /// At most 0. In the first Mamba, which has one group and heads of one value, each row of S has its own:
  /// the first row's for all heads, then the second's.
  Floats decay;
  Floats skip;

  bool decays_by_row() const { return std::ssize(decay) > heads; }
};

/// (queries, keys, values, decays; then probes and erasers, or neither): RWKV's linear attention. Each head
/// has a square state S that is 0 when a sequence starts, and a decay of at most 0 for each of its rows:
///   S <- diag(exp(decays)) S + k v^T + eraser (S^T probe)^T
/// The head's result is S^T q.
struct LinearAttention {
  int heads;
  int head_size;
};

/// (x)
struct Activate {
  Activation function;
};

/// (gate, up): function(gate) * up.
struct Glu {
  Activation function;
};

/// (x): x ^ exponent. It is meant for a few values, such as a length for each head.
struct Power {
  float exponent;
};

/// (x, places): the value of x at each of the places, which are whole numbers within it.
struct Pick {};

/// (a, b)
struct Add {};

/// (a, b). If b is shorter, each of its values multiplies an equal run of a's.
struct Multiply {};

/// (x)
struct Scale {
  float factor;
};

/// (x)
struct Clamp {
  float low;
  float high;
};

/// (x): cap * tanh(x / cap).
struct SoftCap {
  float cap;
};

/// (x): the sum of each of as many equal runs as the result has values.
struct SumParts {};

/// (x, weights): x and the result are cut into parts of `size` values. Each part of the result is a weighted
/// sum of all the parts of x, and the weights have a row for each.
struct MixParts {
  int size;
};

/// (a square of logits): the Sinkhorn-Knopp iteration, which brings the sum of each row and column near 1.
/// A round divides the rows, then the columns, by their sums plus epsilon. In the first round, the rows
/// instead become their softmax plus epsilon, or else start as exponentials whose highest is 1.
struct Sinkhorn {
  static constexpr int max_side = 64;

  int side;
  int rounds;
  float epsilon;
  bool starts_with_softmax = true;
};

/// (x)
struct Softmax {};

/// (x): e^x.
struct Exp {};

/// (x): ln x.
struct Log {};

/// (x): sign(x) * sqrt(max(|x|, floor)).
struct SignedRoot {
  float floor;
};

/// (any number of values): pieces of their rows, end to end.
struct Rearrange {
  struct Piece {
    int input;
    int first;
    int size;
  };
  std::vector<Piece> pieces;
};

/// (router logits; then the experts, if they are given): the choices, which are the indices of the `used`
/// best experts and then their weights. Of equal scores the lower index wins.
struct Route {
  static constexpr int max_experts = 2048;

  /// With SparseMixer, a choice's weight is its softmax among the experts that are left and near it: those
  /// whose logit x has top - x <= 2 * jitter * max(|x|, top).
  /// With SigmoidOfChosen, the logits themselves choose.
  /// RootOfSoftplus is sqrt(ln(1 + e^x)).
  enum class Score { Softmax, Sigmoid, SparseMixer, SigmoidOfChosen, RootOfSoftplus };
  enum class GroupMerit { BestTwo, Best };  // The sum of its experts' two best scores, or the best alone.
  int used;
  Score score = Score::Softmax;
  bool renormalise = false;
  float scale = 1;
  Floats selection_bias;  // Empty, or added to the scores for choosing but not for weighting.
  int groups = 1;         // Experts come from the `used_groups` groups of the highest merit.
  int used_groups = 1;
  GroupMerit group_merit = GroupMerit::BestTwo;
  float jitter = 0;
  bool experts_are_given = false;  // Then the logits only weigh them.

  /// What the weights are divided by, given their sum.
  float divisor(float sum) const {
    if (!renormalise) return 1;
    if (score == Score::RootOfSoftplus) return sum + 1e-20f;
    return sum < 0x1p-14f ? 0x1p-14f : sum;
  }
};

/// (x, choices): for each chosen expert e, weight[e] x * scales[e] + bias[e], end to end. x is one vector
/// for all of them, or one for each. On the host, an e that is the number of experts gives zeros.
struct ExpertMatMul {
  Matrix weight;
  Floats scales;  // Empty for none.
  Floats bias;    // Empty for none.
};

/// (experts' results, choices): their weighted sum.
struct MixExperts {};

/// (x): the rows of the tokens whose outputs are wanted. Only drop_unwanted_rows() makes it.
struct KeepWanted {};

using Op =
    std::variant<Input, Embed, EmbedNgrams, Constant, MatMul, Normalize, Rope, StoreKv, Attention, Activate,
                 Glu, Add, Multiply, Scale, Clamp, SoftCap, SignedRoot, Rearrange, Route, ExpertMatMul,
                 MixExperts, KeepWanted, SelectKeys, PoolBlocks, StoreBlocks, SelectBlocks,
                 CompressedAttention, ScaleByPosition, CausalConv, GatedDelta, FullAttention,
                 ScaleByPowerOfPosition, Xielu, SelectiveScan, LinearAttention, SumParts, MixParts, Sinkhorn,
                 Softmax, Exp, Log, Power, Pick, ScaleByLogOfPosition, RankBlocks>;

}  // namespace norma::plan

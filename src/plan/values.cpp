#include "plan/values.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "plan/backend.h"
#include "plan/norm_parts.h"

namespace norma::plan {
namespace {

int part_width(Value x, int parts, std::string_view what) {
  if (parts <= 0 || x.width % parts != 0)
    fail("a row of {} values does not divide by {} {}", x.width, parts, what);
  return x.width / parts;
}

void expect_width(Value x, int64_t width) {
  if (x.width != width) fail("the model's sizes disagree: {} values where {} are needed", x.width, width);
}

void expect_positive(float value, std::string_view what) {
  if (!std::isfinite(value) || value <= 0) fail("the model's {} is {}, but must be positive", what, value);
}

/// A selection has a column for each, and no tensor of the file bounds their number.
int selection_width(int64_t chosen) {
  constexpr int limit = 1 << 18;
  if (chosen > limit) fail("the model's indexer chooses {} keys or blocks; the limit is {}", chosen, limit);
  return static_cast<int>(chosen);
}

Value pairwise(Op op, Value a, Value b) {
  expect_width(b, a.width);
  return apply(std::move(op), {a, b}, a.width);
}

}  // namespace

Value embed(Builder builder, const Embed& op) { return builder.source(op, op.table.inputs); }

Value embed_ngrams(Builder builder, EmbedNgrams op) {
  if (op.multipliers.size() < 2 || op.multipliers.size() > EmbedNgrams::max_length)
    fail("the model's n-grams have {} tokens, but need 2 to {}", op.multipliers.size(),
         EmbedNgrams::max_length);
  if (op.boundary < 0 || op.boundary >= builder.vocabulary_size())
    fail("the model's n-grams end at token {}, which is not in its vocabulary", op.boundary);
  if (!op.spellings.empty() &&
      (std::ssize(op.spellings) < builder.vocabulary_size() || std::ranges::min(op.spellings) < 0))
    fail("the model's n-grams need a number of 0 or more for each of its {} tokens",
         builder.vocabulary_size());
  for (const EmbedNgrams::Head& head : op.heads) {
    if (head.first_row < 0 || head.rows < 1 || head.rows > op.table.outputs - head.first_row) {
      fail("the model's n-gram table has {} rows, but a head needs {} from row {}", op.table.outputs,
           head.rows, head.first_row);
    }
  }
  const int64_t width = op.table.inputs * std::ssize(op.heads);
  if (width > 1 << 24) fail("the model's n-grams cannot have {} values", width);
  return builder.source(std::move(op), static_cast<int>(width));
}

Value constant(Builder builder, Floats values) {
  const int width = static_cast<int>(values.size());
  return builder.source(Constant{std::move(values)}, width);
}

Value matmul(MatMul op, Value x) {
  expect_width(x, op.weight.inputs);
  const int width = op.weight.outputs;
  return apply(std::move(op), {x}, width);
}

Value normalize(Norm norm, Value x, int size) {
  part_width(x, size, "values in a norm");
  if (const auto parts = parts_of(norm)) {
    if (!std::isfinite(parts->epsilon) || parts->epsilon < 0) {
      fail("the model's norm epsilon is {}, but must be 0 or more", parts->epsilon);
    }
    if (parts->weight != nullptr && parts->parameters != size) expect_width(x, parts->parameters);
  }
  return apply(Normalize{std::move(norm), size}, {x}, x.width);
}

Value rope(Rope op, Value x) {
  part_width(x, op.head_size, "values in a head");
  const auto rotated = 2 * std::ssize(op.rotation.frequencies);
  if (op.first < 0 || op.first + rotated > op.head_size) {
    fail("RoPE rotates {} values, but a head has {}", rotated, op.head_size);
  }
  for (const Rotation* rotation : {&op.rotation_for(0), &op.rotation_for(std::numeric_limits<int>::max())}) {
    expect_positive(rotation->gain, "RoPE attention factor");
    if (!std::ranges::all_of(rotation->frequencies,
                             [](double frequency) { return std::isfinite(frequency); }))
      fail("the model's RoPE base and factors give an angle that is not finite");
  }
  return apply(std::move(op), {x}, x.width);
}

Value store_kv(Value keys, Value values, int heads) {
  return apply(StoreKv{heads, part_width(keys, heads, "KV heads"), part_width(values, heads, "KV heads")},
               {keys, values}, 0);
}

Value attend(Attention op, Value queries, Value cache) {
  const auto stored = std::get<StoreKv>(op_of(cache));
  if (op.heads % stored.heads != 0) fail("{} heads cannot share {} KV heads evenly", op.heads, stored.heads);
  expect_width(queries, int64_t{op.heads} * stored.key_size);
  expect_positive(op.scale, "attention scale");
  if (op.score_cap) expect_positive(*op.score_cap, "attention score cap");
  if (const auto* window = std::get_if<Window>(&op.mask)) expect_positive(window->size, "sliding window");
  const int width = op.heads * stored.value_size;
  return apply(std::move(op), {queries, cache}, width);
}

Value attend(FullAttention op, Value queries, Value keys, Value values) {
  part_width(keys, op.heads / op.sharing, "KV heads");
  expect_width(queries, int64_t{op.sharing} * keys.width);
  expect_width(values, keys.width);
  expect_positive(op.scale, "attention scale");
  return apply(std::move(op), {queries, keys, values}, queries.width);
}

Value select_keys(Value queries, Value head_weights, Value key, int count, int block) {
  if (page_size % block != 0 || count % block != 0)
    fail("the model chooses {} keys in blocks of {}, which must divide that and {}", count, block, page_size);
  expect_width(queries, int64_t{head_weights.width} * key.width);
  const Value cache = apply(StoreKv{1, key.width, 0}, {key, key}, 0);
  return apply(SelectKeys{block}, {queries, head_weights, cache}, selection_width(count) + block - 1);
}

Value pool_blocks(PoolBlocks op, Value x, Value gates) {
  expect_width(x, std::ssize(op.bias) / op.size);
  expect_width(gates, x.width);
  const int width = part_width(x, op.overlaps ? 2 : 1, "blocks");
  return apply(std::move(op), {x, gates}, width);
}

Value store_blocks(Value x, int size) { return apply(StoreBlocks{size, x.width}, {x}, 0); }

Value select_blocks(SelectBlocks op, Value queries, Value head_weights, Value blocks, int count,
                    std::optional<Value> among) {
  expect_width(queries, int64_t{head_weights.width} * std::get<StoreBlocks>(op_of(blocks)).width);
  std::vector inputs{queries, head_weights, blocks};
  if (among) inputs.push_back(*among);
  return apply(op, inputs, selection_width(int64_t{count} * op.group));
}

Value widened_to(Value blocks, std::optional<Value> selection, Value attention) {
  const auto& local = std::get<Attention>(op_of(attention));
  expect_width(attention, int64_t{local.heads} * std::get<StoreBlocks>(op_of(blocks)).width);
  std::vector inputs{input_of(attention, 0), input_of(attention, 1), blocks};
  if (selection) inputs.push_back(*selection);
  return apply(CompressedAttention{local.heads, local.scale, std::get<Window>(local.mask), local.sinks},
               inputs, attention.width);
}

Value narrowed_to(Value selection, Value attention) {
  const auto& whole = std::get<Attention>(op_of(attention));
  const auto* chooser = std::get_if<SelectKeys>(&op_of(selection));
  return apply(Attention{whole.heads, whole.scale, Selected{chooser == nullptr || chooser->block > 1},
                         std::nullopt, whole.sinks},
               {input_of(attention, 0), input_of(attention, 1), selection}, attention.width);
}

Value rank_blocks(RankBlocks op, Value queries, Value key, int count) {
  expect_width(queries, int64_t{op.heads} * key.width);
  if (op.local > count) fail("the model chooses {} blocks of keys, of which {} are local", count, op.local);
  const int width = selection_width(int64_t{op.heads} * count);
  return apply(op, {queries, apply(StoreKv{1, key.width, 0}, {key, key}, 0)}, width);
}

Value narrowed_to_ranked(Value selection, Value attention) {
  const auto& whole = std::get<Attention>(op_of(attention));
  const auto& blocks = std::get<RankBlocks>(op_of(selection));
  const Value cache = input_of(attention, 1);
  if (const int heads = std::get<StoreKv>(op_of(cache)).heads; heads != blocks.heads)
    fail("the model's indexer has {} heads, but needs one for each of {} KV heads", blocks.heads, heads);
  return apply(Attention{whole.heads, whole.scale, RankedBlocks{blocks.size}},
               {input_of(attention, 0), cache, selection}, attention.width);
}

Value with_query_bias(Value attention, QueryBias bias, Value coefficients, Value sinks) {
  Attention op = std::get<Attention>(op_of(attention));
  expect_width(coefficients, int64_t{op.heads} * bias.rank);
  expect_width(sinks, op.heads);
  op.query_bias = std::move(bias);
  return apply(std::move(op), {input_of(attention, 0), input_of(attention, 1), coefficients, sinks},
               attention.width);
}

Value scale_by_position(ScaleByPosition op, Value x) {
  if (!std::isfinite(op.growth)) fail("the model's attention temperature is {}", op.growth);
  return apply(op, {x}, x.width);
}

Value scale_by_power_of_position(ScaleByPowerOfPosition op, Value x) {
  if (!std::isfinite(op.power)) fail("the model's attention temperature is {}", op.power);
  return apply(op, {x}, x.width);
}

Value scale_by_log_of_position(ScaleByLogOfPosition op, Value x) {
  if (!std::isfinite(op.growth)) fail("the model's attention temperature is {}", op.growth);
  return apply(op, {x}, x.width);
}

Value causal_conv(CausalConv op, Value x) {
  if (op.taps < 2) fail("the model's convolution has {} taps, but needs at least 2", op.taps);
  expect_width(x, std::ssize(op.weights) / op.taps);
  return apply(std::move(op), {x}, x.width);
}

Value gated_delta(GatedDelta op, Value qkv, Value alpha, Value beta) {
  if (op.value_heads % op.key_heads != 0) {
    fail("{} value heads cannot share {} key heads evenly", op.value_heads, op.key_heads);
  }
  if (op.head_size > max_recurrent_head) {
    fail("the model's delta net has heads of {}; the limit is {}", op.head_size, max_recurrent_head);
  }
  if (op.lower_bound == 0 && std::ranges::max(op.decay) > 0)
    fail("the model's delta net has a decay rate above 0");
  expect_width(qkv, (int64_t{2} * op.key_heads + op.value_heads) * op.head_size);
  expect_width(alpha, op.value_heads * (op.decays_by_row ? op.head_size : 1));
  expect_width(beta, op.value_heads);
  const int width = op.value_heads * op.head_size;
  return apply(std::move(op), {qkv, alpha, beta}, width);
}

Value selective_scan(SelectiveScan op, Value xbc, Value steps) {
  if (op.heads % op.groups != 0) fail("{} heads cannot share {} groups evenly", op.heads, op.groups);
  if (std::ranges::max(op.decay) > 0) fail("the model's state space layer has a decay rate above 0");
  expect_width(xbc, int64_t{op.heads} * op.head_size + int64_t{2} * op.groups * op.state_size);
  expect_width(steps, op.heads);
  const int width = op.heads * op.head_size;
  if (op.state_size > SelectiveScan::max_state_size) {
    fail("the model's state size is {}; the limit is {}", op.state_size, SelectiveScan::max_state_size);
  }
  return apply(std::move(op), {xbc, steps}, width);
}

Value linear_attention(int head_size, const std::vector<Value>& inputs) {
  if (head_size > max_recurrent_head)
    fail("the model has heads of {}; the limit is {}", head_size, max_recurrent_head);
  const Value queries = inputs.front();
  for (const Value input : inputs) expect_width(input, queries.width);
  return apply(LinearAttention{part_width(queries, head_size, "values in a head"), head_size}, inputs,
               queries.width);
}

Value activate(Activation function, Value x) { return apply(Activate{function}, {x}, x.width); }
Value glu(Activation function, Value gate, Value up) { return pairwise(Glu{function}, gate, up); }
Value operator+(Value a, Value b) { return pairwise(Add{}, a, b); }
Value operator*(Value a, Value b) { return pairwise(Multiply{}, a, b); }

Value operator*(Value x, float factor) {
  if (!std::isfinite(factor)) fail("one of the model's scales is {}", factor);
  return factor == 1 ? x : apply(Scale{factor}, {x}, x.width);
}

Value xielu(Xielu op, Value x) {
  if (!std::isfinite(op.positive + op.negative + op.beta + op.epsilon))
    fail("a parameter of the model's xIELU is not finite");
  return apply(op, {x}, x.width);
}

Value power(Value x, float exponent) { return apply(Power{exponent}, {x}, x.width); }
Value pick(Value x, Value places) { return apply(Pick{}, {x, places}, places.width); }

Value scale_parts(Value x, Value factors) {
  part_width(x, factors.width, "factors");
  return apply(Multiply{}, {x, factors}, x.width);
}

Value clamp(Value x, float low, float high) { return apply(Clamp{low, high}, {x}, x.width); }

Value soft_cap(Value x, float cap) {
  expect_positive(cap, "soft cap");
  return apply(SoftCap{cap}, {x}, x.width);
}

Value signed_root(Value x, float floor) { return apply(SignedRoot{floor}, {x}, x.width); }

Value sum_parts(Value x, int parts) {
  part_width(x, parts, "parts");
  return apply(SumParts{}, {x}, parts);
}

Value mix_parts(Value x, Value weights, int parts) {
  const int size = part_width(x, parts, "parts");
  return apply(MixParts{size}, {x, weights}, size * part_width(weights, parts, "parts"));
}

Value sinkhorn(Sinkhorn op, Value logits) {
  expect_width(logits, int64_t{op.side} * op.side);
  if (op.side > Sinkhorn::max_side)
    fail("the model mixes {} streams; the limit is {}", op.side, Sinkhorn::max_side);
  if (!std::isfinite(op.epsilon) || op.epsilon < 0)
    fail("the model's Sinkhorn epsilon is {}, but must be 0 or more", op.epsilon);
  return apply(op, {logits}, logits.width);
}

Value softmax(Value x) { return apply(Softmax{}, {x}, x.width); }
Value exponential(Value x) { return apply(Exp{}, {x}, x.width); }
Value logarithm(Value x) { return apply(Log{}, {x}, x.width); }

Value slice(Value x, int first, int size, int heads) {
  const int head_size = part_width(x, heads, "heads");
  if (first < 0 || size <= 0 || first + size > head_size) {
    fail("the model's sizes disagree: values {} to {} of {} are needed", first, first + size, head_size);
  }
  Rearrange op;
  for (int head = 0; head < heads; ++head) op.pieces.push_back({0, head * head_size + first, size});
  return apply(std::move(op), {x}, heads * size);
}

Value concat(const std::vector<Value>& values, int heads) {
  Rearrange op;
  int width = 0;
  for (int head = 0; head < heads; ++head) {
    for (int input = 0; input < std::ssize(values); ++input) {
      const int size = part_width(values[input], heads, "heads");
      op.pieces.push_back({input, head * size, size});
      width += size;
    }
  }
  return apply(std::move(op), values, width);
}

Value repeat(Value x, int times, int heads) {
  const int size = part_width(x, heads, "heads");
  Rearrange op;
  for (int head = 0; head < heads; ++head) op.pieces.insert(op.pieces.end(), times, {0, head * size, size});
  return apply(std::move(op), {x}, times * x.width);
}

Value route(Route op, Value logits, std::optional<Value> given_experts) {
  if (logits.width > Route::max_experts)
    fail("the model has {} experts; the limit is {}", logits.width, Route::max_experts);
  const int group_size = part_width(logits, op.groups, "expert groups");
  if (op.used_groups < 1 || op.used_groups > op.groups) {
    fail("the model uses {} of {} expert groups", op.used_groups, op.groups);
  }
  if (op.used < 1 || op.used > group_size * op.used_groups) {
    fail("the model uses {} of {} experts", op.used, group_size * op.used_groups);
  }
  if (!(op.jitter >= 0)) fail("the router's jitter is {}, but may not be negative", op.jitter);
  const int width = 2 * op.used;
  if (!given_experts) return apply(std::move(op), {logits}, width);
  expect_width(*given_experts, op.used);
  op.experts_are_given = true;
  return apply(std::move(op), {logits, *given_experts}, width);
}

Value expert_matmul(ExpertMatMul op, Value x, Value choices) {
  const int used = choices.width / 2;
  if (x.width != op.weight.inputs) expect_width(x, int64_t{used} * op.weight.inputs);
  const int width = used * op.weight.outputs;
  return apply(std::move(op), {x, choices}, width);
}

Value mix_experts(Value results, Value choices) {
  return apply(MixExperts{}, {results, choices}, part_width(results, choices.width / 2, "experts"));
}

Value head_matmul(Builder builder, const Matrix& weight, Value x) {
  Floats every_head(2 * static_cast<size_t>(weight.count), 1);
  std::iota(every_head.begin(), every_head.begin() + weight.count, 0.0f);
  return expert_matmul({weight}, x, constant(builder, std::move(every_head)));
}

}  // namespace norma::plan

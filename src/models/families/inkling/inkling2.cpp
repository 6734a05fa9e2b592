// Inkling 2. It has no RoPE: each query makes its own bias by distance. Short convolutions follow the keys,
// the values and both branches, and a branch reads the earlier blocks of layers through attention over depth.
// Inkling 2 Loop runs its middle layers several times, each pass steered by messages from the one before.

#include <array>
#include <cmath>

#include "base/error.h"
#include "blocks/arithmetic.h"
#include "blocks/attention.h"
#include "blocks/convolution.h"
#include "blocks/shared_experts.h"
#include "blocks/window.h"
#include "models/architecture.h"
#include "models/checkpoint/inkling2.h"

namespace norma::models {
namespace {

using namespace blocks;

constexpr NormStyle inkling_state_norm{NormStyle::Function::Rms, 1e-6f, Presence::Never};

/// For each of the `count` queries in "<name>.weight", its softmax-weighted sum of the normed states.
std::vector<Value> inkling_mixes(Builder b, std::string_view name, const std::vector<Value>& states,
                                 int count) {
  const int width = states.front().width;
  const plan::Floats queries = b.floats(fmt::format("{}.weight", name), {width, count});
  const Value all = concat(states);
  std::vector<Value> mixes;
  for (auto row = queries.begin(); row != queries.end(); row += width) {
    const Value query = constant(b, plan::Floats(row, row + width));
    std::vector<Value> scores = states;
    for (Value& score : scores) score = sum_parts(score * query);
    mixes.push_back(weighted_sum(all, softmax(concat(scores) * (1 / std::sqrt(static_cast<float>(width))))));
  }
  return mixes;
}

/// The residual starts anew in each block of layers.
struct InklingResidual {
  Value sum;
  std::vector<Value> earlier = {};  // The embedding and each finished block's sum, normed.

  std::vector<Value> states(Builder b, std::string_view norm_site) const {
    std::vector<Value> all = earlier;
    all.push_back(inkling_state_norm(b, norm_site, sum));
    return all;
  }
};

/// Scales down each head that is longer than the key's value.
Value inkling_clipped(Builder layer, Value x, int heads, std::string_view key) {
  const auto limit = layer.get<float>(key);
  if (!(limit > 0)) fail("key '{}' is {}, but must be positive", layer.full_key(key), limit);
  const Value lengths = plus(layer, power(squared_lengths(x, heads), 0.5f), 1e-6f);
  return scale_parts(x, clamp(power(lengths, -1) * limit, 0, 1));
}

Value inkling_convolved(Builder layer, std::string_view name, Value x) {
  const int taps = layer.size("shortconv.l_cache");
  return (x + convolve(layer, name, x, taps)) * (1 / std::sqrt(static_cast<float>(taps + 1)));
}

/// Besides the fixed taps, each head has taps that `source` gives, from the current token's backwards.
Value inkling_dynamically_convolved(Builder layer, std::string_view name, Value x, Value source, int heads) {
  const int taps = layer.size("shortconv.l_cache");
  if (taps > 64) fail("key '{}' is {}; the limit is 64", layer.full_key("shortconv.l_cache"), taps);
  const Value own_taps = linear(layer, fmt::format("{}_proj", name), source, heads * taps);
  Value sum = x + convolve(layer, name, x, taps);
  for (int lag = 0; lag < taps; ++lag) {
    if (lag > 0) x = previous(x);
    sum = sum + scale_parts(x, slice(own_taps, lag, 1, heads));
  }
  return sum * (1 / std::sqrt(static_cast<float>(2 * taps + 1)));
}

/// `inputs` are those of the queries, the keys and the values. `window` is 0 in a global layer.
Value inkling_attention(Builder layer, const std::vector<Value>& inputs, int window, const NormStyle& norm) {
  Heads heads = heads_of(layer);
  if (window > 0) heads.key_size = heads.value_size = layer.size("attention.key_length_swa", heads.key_size);
  heads = heads.checked();
  const Value x = inputs[0];
  const auto query = [&](std::string_view name, int size, std::string_view limit_key) {
    const Value projected = linear(layer, name, x, Heads{heads.count, 1, size, size}.checked().count * size);
    const Value gains =
        constant(layer, layer.floats(fmt::format("{}_clip.weight", name), {size, heads.count}));
    const Value clipped = inkling_clipped(layer, projected * gains, heads.count, limit_key);
    if (window > 0) return clipped;
    return plan::scale_by_log_of_position(
        {layer.get<float>("attention.log_scale_alpha"), layer.size("attention.log_scale_floor")}, clipped);
  };
  const auto cached = [&](std::string_view name, Value input) {
    const Value projected = linear(layer, name, input, heads.kv_count * heads.key_size);
    const std::string taps = fmt::format("{}_conv", name);
    return window > 0 ? inkling_convolved(layer, taps, projected)
                      : inkling_dynamically_convolved(layer, taps, projected, input, heads.kv_count);
  };
  const Qkv qkv{
      layer, heads, query("attn_q", heads.key_size, "attention.qk_clip"),
      inkling_clipped(layer, cached("attn_k", inputs[1]), heads.kv_count, "attention.qk_clip"),
      norm.weightless().per_head(layer, "attn_v_norm", cached("attn_v", inputs[2]), heads.value_size)};

  const int rank = layer.size("attention.relative_length");
  const int extent = window > 0 ? window : layer.size("attention.relative_extent");
  const Value coefficients = query("attn_rel", rank, "attention.relative_clip");
  const Value sinks = linear(layer, "attn_sink_proj", x, heads.count);
  const Value unbiased =
      attend(qkv, {.mask = window > 0 ? plan::Mask{plan::Window{window}} : plan::Causal{}});
  const Value attended = with_query_bias(
      unbiased, {rank, layer.floats("attn_rel_bias.weight", {rank, extent})}, coefficients, sinks);
  return attention_output(layer, gate_heads(layer, attended.named(layer, "attn"), x));
}

Value inkling_experts(Builder layer, Value x) {
  plan::Route route = with_selection_bias(layer, top_experts(layer));
  route.score = plan::Route::Score::Sigmoid;
  const Value choices = choose_experts(layer, x, route);
  const auto [gate, up] = experts_gate_and_up(layer, x, choices, layer.size("expert_feed_forward_length"));
  const Value capped = soft_cap(gate, layer.get<float>("activation.situ_beta")) *
                       soft_cap(up, layer.get<float>("activation.situ_linear_beta"));
  const Value down = experts_down(layer, glu(Activation::Sigmoid, gate, capped), choices, x.width);

  // A Route would not divide by so small a sum.
  const Value scores = chosen_weights(choices);
  const Value weights = scale_parts(scores, power(plus(layer, sum_parts(scores), 1e-20f), -1));
  const Value scaled = scaled_if_set(weights, layer.get("expert_weights_scale", 0.0f));
  return mix_experts(down, plan::concat({chosen_experts(choices), scaled})).named(layer, "ffn_experts");
}

/// Forgets some of x and takes in some of the message, as gates that see both decide.
Value inkling_steered(Builder layer, std::string_view name, Value x, Value message) {
  const NormStyle norm = layer.follows_llama_cpp() ? inkling_state_norm : rms_norm(layer).weightless();
  const auto site = [&](std::string_view part) { return fmt::format("loop_{}_ctrl_{}", name, part); };
  const Value both = plan::concat({norm(layer, site("norm"), x), norm(layer, site("msg_norm"), message)});
  const Value low = linear(layer, site("down"), both, layer.size("loop.gate_rank"));
  const Value forgotten = hyperbolic_tangent(linear(layer, site("forget"), low, x.width)) * x;
  return minus(x, forgotten) + hyperbolic_tangent(linear(layer, site("gain"), low, x.width)) * message;
}

/// `messages` is empty, or has one for each of the queries, the keys, the values and the experts.
void inkling_layer(Builder layer, InklingResidual& residual, const std::vector<Value>& messages = {}) {
  constexpr std::array readers{"q", "k", "v", "ffn"};
  const NormStyle norm = rms_norm(layer);
  const Windows windows{.size = layer.size("attention.sliding_window"), .usual_period = 6};
  const bool is_local = windows.is_local(layer);
  const auto steered = [&](size_t reader, Value x) {
    return messages.empty() ? x : inkling_steered(layer, readers[reader], x, messages[reader]);
  };

  const std::vector<Value> states = residual.states(layer, "attn_res_norm");
  const std::vector<Value> mixes = layer.index() == 0
                                       ? std::vector{residual.sum}
                                       : inkling_mixes(layer, "attn_res_query", states, is_local ? 1 : 3);
  std::vector<Value> inputs;
  for (size_t i = 0; i < 3; ++i) {
    const std::string site = is_local ? "attn_norm" : fmt::format("attn_{}_inp_norm", readers[i]);
    const bool is_the_same = i > 0 && is_local && messages.empty();
    inputs.push_back(is_the_same ? inputs[0] : norm(layer, site, steered(i, mixes[i % mixes.size()])));
  }
  const Value attended = inkling_convolved(
      layer, "attn_post_conv", inkling_attention(layer, inputs, is_local ? windows.size : 0, norm));
  const bool starts_block = layer.index() % layer.size("attn_res.block_size") == 0;
  if (starts_block) residual.earlier = states;
  residual.sum = starts_block ? attended : residual.sum + attended;

  const Value mix = inkling_mixes(layer, "ffn_res_query", residual.states(layer, "ffn_res_norm"), 1)[0];
  const Value routed = inkling_experts(layer, norm(layer, "ffn_norm", steered(3, mix)));
  residual.sum = residual.sum + inkling_convolved(layer, "ffn_post_conv", routed);
}

InklingResidual inkling_embedding(Builder b) { return {rms_norm(b)(b, "token_embd_norm", embed_tokens(b))}; }

Value inkling_logits(Builder b, const InklingResidual& residual) {
  const Value mix = inkling_mixes(b, "output_res_query", residual.states(b, "output_res_norm"), 1)[0];
  const Value padded = head(b, rms_norm(b)(b, "output_norm", mix));
  const int tokens = b.size("vocab_size_unpadded", padded.width);
  b.limit_vocabulary(tokens);
  return cap_logits(b, tokens == padded.width ? padded : slice(padded, 0, tokens), 0);
}

Value describe_inkling2(Builder b) {
  InklingResidual residual = inkling_embedding(b);
  for (const Builder layer : b.layers()) inkling_layer(layer, residual);
  return inkling_logits(b, residual);
}

Value describe_inkling2_loop(Builder b) {
  const std::vector<Builder> layers = b.layers();
  const int start = b.size("loop.start");
  const int end = b.size("loop.end");
  const int passes = b.size("loop.count");
  const int block = b.size("attn_res.block_size");
  if (start >= end || end > std::ssize(layers) || start % block != 0 || end % block != 0)
    fail("layers {} to {} of {} cannot loop in blocks of {}", start, end - 1, layers.size(), block);
  if (passes > 1024 / (end - start)) fail("{} passes over {} layers are too many", passes, end - start);
  b.ignore_key("loop.varying");  // It tells whether training varied the number of passes.
  const std::span core = std::span(layers).subspan(start, end - start);

  InklingResidual residual = inkling_embedding(b);
  for (const Builder layer : std::span(layers).first(start)) inkling_layer(layer, residual);
  const InklingResidual before = residual;
  for (const Builder layer : core) {
    inkling_layer(layer, residual);
    if (passes == 1) layer.ignore("loop_");
  }
  for (int pass = 1; pass < passes; ++pass) {
    std::vector<Value> results = residual.states(core.back(), "loop_res_norm");
    results.erase(results.begin(), results.begin() + std::ssize(before.earlier) + 1);  // The core's own stay.
    residual = before;
    for (const Builder layer : core)
      inkling_layer(layer, residual, inkling_mixes(layer, "loop_msg_query", results, 4));
  }
  for (const Builder layer : std::span(layers).subspan(end)) inkling_layer(layer, residual);
  return inkling_logits(b, residual);
}

}  // namespace

extern const Architecture inkling2{
    "inkling2",
    describe_inkling2,
    {map_inkling2, {"Inkling2ForCausalLM", "Inkling2ForConditionalGeneration"}}};
extern const Architecture inkling2_loop{
    "inkling2_loop",
    describe_inkling2_loop,
    {map_inkling2_loop, {"Inkling2LoopForCausalLM", "Inkling2LoopForConditionalGeneration"}}};

}  // namespace norma::models

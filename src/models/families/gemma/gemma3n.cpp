// Gemma 3n. AltUp keeps several residual streams: a layer predicts them all, computes the first, and corrects
// the others by its error. LAuReL is a low-rank branch beside attention. The early layers' FFNs are sparse,
// the late layers borrow a cache, and each has a second embedding.

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"
#include "blocks/arithmetic.h"
#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/layer_inputs.h"
#include "blocks/window.h"
#include "models/architecture.h"
#include "models/checkpoint/gemma.h"

namespace norma::models {
namespace {

using namespace blocks;

constexpr int altup_streams = 4;
constexpr std::string_view gemma3n_borrowers_key = "attention.shared_kv_layers";
constexpr std::string_view gemma3n_cutoffs_key = "activation_sparsity_scale";

/// llama.cpp takes this and the next from the published models, and not from the file.
int gemma3n_own_caches(Builder b) {
  if (!b.has_key(gemma3n_borrowers_key) || b.follows_llama_cpp()) return 20;
  const auto real =
      b.metadata().value(b.full_key(gemma3n_borrowers_key))->as<float>();  // Some files have one.
  const int layers = b.size("block_count");
  if (real && *real >= 0 && *real <= static_cast<float>(layers)) return layers - static_cast<int>(*real);
  return layers - b.count(gemma3n_borrowers_key);
}

/// In standard deviations above the mean. It is -infinity in a dense layer.
float gemma3n_cutoff(Builder layer) {
  if (layer.has_key(gemma3n_cutoffs_key) && !layer.follows_llama_cpp())
    return real_of_layer(layer, layer.full_key(gemma3n_cutoffs_key));
  return layer.index() < 10 ? 1.6448533f : -std::numeric_limits<float>::infinity();
}

/// What x has above the cutoff.
Value gemma3n_sparse(Builder layer, Value x) {
  const float cutoff = gemma3n_cutoff(layer);
  if (cutoff == -std::numeric_limits<float>::infinity()) return x;
  const Value ones = constant(layer, plan::Floats(x.width, 1));
  const auto count = static_cast<float>(x.width);
  const Value centred = x + scale_parts(ones, sum_parts(x) * (-1 / count));
  const Value variance = squared_lengths(centred) * (1 / (layer.follows_llama_cpp() ? count - 1 : count));
  return relu(centred + scale_parts(ones, power(variance, 0.5f) * -cutoff));
}

Value gemma3n_ffn(Builder layer, Value x) {
  const int width = layer.size("feed_forward_length");
  const Value gate = gemma3n_sparse(layer, linear(layer, "ffn_gate", x, width));
  return linear(layer, "ffn_down", glu(Activation::Gelu, gate, linear(layer, "ffn_up", x, width)), x.width);
}

class Gemma3nAttention {
 public:
  Gemma3nAttention(Builder b, const NormStyle& norm)
      : norm_(norm),
        windows_{.size = b.size("attention.sliding_window"), .usual_period = 5},
        global_(rope_style(b, RopeLayout::Halves)),
        local_(local_rope(b, global_, 10000).unscaled()),
        own_caches_(gemma3n_own_caches(b)) {}

  /// Call it for each layer in order. One that borrows takes the latest cache of its own kind.
  Value operator()(Builder layer, Value x) {
    const bool is_local = windows_.is_local(layer);
    std::optional<Value>& cache = caches_[is_local ? 1 : 0];
    const RopeStyle& rope = is_local ? local_ : global_;
    const Scores scores{.scale = 1, .mask = windows_.mask(layer)};
    if (layer.index() < own_caches_) {
      Qkv qkv = project_qkv(layer, x).normed(norm_).rotated(rope);
      qkv.v = norm_.weightless().per_head(layer, "attn_v_norm", qkv.v, qkv.heads.value_size);
      cache = cache_kv(qkv);
      return attend_to_cache(layer, qkv.q, *cache, scores);
    }
    if (!cache) fail("layer {} borrows a cache, but no earlier layer of its kind has one", layer.index());
    layer.ignore("attn_k");
    layer.ignore("attn_v");
    const Heads heads = heads_of(layer);
    const Value projected = layer.has("attn_qkv.weight")
                                ? project_qkv(layer, x).q
                                : linear(layer, "attn_q", x, heads.count * heads.key_size);
    const Value q = rope(norm_.per_head(layer, "attn_q_norm", projected, heads.key_size), heads.key_size);
    return attend_to_cache(layer, q.named(layer, "attn_q_rope"), *cache, scores);
  }

 private:
  NormStyle norm_;
  Windows windows_;
  RopeStyle global_;
  RopeStyle local_;
  int own_caches_;
  std::array<std::optional<Value>, 2> caches_;
};

Value laurel(Builder layer, Value x, const NormStyle& norm) {
  const gguf::Tensor* left = layer.file().find(layer.full_name("laurel_l.weight"));  // No key has the rank.
  const int rank =
      left == nullptr ? 1 : static_cast<int>(std::min<int64_t>(left->elements() / x.width, 1 << 16));
  const Value low = linear(layer, "laurel_l", x, rank);
  return x + norm(layer, "laurel_post_norm", linear(layer, "laurel_r", low, x.width));
}

/// All the streams: `first`, and then the projections of `sources`, each made as long as `first`.
Value altup_projected(Builder b, std::string_view name, Value first, Value sources) {
  const plan::Matrix matrices =
      b.matrix(fmt::format("{}.weight", name), first.width, first.width, altup_streams - 1);
  const Value others = head_matmul(b, matrices, sources).named(b, name);
  const float least = b.follows_llama_cpp() ? 0 : 1e-5f * static_cast<float>(first.width);
  const Value shrinking = power(at_least(squared_lengths(others, altup_streams - 1), least), -0.5f);
  return plan::concat(
      {first, scale_parts(others, scale_parts(shrinking, power(squared_lengths(first), 0.5f)))});
}

Value altup_coefficients(Builder layer, std::string_view name, Value x, int count, const NormStyle& norm) {
  const Value routed = linear(layer, "altup_router", norm(layer, "altup_router_norm", x), altup_streams);
  return linear(layer, name, hyperbolic_tangent(routed * (1 / static_cast<float>(x.width))), count);
}

Value altup_predict(Builder layer, Value streams, const NormStyle& norm) {
  const Value first = slice(streams, 0, streams.width / altup_streams);
  const Value square =
      altup_coefficients(layer, "altup_predict_coef", first, altup_streams * altup_streams, norm);
  return streams + mix_parts(streams, square, altup_streams);
}

Value altup_correct(Builder layer, Value predicted, Value computed, const NormStyle& norm) {
  const Value gains =
      plus(layer, altup_coefficients(layer, "altup_correct_coef", computed, altup_streams, norm), 1);
  const Value error = minus(computed, slice(predicted, 0, computed.width));
  return predicted + mix_parts(error, gains, 1);
}

Value describe_gemma3n(Builder b) {
  if (b.size("altup.num_inputs", altup_streams) != altup_streams || b.count("altup.active_idx") != 0) {
    fail("keys '{}' and '{}' must be {} and 0", b.full_key("altup.num_inputs"),
         b.full_key("altup.active_idx"), altup_streams);
  }
  const std::vector<Builder> layers = b.layers();
  const NormStyle norm = rms_norm(b);
  const int width = b.size("embedding_length");
  const int others = (altup_streams - 1) * width;
  Gemma3nAttention attention(b, norm);

  const Value embedding = embed_tokens(b) * std::sqrt(static_cast<float>(width));
  const Value inputs = layer_inputs(b, embedding, b.size("embedding_length_per_layer_input", 256), norm);
  Value streams = altup_projected(b, "altup_proj", embedding, embedding);
  for (const Builder layer : layers) {
    const Value predicted = altup_predict(layer, streams, norm);
    Value x = slice(predicted, 0, width);
    const Value h = norm(layer, "attn_norm", x);
    x = x + norm(layer, "post_attention_norm", attention_output(layer, attention(layer, h)));
    x = (x + laurel(layer, h, norm)) * (1 / std::numbers::sqrt2_v<float>);
    x = x + norm(layer, "post_ffw_norm", gemma3n_ffn(layer, norm(layer, "ffn_norm", x)));

    const Value corrected = altup_correct(layer, predicted, x, norm);
    const Value first = slice(corrected, 0, width);
    const Value gate = first * parameter(layer, "altup_correct_scale.weight", width);
    const Value added = repeat(gated_layer_input(layer, inputs, gate, norm), altup_streams - 1);
    streams = plan::concat({first, slice(corrected, width, others) + added});
  }
  streams = altup_projected(b, "altup_unembd_proj", slice(streams, 0, width), slice(streams, width, others));
  const Value mean = weighted_sum(streams, constant(b, plan::Floats(altup_streams, 1.0f / altup_streams)));
  return cap_logits(b, head(b, norm(b, "output_norm", mean)), 30);
}

/// The number of standard deviations below which a normal distribution has this share.
float normal_quantile(const Field& share) {
  const double wanted = share.number(0, 1);
  if (wanted == 0) return -std::numeric_limits<float>::infinity();
  double found = 0;
  for (int bit = 3; bit > -40; --bit)
    found += std::copysign(std::exp2(bit), wanted - std::erfc(-found / std::numbers::sqrt2) / 2);
  return static_cast<float>(found);
}

void map_gemma3n(Mapping& m) {
  m.assume(R"({"num_kv_shared_layers": 15, "hidden_size_per_layer_input": 256, "final_logit_softcapping": 30,
               "rope_theta": 1e6, "rope_local_base_freq": 1e4, "vocab_size": 262400})");
  m.alias("hidden_act", "hidden_activation");
  std::vector<int> widths;
  if (const Field listed = m["intermediate_size"]; listed.is_array()) {
    for (const Field& width : listed.elements()) widths.push_back(width.positive());
    m.alias("intermediate_size", "no_single_intermediate_size");
  }
  m.map_sizes();
  if (!widths.empty()) m.set("feed_forward_length", widths);
  m.map_rms_epsilon();
  m.map_rope();
  m.set_real("rope.freq_base_swa", m.local_rope_base());
  m.map_windows(5);
  m.expect_activation("gelu_pytorch_tanh");
  m.expect("attention_bias", false);
  m.expect("altup_num_inputs", altup_streams);
  m.expect("altup_active_idx", 0);
  m.expect("altup_correct_scale", true);
  m.set_count(gemma3n_borrowers_key, m["num_kv_shared_layers"].get<int>());
  m.set_count("embedding_length_per_layer_input", m["hidden_size_per_layer_input"]);
  m.set_real("final_logit_softcapping", m["final_logit_softcapping"].get(0.0));
  std::vector<float> cutoffs;
  for (const Field& share : m["activation_sparsity_pattern"].some_elements())
    cutoffs.push_back(normal_quantile(share));
  m.set(gemma3n_cutoffs_key, cutoffs);

  // The tokens of images and sound, which come last, take the first row.
  m.tensor("embed_tokens_per_layer", "per_layer_token_embd",
           [tokens = m["vocab_size"].positive()](const View& table) {
             if (table.size(0) >= tokens) return Arrangement(table.slice(0, 0, tokens));
             return Arrangement({tokens, table.size(1)},
                                {table, table.pick(0, 0).repeated(tokens - table.size(0))});
           });
  map_layer_inputs(m);
  m.map_post_norms();
  m.tensor("altup_projections.*", "altup_proj");
  m.tensor("altup_unembed_projections.*", "altup_unembd_proj");
  m.tensor("altup.correct_output_scale", "altup_correct_scale.weight");
  m.tensor("altup.correction_coefs", "altup_correct_coef");
  m.tensor("altup.prediction_coefs", "altup_predict_coef");
  m.tensor("altup.modality_router", "altup_router");
  m.tensor("altup.router_norm", "altup_router_norm");
  m.tensor("laurel.linear_left", "laurel_l");
  m.tensor("laurel.linear_right", "laurel_r");
  m.tensor("laurel.post_laurel_norm", "laurel_post_norm");
  for (const char* part : {"vision_tower", "embed_vision", "audio_tower", "embed_audio"}) m.drop(part);
}

}  // namespace

extern const Architecture gemma3n{
    "gemma3n", describe_gemma3n, {map_gemma3n, {"Gemma3nForCausalLM", "Gemma3nForConditionalGeneration"}}};

}  // namespace norma::models

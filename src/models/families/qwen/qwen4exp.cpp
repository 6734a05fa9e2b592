// Qwen3.8-Flash-Next. It is Qwen 3.5 with several gated residual streams, attention to the best blocks of
// keys, and one layer that adds embeddings of the last few tokens.

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "blocks/convolution.h"
#include "blocks/delta_net.h"
#include "blocks/hyper_connections.h"
#include "blocks/latent_attention.h"
#include "blocks/ngrams.h"
#include "models/architecture.h"
#include "models/families/qwen/qwen35.h"

namespace norma::models {
namespace {

using namespace blocks;
using plan::Activation;

/// The residual streams, end to end in a row.
struct Qwen4Streams {
  int count;
  NormStyle norm;

  /// Each stream on its own, with its own weights.
  Value normed(Builder b, const std::string& site, Value x) const {
    const int size = x.width / count;
    const gguf::Tensor* stored = b.file().find(b.full_name(site + ".weight"));
    const bool is_flat = stored == nullptr || stored->shape[0] == x.width;
    return normalize(norm.bind(b, site, is_flat ? gguf::Shape{x.width} : gguf::Shape{size, count}), x, size)
        .named(b, site);
  }

  /// The mean of the normed streams, each value under a gate of low rank.
  Value read(Builder b, const std::string& site, Value normed_x, Value low_rank) const {
    const Value hidden = activate(Activation::Silu, low_rank * (1 / static_cast<float>(count)));
    const Value gated = glu(Activation::Sigmoid, linear(b, site + "_up", hidden, normed_x.width), normed_x);
    return HyperConnections{count, 0, norm}.mean(gated).named(b, site);
  }

  /// Adds to each stream its own multiple of what the sublayer makes of them all.
  Value through(Builder layer, const std::string& site, Value x, const auto& sublayer) const {
    const std::string down = site + "_down";
    const std::string inject = site + "_inject";
    const Value h = normed(layer, site + "_norm", x);
    const auto [to_low_rank, to_shares] = bind_pair(
        layer, down + "_inject", x.width, {down, layer.size("hyper_connection.low_rank")}, {inject, count});
    const Value low_rank = matmul(to_low_rank, h).named(layer, down);
    const Value shares = matmul(to_shares, h).named(layer, inject) * (1 / static_cast<float>(count));
    const Value result = sublayer(read(layer, site, h, low_rank));
    return x + mix_parts(result, activate(Activation::Sigmoid, shares) * 2, 1);
  }
};

/// Undoes so many positions of RoPE's turning, in one head.
Value qwen4_turned_back(Builder b, Value x, const RopeStyle& rope, int positions) {
  const std::vector<double> frequencies = rope.rotation().frequencies;
  const int pairs = static_cast<int>(frequencies.size());
  plan::Floats cosines(x.width, 1);
  plan::Floats sines(x.width, 0);
  for (int i = 0; i < pairs; ++i) {
    cosines[i] = cosines[pairs + i] = static_cast<float>(std::cos(positions * frequencies[i]));
    sines[i] = static_cast<float>(std::sin(positions * frequencies[i]));
    sines[pairs + i] = -sines[i];
  }
  const Value partners = plan::concat({slice(x, pairs, pairs), x});  // Those past the pairs have no sine.
  return x * constant(b, cosines) + slice(partners, 0, x.width) * constant(b, sines);
}

/// A block's key is the mean of its positions', turned as its first is. Every head has the same weight.
std::optional<Value> qwen4_selection(Builder layer, Value x, const NormStyle& norm, const RopeStyle& rope) {
  const int block = layer.count("attention.compress_ratios");
  if (block == 0) {
    layer.ignore("indexer.");
    return std::nullopt;
  }
  if (block < 2 || block > 64) fail("the model chooses keys in blocks of {}, but they need 2 to 64", block);
  const int heads = layer.size("attention.indexer.head_count");
  const int size = layer.size("attention.indexer.key_length");
  const Value q = linear(layer, "indexer.q_proj", x, width_of_heads(heads, size));
  const Value k = linear(layer, "indexer.k_proj", x, size);
  const Value mean =
      causal_conv({block, plan::Floats(static_cast<size_t>(block) * size, 1 / static_cast<float>(block))}, k);
  const Value key =
      qwen4_turned_back(layer, rope(norm(layer, "indexer.k_norm", mean), size), rope, block - 1);
  return select_keys(rope(norm.per_head(layer, "indexer.q_norm", q, size), size),
                     constant(layer, plan::Floats(heads, 1)), key, indexer_budget(layer, block), block)
      .named(layer, "indexer");
}

/// Several hashed embeddings of each of the n-grams that end at a token.
Value qwen4_ngrams(Builder b) {
  plan::EmbedNgrams op = ngram_hashes(b);
  op.boundary = b.get<int>("ple.eos_token_id");
  const plan::Floats scale = b.floats_if_present("per_layer_token_embd.scale", {1});
  return embed_ngrams(b, std::move(op)).named("per_layer_token_embd") * (scale.empty() ? 1 : scale[0]);
}

/// Its taps are as far apart as an n-gram is long.
Value qwen4_dilated_convolution(Builder layer, Value x) {
  const int taps = layer.size("ple.conv_kernel");
  const plan::Floats weights = transpose(layer.floats("ple_conv1d.weight", {taps, x.width}), taps);
  const int apart = layer.size("ple.ngram_size");
  plan::CausalConv op{(taps - 1) * apart + 1};
  op.weights.resize(static_cast<size_t>(op.taps) * x.width);
  for (ptrdiff_t tap = 0; tap < taps; ++tap)
    std::copy_n(weights.begin() + tap * x.width, x.width, op.weights.begin() + tap * apart * x.width);
  return causal_conv(std::move(op), x).named(layer, "ple_conv1d");
}

/// Each stream takes the n-grams' value as far as it agrees with their key.
Value qwen4_recall(Builder layer, Value x, const Qwen4Streams& streams) {
  const int width = x.width / streams.count;
  const Value ngrams = qwen4_ngrams(layer.root());
  const Value key = streams.normed(layer, "ple_norm_key", linear(layer, "ple_key", ngrams, x.width));
  const Value value = linear(layer, "ple_value", ngrams, width);
  const Value gates = recall_gates(key * streams.normed(layer, "ple_norm_query", x), streams.count);
  const Value gated = mix_parts(value, gates, 1);
  const Value smoothed = qwen4_dilated_convolution(layer, streams.normed(layer, "ple_norm_conv", gated));
  return gated + activate(Activation::Silu, smoothed);
}

Value describe_qwen4exp(Builder b) {
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope = multimodal_rope(b, RopeAxes::Interleaved);
  const Qwen4Streams streams{b.size("hyper_connection.count"), norm};
  width_of_heads(streams.count, b.size("embedding_length"));
  const auto recalling = b.get<std::vector<int>>("ple.layers", {});
  if (recalling.size() > 1) fail("key '{}' lists more than one layer", b.full_key("ple.layers"));

  Value x = repeat(embed_tokens(b), streams.count);
  for (const Builder layer : b.decoder_layers()) {
    layer.unapplied_by_llama_cpp({"attn_q.bias", "attn_k.bias", "attn_v.bias"});
    if (std::ranges::count(recalling, layer.index()) > 0) x = x + qwen4_recall(layer, x, streams);
    x = streams.through(layer, "hc_attn", x, [&](Value h) {
      return qwen35_is_recurrent(layer)
                 ? gated_delta_net(layer, h, norm, Activation::Sigmoid, length_epsilon(layer, norm))
                 : qwen35_attention(layer, h, norm, rope, qwen4_selection(layer, h, norm, rope));
    });
    x = streams.through(layer, "hc_ffn", x, [&](Value h) { return qwen35_experts(layer, h); });
  }
  const Value h = streams.normed(b, "output_hc_norm", x);
  return head(b, streams.read(b, "output_hc", h,
                              linear(b, "output_hc_down", h, b.size("hyper_connection.low_rank"))));
}

void map_qwen4_ngrams(Mapping& m) {
  const auto layers = m["ple_layer_ids"].elements();
  if (layers.empty()) return;
  if (layers.size() > 1) m["ple_layer_ids"].refuse("only one layer may have n-grams");
  const int length = m["ngram_size"].positive();
  if (length < 2) m["ngram_size"].refuse();
  const Field ends = m["eos_token_id"];
  const int width = m["ple_embed_dim"] ? m["ple_embed_dim"].positive() : m.width();
  m.set("ple.layers", std::vector{static_cast<uint32_t>(layers[0].positive() - 1)});
  m.set_count("ple.ngram_size", length);
  m.set_count("ple.heads_per_ngram", m["heads_per_ngram"]);
  m.set_count("ple.conv_kernel", m["ple_conv_kernel_size"]);
  m.set_count("ple.eos_token_id", (ends.is_array() ? ends.some_elements()[0] : ends).get<int>());
  m.set_count("embedding_length_per_layer_input", width / (length - 1) / m["heads_per_ngram"].positive());
  m.key_from_integers("ple.ple_embedding.layer_multipliers", "ple.layer_multipliers");
  m.key_from_integers("ple.ple_embedding.ngram_heads_offsets", "ple.head_offsets");
  m.key_from_integers("ple.ple_embedding.ngram_heads_vocab_sizes", "ple.head_vocab_sizes");
  m.sharded_table("ple.ple_embedding.ngram_embedding", "per_layer_token_embd.weight");
  m.tensor("ple.key_proj", "ple_key");
  m.tensor("ple.value_proj", "ple_value");
  m.tensor("ple.conv1d", "ple_conv1d", [](const View& taps) { return taps.pick(1, 0); });
  m.tensor("ple.norm_key", "ple_norm_key");
  m.tensor("ple.norm_query", "ple_norm_query");
  m.tensor("ple.norm_conv", "ple_norm_conv");
  for (const auto* gain : {"ple_norm_key.weight", "ple_norm_query.weight", "ple_norm_conv.weight"})
    m.adjust(gain, [](float weight) { return 1 + weight; });
}

void map_qwen4_indexer(Mapping& m) {
  const auto types = m["layer_types"].elements();
  std::vector<bool> recurrent = m.local_layers(m["full_attention_interval"].positive());
  std::vector<uint32_t> blocks(recurrent.size());
  for (size_t i = 0; i < recurrent.size(); ++i) {
    if (!types.empty()) recurrent[i] = types[i].get<std::string_view>() == "linear_attention";
    if (!recurrent[i]) blocks[i] = m["indexer_compress_ratio"].positive();
  }
  m.set("attention.recurrent_layers", recurrent);
  m.set("attention.compress_ratios", blocks);
  m.expect("indexer_kv_heads", 1);
  m.set_count("attention.indexer.head_count", m["indexer_n_heads"]);
  m.set_count("attention.indexer.key_length", m["indexer_head_dim"]);
  m.set_count("attention.indexer.top_k", m["indexer_budget"]);
  const int size = m["indexer_head_dim"].positive();
  m.tensor("self_attn.indexer.index_qk_proj", "indexer.q_proj",
           [size](const View& rows) { return rows.slice(0, 0, rows.size(0) - size); });
  m.tensor("self_attn.indexer.index_qk_proj", "indexer.k_proj",
           [size](const View& rows) { return rows.slice(0, rows.size(0) - size, size); });
  m.tensor("self_attn.indexer.q_layernorm", "indexer.q_norm");
  m.tensor("self_attn.indexer.k_layernorm", "indexer.k_norm");
}

void map_qwen4exp(Mapping& m) {
  map_qwen35moe(m);
  m.assume(R"({"full_attention_interval": 4, "hc_count": 4, "hc_lowrank": 320, "ngram_size": 3,
               "heads_per_ngram": 8, "ple_conv_kernel_size": 4})");
  m.map_rope();  // Unlike Qwen 3.5, it turns whole heads unless it says otherwise.
  m.map_rope_axes();
  m.expect("norm_topk_prob", true);
  if (const Field gate = m["output_gate_type"]; gate.get<std::string_view>("silu") != "sigmoid")
    gate.refuse("it should be 'sigmoid'");
  map_qwen4_indexer(m);
  map_qwen4_ngrams(m);

  m.set_count("hyper_connection.count", m["hc_count"]);
  m.set_count("hyper_connection.low_rank", m["hc_lowrank"]);
  m.tensor("attn_hyper_connection.hc_norm", "hc_attn_norm");
  m.tensor("attn_hyper_connection.input_mix_weight_down", "hc_attn_down");
  m.tensor("attn_hyper_connection.input_mix_weight_up", "hc_attn_up");
  m.tensor("attn_hyper_connection.block_inject_weight", "hc_attn_inject");
  m.tensor("mlp_hyper_connection.hc_norm", "hc_ffn_norm");
  m.tensor("mlp_hyper_connection.input_mix_weight_down", "hc_ffn_down");
  m.tensor("mlp_hyper_connection.input_mix_weight_up", "hc_ffn_up");
  m.tensor("mlp_hyper_connection.block_inject_weight", "hc_ffn_inject");
  m.tensor("hyper_connection_mixer.hc_norm", "output_hc_norm");
  m.tensor("hyper_connection_mixer.input_mix_weight_down", "output_hc_down");
  m.tensor("hyper_connection_mixer.input_mix_weight_up", "output_hc_up");
}

}  // namespace

extern const Architecture qwen4exp{
    "qwen4exp",
    describe_qwen4exp,
    {map_qwen4exp, {"Qwen4ExpForCausalLM", "Qwen4ExpForConditionalGeneration"}}};

}  // namespace norma::models

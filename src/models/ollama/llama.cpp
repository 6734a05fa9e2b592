// Llama, and the families near it.

#include <cmath>

#include "base/rounded.h"
#include "gguf/layer_name.h"
#include "models/ollama/family.h"

namespace norma::models::ollama {
namespace {

/// The converter names Mixtral's second matrix "up" and its third "down", as their shapes give away.
void exchange_up_and_down(Editor& e) {
  const auto width = e.find<int64_t>("embedding_length");
  if (e.size_of("ffn_up_exps.weight", 0) == width || e.size_of("ffn_down_exps.weight", 0) != width) return;
  for (gguf::Tensor& tensor : e.tensors()) {
    const std::string site(gguf::LayerName(tensor.name).site);
    if (site != "ffn_up_exps.weight" && site != "ffn_down_exps.weight") continue;
    tensor.name.replace(tensor.name.size() - site.size(), site.size(),
                        site == "ffn_up_exps.weight" ? "ffn_down_exps.weight" : "ffn_up_exps.weight");
  }
}

void complete_llama(Editor& e) {
  // It takes a head's size for the width over the heads, even where it knows better.
  if (const auto head_size = e.find<int>("attention.head_dim")) {
    e.set("rope.dimension_count", *head_size);
    e.erase("attention.head_dim");
  }
  exchange_up_and_down(e);
}

/// The converter knows a pre-tokenizer by its pattern, which cl100k shares with Llama 3. But cl100k has no
/// BOS, and follows its merges.
void name_cl100k(Editor& e) {
  if (e.is_from_converter() && e.find<std::string_view>("tokenizer.ggml.pre") == "llama-bpe")
    e.set("tokenizer.ggml.pre", "dbrx");
}

void complete_phi3(Editor& e) {
  name_cl100k(e);
  // It overlooks that Phi-4-mini rotates only part of a head.
  const auto pairs = e.size_of("rope_factors_long.weight", 0);
  if (pairs && e.is_from_converter()) e.set("rope.dimension_count", 2 * *pairs);
}

/// The converter stores YaRN's whole gain under the key that multiplies it.
void remove_yarn_gain(Editor& e) {
  const auto stated = e.find<float>("rope.scaling.attn_factor");
  const auto factor = e.find<float>("rope.scaling.factor");
  if (!stated || !(factor > 1) || e.find<std::string_view>("rope.scaling.type") != "yarn") return;
  const float rest = *stated / (1 + 0.1F * rounded::log(*factor));
  if (std::abs(rest - 1) < 1e-6F) return e.erase("rope.scaling.attn_factor");
  if (e.is_from_converter()) e.set("rope.scaling.attn_factor", rest);
}

void complete_olmo2(Editor& e) {
  remove_yarn_gain(e);
  name_cl100k(e);
}

void complete_olmo3(Editor& e) {
  complete_olmo2(e);
  e.supply_pretokenizer("dbrx");
  e.supply_chat_template("chatml");
}

constexpr Rename command_rkeys[] = {{"max_position_embeddings"}};

}  // namespace

extern const Family llama{.name = "llama", .complete = complete_llama};
extern const Family phi3{.name = "phi3", .complete = complete_phi3};
extern const Family olmo2{.name = "olmo2", .complete = complete_olmo2};
extern const Family olmo3{.name = "olmo3", .standard_name = "olmo2", .complete = complete_olmo3};
extern const Family command_r{.name = "command-r", .keys = command_rkeys};

}  // namespace norma::models::ollama

// Gemma 4 scales every image to a budget of tokens, and has a table of positions for each axis. Its tower has
// the decoder's block, with products that may be clamped. The "unified" models have no tower to speak of: one
// matrix takes a whole group's pixels.

#include <algorithm>
#include <cmath>
#include <limits>

#include "models/towers/parts.h"

namespace norma::models {
namespace {

using namespace blocks;

Size gemma4_grid(Size size, int unit, int budget) {
  const double factor = std::sqrt(1.0 * budget * unit * unit / static_cast<double>(size.area()));
  const Size grid{static_cast<int>(factor * size.width / unit),
                  static_cast<int>(factor * size.height / unit)};
  if (grid.height == 0) return {size.width / size.height, 1};
  return grid.width == 0 ? Size{1, size.height / size.width} : grid;
}

Processor gemma4_processor(const TowerSettings& s) {
  const int merge = s.size("projector.scale_factor", 16, 3);
  const int unit = merge * s.patch();
  const int budget =
      std::max(s.limits.least, s.limits.most > 0 ? s.limits.most : s.size("soft_tokens", 1 << 14, 280));
  return {.mark = "<|image|>",
          .placeholder = "<pad>",  // Its inputs for each layer are those of an image.
          .filter = image::Filter::Bicubic,
          .patch = s.patch(),
          .merge = merge,
          .most_tokens = budget,
          .layout = [=](Size size) {
            return single_view(gemma4_grid(size, unit, budget), unit, budget, "<|image>", "<image|>");
          }};
}

Processor gemma4_unified_processor(const TowerSettings& s) {
  Processor processor = gemma4_processor(s);
  processor.patch *= std::exchange(processor.merge, 1);
  return processor;
}

Value gemma4_positions(const Patches& p) {
  return p.positions([](Size, int x, int y) { return LearnedPositions::Taps{{x}, {y, 1, 1}}; }, 2);
}

/// x within the bounds "<name>_min" and "<name>_max", if the file has either.
Value gemma4_clamped(Builder b, const std::string& name, Value x) {
  const plan::Floats low = b.floats_if_present(name + "_min", {1});
  const plan::Floats high = b.floats_if_present(name + "_max", {1});
  if (low.empty() && high.empty()) return x;
  constexpr float unbounded = std::numeric_limits<float>::infinity();
  return clamp(x, low.empty() ? -unbounded : low[0], high.empty() ? unbounded : high[0]);
}

Value gemma4_linear(Builder b, const std::string& name, Value x) {
  return gemma4_clamped(b, name + ".output", projection(b, name, gemma4_clamped(b, name + ".input", x)));
}

/// Each half of a head is rotated on its own: the first by x, and the second by y.
Value gemma4_rotated(Builder layer, const std::string& name, Value x) {
  plan::Rope half = axial_rope(layer, RopeLayout::Halves, 100, patch_x);
  half.rotation.frequencies.resize(half.head_size / 4);
  for (const int axis : {patch_x, patch_y}) {
    half.axes.assign(half.head_size / 4, axis);
    x = rope(half, x).named(layer, fmt::format("{}_rope_{}", name, axis == patch_x ? 'x' : 'y'));
    half.first = half.head_size / 2;
  }
  return x;
}

Value gemma4_tower_attention(Builder layer, Value x, const NormStyle& norm) {
  Qkv qkv = Qkv{layer, heads_of(layer), gemma4_linear(layer, "attn_q", x), gemma4_linear(layer, "attn_k", x),
                gemma4_linear(layer, "attn_v", x)}
                .normed(norm);
  qkv.q = gemma4_rotated(layer, "attn_q", qkv.q);
  qkv.k = gemma4_rotated(layer, "attn_k", qkv.k);
  qkv.v = norm.weightless().per_head(layer, "attn_v_norm", qkv.v, qkv.heads.value_size);
  return gemma4_linear(layer, "attn_out", attend_both_ways(qkv, {.scale = 1}));
}

Value gemma4_tower_ffn(Builder layer, Value x) {
  const Value gate = gemma4_linear(layer, "ffn_gate", x);
  return gemma4_linear(layer, "ffn_down", glu(Activation::Gelu, gate, gemma4_linear(layer, "ffn_up", x)));
}

Value gemma4_projected(Builder b, Value x) {
  return gemma4_linear(b, "mm.input_projection", tower_rms_norm(b).weightless()(b, "mm.input_norm", x));
}

Value describe_gemma4_tower(const Patches& p) {
  const NormStyle norm = tower_rms_norm(p.root);
  const Value pixels = p.pixels();
  Value x = p.embedded(pixels * 2 + constant(p.root, plan::Floats(pixels.width, -1)));
  x = x + gemma4_positions(p);
  for (const Builder layer : p.v.layers()) {
    x = x + norm(layer, "attn_post_norm", gemma4_tower_attention(layer, norm(layer, "ln1", x), norm));
    x = x + norm(layer, "ffn_post_norm", gemma4_tower_ffn(layer, norm(layer, "ln2", x)));
    if (layer.has("out_scale.weight")) x = x * layer.floats("out_scale.weight", {1})[0];
  }
  x = p.pooled(x) * std::sqrt(static_cast<float>(p.width));
  if (p.v.has("std_bias"))
    x = (x + parameter(p.v, "std_bias", p.width) * -1) * parameter(p.v, "std_scale", p.width);
  return gemma4_projected(p.root, x);
}

Value describe_gemma4_unified(const Patches& p) {
  const NormStyle norm = NormStyle{NormStyle::Function::Layer, 1e-5f}.biased();
  Value x = norm(p.v, "patch_norm.1", p.pixels());
  x = norm(p.v, "patch_norm.2", linear(p.v, "patch_embd", x, p.width, Presence::Required));
  x = norm(p.v, "patch_norm.3", x + gemma4_positions(p));
  return gemma4_projected(p.root, p.joined(x));
}

/// transformers has a pixel's three colours side by side.
View by_colour(const View& values, int patch) {
  const size_t last = values.shape.size() - 1;
  return values.unfold(last, {patch, patch, 3}).swap_axes(last + 1, last + 2).swap_axes(last, last + 1);
}

void map_gemma4_budget(Mapping& m, const TowerSources& sources) {
  m.set_count("projector.scale_factor", m["pooling_kernel_size"].get(3));
  m.set_count("soft_tokens", sources.processor["max_soft_tokens"].get(280));
}

void map_gemma4_tower(Mapping& m, const TowerSources& sources) {
  m.alias("hidden_act", "hidden_activation");
  map_tower_sizes(m, 224, text_setting(sources, "hidden_size").positive(), m["rms_norm_eps"].get(1e-6));
  map_gemma4_budget(m, sources);
  m.expect_activation("gelu_pytorch_tanh");
  m.expect("head_dim", m.width() / m.heads());
  m.expect("rope_parameters.rope_theta", 100.0);
  m.set_count("attention.head_count_kv", m["num_key_value_heads"].get(m.heads()));

  m.layer_list("vision_tower.encoder.layers", 0);
  m.tensor("input_layernorm", "ln1");
  m.tensor("post_attention_layernorm", "attn_post_norm");
  m.tensor("pre_feedforward_layernorm", "ln2");
  m.tensor("post_feedforward_layernorm", "ffn_post_norm");
  for (const auto& [from, to] : {std::pair{"self_attn.q_proj", "attn_q"},
                                 {"self_attn.k_proj", "attn_k"},
                                 {"self_attn.v_proj", "attn_v"},
                                 {"self_attn.o_proj", "attn_out"},
                                 {"mlp.gate_proj", "ffn_gate"},
                                 {"mlp.up_proj", "ffn_up"},
                                 {"mlp.down_proj", "ffn_down"}}) {
    m.tensor(fmt::format("{}.linear", from), to);
    for (const char* bound : {"input_min", "input_max", "output_min", "output_max"})
      m.tensor(fmt::format("{}.{}", from, bound), fmt::format("{}.{}", to, bound));
  }
  m.tensor("vision_tower.patch_embedder.input_proj", "v.patch_embd",
           [patch = m["patch_size"].positive()](const View& kernel) { return by_colour(kernel, patch); });
  m.tensor("vision_tower.patch_embedder.position_embedding_table", "v.position_embd.weight");
  m.tensor("vision_tower.std_bias", "v.std_bias");
  m.tensor("vision_tower.std_scale", "v.std_scale");
  m.tensor("embed_vision.embedding_projection", "mm.input_projection");
}

void map_gemma4_unified(Mapping& m, const TowerSources& sources) {
  for (const char* absent : {"block_count", "feed_forward_length", "attention.head_count"})
    m.set_count(absent, 0);
  m.set_count("embedding_length", m["mm_embed_dim"]);
  m.set_count("patch_size", m["patch_size"]);
  m.set_count("image_size", 224);
  m.set_count("projection_dim", text_setting(sources, "hidden_size"));
  m.set_real("attention.layer_norm_epsilon", m["rms_norm_eps"].get(1e-6));
  map_gemma4_budget(m, sources);

  const auto side =
      static_cast<int>(m["patch_size"].integer(1, 256) * std::clamp(m["pooling_kernel_size"].get(3), 1, 16));
  const auto reordered = [side](const View& values) -> Arrangement {
    return {values.shape, {by_colour(values, side)}};
  };
  // Published checkpoints have the first name, and those that transformers saves the second.
  for (const std::string module : {"vision_embedder.", "embed_vision."}) {
    m.tensor(module + "patch_ln1", "v.patch_norm.1", reordered);
    m.tensor(module + "patch_dense.weight", "v.patch_embd.weight", reordered);
    m.tensor(module + "patch_dense.bias", "v.patch_embd.bias");
    m.tensor(module + "patch_ln2", "v.patch_norm.2");
    m.tensor(module + "pos_norm", "v.patch_norm.3");
    m.tensor(module + "pos_embedding", "v.position_embd.weight",
             [](const View& table) { return table.swap_axes(0, 1); });
  }
  m.tensor("embed_vision.embedding_projection", "mm.input_projection");
  m.tensor("embed_vision.multimodal_embedder.embedding_projection", "mm.input_projection");
}

}  // namespace

extern const TowerKind gemma4_tower{
    "gemma4v",
    gemma4_processor,
    describe_gemma4_tower,
    {map_gemma4_tower, {"Gemma4ForConditionalGeneration"}, {"vision_tower", "embed_vision"}}};
extern const TowerKind gemma4_unified_tower{
    "gemma4uv",
    gemma4_unified_processor,
    describe_gemma4_unified,
    {map_gemma4_unified, {"Gemma4UnifiedForConditionalGeneration"}, {"vision_embedder", "embed_vision"}}};

}  // namespace norma::models

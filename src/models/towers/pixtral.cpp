// Pixtral takes an image at its own size, up to a longest side, and has a token after each line of it. Its
// layer is Llama's. Mistral Small 3.1 and later join patches two by two.

#include <algorithm>
#include <cmath>

#include "json/document.h"
#include "models/towers/parts.h"

namespace norma::models {
namespace {

using namespace blocks;

Layout pixtral_layout(Size size, int unit, int edge) {
  const double shrink = std::max(1.0, static_cast<double>(std::max(size.width, size.height)) / edge);
  const auto units = [=](int side) {
    return std::max(1, (static_cast<int>(side / shrink) + unit - 1) / unit);
  };
  const Size grid{units(size.width), units(size.height)};
  Layout layout{.sizes = {grid * unit}, .closing = "[IMG_END]"};
  for (int line = 0; line < grid.height; ++line)
    layout.runs.push_back({line == 0 ? "" : "[IMG_BREAK]", {grid.width, 1}});
  return layout;
}

Processor pixtral_processor(const TowerSettings& s) {
  const int merge = s.size("spatial_merge_size", 16, 1);
  const int unit = merge * s.patch();
  int edge = s.size("preproc_image_size", 8192, s.size("image_size", 8192));
  if (s.limits.most > 0) edge = std::min(edge, static_cast<int>(std::sqrt(s.limits.most)) * unit);
  const int side = (edge + unit - 1) / unit;
  return {.mark = "[IMG]",
          .placeholder = "[IMG]",
          .filter = image::Filter::Bicubic,
          .patch = s.patch(),
          .merge = merge,
          .most_tokens = side * side,
          .layout = [=](Size size) { return pixtral_layout(size, unit, edge); }};
}

/// Of a head's frequencies, y has the even ones and x the odd ones.
plan::Rope pixtral_rope(Builder b) {
  constexpr float base = 10000;
  const RopeLayout layout = b.get("rope.turns_halves", false) ? RopeLayout::Halves : RopeLayout::Adjacent;
  plan::Rope op = axial_rope(b, layout, base, patch_y);
  for (size_t pair = 0; pair < op.axes.size(); ++pair) {
    if (op.axes[pair] == patch_x)
      op.rotation.frequencies[pair] *= std::pow(double{base}, -2.0 / op.head_size);
  }
  return op;
}

Value describe_pixtral(const Patches& p) {
  p.v.ignore("token_embd.img_break");  // A copy of the decoder's row for that token.
  const bool has_gelu = p.root.metadata().get("clip.use_gelu", false);
  const VitLayer vit{tower_rms_norm(p.root), has_gelu ? exact_gelu(p.root) : Activation::Silu,
                     pixtral_rope(p.root)};
  Value x = vit.norm(p.v, "pre_ln", p.embedded(p.pixels()));
  for (const Builder layer : p.v.layers()) x = vit(layer, x);
  x = p.root.has("mm.patch_merger.weight")
          ? linear(p.root, "mm.patch_merger", p.joined_by_channel(vit.norm(p.root, "mm.input_norm", x)),
                   p.width)
          : p.joined(x);
  return projection(p.root, "mm.2", activate(exact_gelu(p.root), projection(p.root, "mm.1", x)));
}

int pixtral_break_token(const std::filesystem::path& folder) {
  const Field added = read_document(folder / "tokenizer.json")["added_tokens"];
  for (const Field& token : added.elements()) {
    if (token["content"].string() == "[IMG_BREAK]") return token["id"].get<int>();
  }
  added.refuse("it should have '[IMG_BREAK]'");
}

void map_pixtral(Mapping& m, const TowerSources& sources) {
  map_tower_sizes(m, m["image_size"].positive(), text_setting(sources, "hidden_size").positive(), 1e-5);
  m["hidden_act"].one_of({"silu", "gelu"});
  m.expect("rope_theta", 1e4);
  m.expect("rope_parameters.rope_theta", 1e4);
  m.set_count("spatial_merge_size", sources.config["spatial_merge_size"].get(2));
  if (const Field edge = sources.processor["size"]["longest_edge"]) m.set_count("preproc_image_size", edge);

  map_vit_layer(
      m, "vision_tower.transformer.layers",
      {"attention_norm", "ffn_norm", "feed_forward.up_proj", "feed_forward.down_proj", "attention.o_proj"});
  map_adjacent_pairs(m, "attention");
  m.tensor("feed_forward.gate_proj", "ffn_gate");
  m.tensor("vision_tower.patch_conv", "v.patch_embd");
  m.tensor("vision_tower.ln_pre", "v.pre_ln");
  m.tensor("multi_modal_projector.norm", "mm.input_norm");
  m.tensor("multi_modal_projector.patch_merger.merging_layer", "mm.patch_merger");
  m.tensor("multi_modal_projector.linear_1", "mm.1");
  m.tensor("multi_modal_projector.linear_2", "mm.2");
  m.tensor("embed_tokens.weight", "v.token_embd.img_break",
           [token = pixtral_break_token(sources.folder)](const View& table) { return table.pick(0, token); });
}

}  // namespace

extern const TowerKind pixtral_tower{"pixtral",
                                     pixtral_processor,
                                     describe_pixtral,
                                     {map_pixtral,
                                      {"Mistral3ForConditionalGeneration"},
                                      {"vision_tower", "multi_modal_projector", "embed_tokens"}}};

}  // namespace norma::models

// SigLIP, a plain vision transformer on a fixed square, and the two towers that are made of it. Idefics 3 and
// SmolVLM show it an image in tiles and then whole, and join groups of patches. Gemma 3 takes their mean.

#include <algorithm>
#include <cmath>

#include "models/towers/parts.h"

namespace norma::models {
namespace {

using namespace blocks;

Value siglip(const Patches& p) {
  const VitLayer vit{layer_norm(p.root).biased(), Activation::Gelu};
  Value x = p.embedded(p.pixels());
  x = x + p.positions([](Size grid, int column, int row) {
    return LearnedPositions::Taps{{row * grid.width + column}};
  });
  for (const Builder layer : p.v.layers()) x = vit(layer, x);
  return vit.norm(p.v, "post_ln", x);
}

void map_siglip(Mapping& m, const TowerSources& sources, std::string_view layers, std::string_view module) {
  map_tower_sizes(m, m["image_size"].positive(), text_setting(sources, "hidden_size").positive(),
                  m["layer_norm_eps"].get(1e-6));
  m.expect_activation("gelu_pytorch_tanh");
  map_vit_layer(m, layers, {"layer_norm1", "layer_norm2", "mlp.fc1", "mlp.fc2", "self_attn.out_proj"});
  m.tensor(fmt::format("{}.embeddings.patch_embedding", module), "v.patch_embd");
  m.tensor(fmt::format("{}.embeddings.position_embedding", module), "v.position_embd");
  m.tensor(fmt::format("{}.post_layernorm", module), "v.post_ln");
  m.drop(fmt::format("{}.head", module));
}

// Idefics 3

/// The longer side becomes `edge`, and the other is rounded down and then up to a multiple of `unit`.
Size with_longer_side(Size size, int edge, int unit) {
  const double aspect = static_cast<double>(size.width) / size.height;
  const auto rounded = [=](double side) {
    return std::max(1, (static_cast<int>(side) + unit - 1) / unit * unit);
  };
  return size.width >= size.height ? Size{edge, rounded(edge / aspect)} : Size{rounded(edge * aspect), edge};
}

Layout idefics3_layout(Size size, int edge, int tile, Size tile_grid) {
  constexpr std::string_view around = "<fake_token_around_image>";
  const Size scaled = with_longer_side(size, edge, 2);
  const Size tiled = with_longer_side(scaled, (edge + tile - 1) / tile * tile, tile);
  const Size tiles = tiled / tile;
  Layout layout{
      .sizes = {scaled, tiled}, .closing = std::string(around), .tile = tiles.area() > 1 ? tile : 0};
  std::string line_break;
  for (int row = 1; layout.tile != 0 && row <= tiles.height; ++row, line_break = "\n") {
    for (int column = 1; column <= tiles.width; ++column) {
      layout.runs.push_back(
          {fmt::format("{}{}<row_{}_col_{}>", std::exchange(line_break, ""), around, row, column),
           tile_grid});
    }
  }
  layout.runs.push_back({fmt::format("{0}{0}{1}<global-img>", line_break, around), tile_grid});
  return layout;
}

Processor idefics3_processor(const TowerSettings& s) {
  const int merge = s.size("projector.scale_factor", 16);
  const int side = s.fixed_side(merge) / merge;
  const int tile = side * merge * s.patch();
  int edge = s.size("preproc_image_size", 8 * tile, 4 * tile);
  if (s.limits.most > 0) {  // A square has the most tiles.
    const int tiles = std::max(1, s.limits.most / (side * side) - 1);
    edge = std::min(edge, static_cast<int>(std::sqrt(tiles)) * tile);
  }
  return {.mark = "<image>",
          .placeholder = "<image>",
          .filter = image::Filter::Lanczos,
          .patch = s.patch(),
          .merge = merge,
          .most_tokens = side * side,
          .layout = [=](Size size) { return idefics3_layout(size, edge, tile, {side, side}); }};
}

Value describe_idefics3(const Patches& p) { return projection(p.root, "mm.model.fc", p.joined(siglip(p))); }

void map_idefics3(Mapping& m, const TowerSources& sources) {
  m.assume(R"({"hidden_size": 1152, "num_hidden_layers": 12, "num_attention_heads": 16,
               "intermediate_size": 3072, "image_size": 224, "patch_size": 32})");
  map_siglip(m, sources, "vision_model.encoder.layers", "vision_model");
  m.set_count("projector.scale_factor", sources.config["scale_factor"].get(2));
  m.set_count("preproc_image_size", sources.processor["size"]["longest_edge"]);
  if (const Field splits = sources.processor["do_image_splitting"]; !splits.get(true)) splits.refuse();
  m.tensor("connector.modality_projection.proj", "mm.model.fc");
}

// Gemma 3

Processor gemma3_processor(const TowerSettings& s) {
  const int merge = s.size("projector.scale_factor", 16, 4);
  const int side = s.fixed_side(merge) / merge;
  return {.mark = "<start_of_image>",
          .placeholder = "<image_soft_token>",
          .filter = image::Filter::Bilinear,
          .patch = s.patch(),
          .merge = merge,
          .most_tokens = side * side,
          .layout = [side, unit = merge * s.patch()](Size) {
            return single_view({side, side}, unit, side * side, "\n\n<start_of_image>", "<end_of_image>\n\n");
          }};
}

Value describe_gemma3_tower(const Patches& p) {
  const Value x = tower_rms_norm(p.root)(p.root, "mm.soft_emb_norm", p.pooled(siglip(p)));

  const int outputs = p.root.size("projection_dim");
  const plan::Floats by_input = p.root.floats("mm.input_projection.weight", {outputs, x.width});
  plan::Floats by_output(by_input.size());
  for (size_t i = 0; i < by_input.size(); ++i) by_output[i % outputs * x.width + i / outputs] = by_input[i];
  return matmul({p.root.own_matrix(std::move(by_output), x.width)}, x).named("mm.input_projection");
}

void map_gemma3_tower(Mapping& m, const TowerSources& sources) {
  map_siglip(m, sources, "vision_tower.encoder.layers", "vision_tower");
  const auto side = static_cast<int>(std::sqrt(sources.config["mm_tokens_per_image"].get(256)));
  m.set_count("projector.scale_factor",
              m["image_size"].positive() / m["patch_size"].positive() / std::max(side, 1));
  m.tensor("multi_modal_projector.mm_input_projection_weight", "mm.input_projection.weight");
  m.tensor("multi_modal_projector.mm_soft_emb_norm", "mm.soft_emb_norm");
  m.add_one_to_norms();
}

}  // namespace

extern const TowerKind idefics3_tower{
    "idefics3",
    idefics3_processor,
    describe_idefics3,
    {map_idefics3,
     {"Idefics3ForConditionalGeneration", "SmolVLMForConditionalGeneration"},
     {"vision_model", "connector"}}};
extern const TowerKind gemma3_tower{
    "gemma3",
    gemma3_processor,
    describe_gemma3_tower,
    {map_gemma3_tower, {"Gemma3ForConditionalGeneration"}, {"vision_tower", "multi_modal_projector"}}};

}  // namespace norma::models

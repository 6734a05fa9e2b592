// Muse Glimmer's tower has learned positions and 2-D RoPE too, and attends mostly within windows that are as
// large as its square of positions.

#include <algorithm>
#include <cmath>

#include "models/towers/parts.h"

namespace norma::models {
namespace {

using namespace blocks;

/// Each side is rounded up or down, whichever keeps the shape best. Of two such grids it takes the larger.
Size muse_grid(Size size, int unit, int most) {
  double width = static_cast<double>(size.width) / unit;
  double height = static_cast<double>(size.height) / unit;
  if (const double aspect = width / height; width * height > most) {
    height = std::sqrt(most / aspect);
    width = height * aspect;
  }
  std::vector<Size> grids;
  for (const double rows : {std::ceil(height), std::floor(height)}) {
    for (const double columns : {std::ceil(width), std::floor(width)}) {
      const Size grid{static_cast<int>(columns), static_cast<int>(rows)};
      if (grid.area() > 0 && grid.area() <= most) grids.push_back(grid);
    }
  }
  if (grids.empty())
    return {static_cast<int>(std::nearbyint(width)), static_cast<int>(std::nearbyint(height))};
  const auto shape_of = [](Size of) { return static_cast<double>(of.height) / of.width; };
  return std::ranges::min(grids, {}, [&](Size grid) { return std::abs(shape_of(grid) - shape_of(size)); });
}

Processor muse_processor(const TowerSettings& s) {
  const int merge = s.size("spatial_merge_size", 16, 2);
  const int unit = merge * s.patch();
  const int most = s.limits.most > 0 ? s.limits.most : 4096;
  return {.mark = "<|patch|>",
          .placeholder = "<|patch|>",
          .filter = image::Filter::Lanczos,
          .patch = s.patch(),
          .merge = merge,
          .most_tokens = most,
          .layout =
              [=](Size size) {
                return single_view(muse_grid(size, unit, most), unit, most, "<|image_start|>",
                                   "<|image_end|>");
              },
          .window = std::max(1, s.fixed_side(merge) / merge / merge),
          .origin = 1};
}

/// As in training, patches are counted along a grid whose sides are swapped. llama.cpp repeats the table's
/// edge, where the model has zeros beyond it.
Value muse_positions(const Patches& p) {
  return p.positions(
      [side = p.side_of_positions(), clamps = p.root.follows_llama_cpp()](Size grid, int x, int y) {
        const auto place = [=](int index, int count) {
          const double centre = (index + 0.5) * side / count - 0.5;
          return clamps ? std::clamp(centre, 0.0, side - 1.0) : centre;
        };
        const int patch = y * grid.width + x;
        return bilinear_taps(side, place(patch % grid.height, grid.height),
                             place(patch / grid.height, grid.width));
      });
}

Value describe_muse_tower(const Patches& p) {
  const VitLayer vit{layer_norm(p.root).biased(), Activation::GeluErf,
                     axial_rope(p.root, RopeLayout::Adjacent, 10000, patch_x)};
  const std::vector<Builder> layers = p.v.layers();
  Value x = p.embedded(p.pixels());
  x = vit.norm(p.v, "pre_ln", x + muse_positions(p));
  for (const Builder layer : layers)
    x = vit(layer, x, layer.index() % 4 != 3 && layer.index() != layers.back().index());
  x = p.joined_by_channel(vit.norm(p.v, "post_ln", x));
  for (const char* name : {"mm.0", "mm.1"}) x = activate(Activation::GeluErf, projection(p.root, name, x));
  return projection(p.root, "mm.2", x);
}

void map_muse_tower(Mapping& m, const TowerSources& sources) {
  const auto patch = static_cast<int>(m["patch_size"].integer(1, 256));
  const auto side = static_cast<int>(m["pos_emb_height"].integer(1, 1024));
  const auto merge = static_cast<int>(m["merge_size"].integer(1, 16));
  map_tower_sizes(m, side * patch * merge, text_setting(sources, "hidden_size").positive(), 1e-5);
  m.expect("layer_norm_eps", 1e-5);  // The layers' norms have that whatever it says.
  m.expect_activation("gelu");
  m.expect("patch_temporal", 2);
  m.expect("rope_parameters.rope_theta", 1e4);
  m.set_count("spatial_merge_size", merge);
  std::vector<bool> windowed(m.layers());
  for (int i = 0; i + 1 < m.layers(); ++i) windowed[i] = i % 4 != 3;
  if (m["layer_types"] && m.local_layers(4) != windowed) m["layer_types"].refuse();

  map_vit_layer(m, "vision_tower.layers", {"norm1", "norm2", "mlp.fc1", "mlp.fc2", "attn.proj"});
  map_adjacent_pairs(m, "attn");
  for (const int frame : {0, 1}) {
    m.tensor("vision_tower.patch_embedder.patch_embedding.weight",
             frame == 0 ? "v.patch_embd.weight" : "v.patch_embd.weight.1",
             [=](const View& kernel) { return kernel.unfold(1, {2, 3, patch, patch}).pick(1, frame); });
  }
  m.tensor("vision_tower.patch_embedder.position_embedding_table", "v.position_embd");
  m.tensor("vision_tower.ln_pre", "v.pre_ln");
  m.tensor("vision_tower.ln_post", "v.post_ln");
  m.tensor("vision_adapter.fc1", "mm.0");
  m.tensor("vision_adapter.fc2", "mm.1");
  m.tensor("vision_projection", "mm.2");
}

}  // namespace

extern const TowerKind muse_glimmer_tower{"muse-glimmer",
                                          muse_processor,
                                          describe_muse_tower,
                                          {.map = map_muse_tower,
                                           .classes = {"MuseGlimmerForConditionalGeneration"},
                                           .modules = {"vision_tower", "vision_adapter", "vision_projection"},
                                           .sums_frames = true}};

}  // namespace norma::models

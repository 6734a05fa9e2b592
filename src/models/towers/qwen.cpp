// Qwen's towers take an image at about its own size, turn patches by 2-D RoPE, and join them two by two.
// Qwen2.5-VL attends mostly within windows. Qwen3-VL and Qwen3.5 add a learned grid of positions, and some of
// their layers also give "deepstack" rows for the decoder's first layers.

#include <algorithm>
#include <cmath>

#include "models/towers/parts.h"

namespace norma::models {
namespace {

using namespace blocks;

/// The nearest number of units on each side, unless that gives too few tokens or too many.
Size qwen_grid(Size size, int unit, int least, int most) {
  const auto each_side = [&](auto units) {
    return Size{static_cast<int>(units(size.width)), static_cast<int>(units(size.height))};
  };
  const auto area = static_cast<double>(size.area());
  const Size nearest = each_side([&](double side) { return std::nearbyint(side / unit); });
  if (nearest.area() > most) {
    const double shrink = std::sqrt(area / (1.0 * most * unit * unit));
    return each_side([&](double side) { return std::floor(side / shrink / unit); });
  }
  if (nearest.area() >= least) return nearest;
  const double growth = std::sqrt(1.0 * least * unit * unit / area);
  return each_side([&](double side) { return std::ceil(side * growth / unit); });
}

Processor qwen_processor(const TowerSettings& s) {
  const int merge = s.size("spatial_merge_size", 16, 2);
  const int unit = merge * s.patch();
  const auto limit = [&](int given, std::string_view key, int usual) {
    if (given > 0) return given;
    return s.metadata.contains(fmt::format("clip.vision.{}", key))
               ? std::max(1, s.size(key, INT_MAX) / (unit * unit))
               : usual;
  };
  const int most = std::max(s.limits.least, limit(s.limits.most, "image_max_pixels", 4096));
  const int least = std::min(most, limit(s.limits.least, "image_min_pixels", 8));
  return {.mark = "<|vision_start|><|image_pad|><|vision_end|>",
          .placeholder = "<|image_pad|>",
          .filter = image::Filter::Bicubic,
          .patch = s.patch(),
          .merge = merge,
          .most_tokens = most,
          .layout = [=](Size size) {
            return single_view(qwen_grid(size, unit, least, most), unit, most, "<|vision_start|>",
                               "<|vision_end|>");
          }};
}

Processor qwen25vl_processor(const TowerSettings& s) {
  Processor processor = qwen_processor(s);
  processor.window = std::max(1, s.size("window_size", 1 << 16, 112) / (processor.patch * processor.merge));
  return processor;
}

plan::Rope qwen_tower_rope(Builder b) { return axial_rope(b, RopeLayout::Halves, 10000, patch_y); }

Value qwen_merger(const Patches& p, const NormStyle& norm, Value x) {
  x = p.joined(norm(p.v, "post_ln", x));
  return gelu_projector(p.root, "mm.0", "mm.2", x, x.width);
}

Value describe_qwen25vl(const Patches& p) {
  const VitLayer vit{tower_rms_norm(p.root), Activation::Silu, qwen_tower_rope(p.root)};
  const int period = p.root.size("n_wa_pattern");
  Value x = p.embedded(p.pixels());
  for (const Builder layer : p.v.layers()) x = vit(layer, x, (layer.index() + 1) % period != 0);
  return qwen_merger(p, vit.norm, x);
}

Value describe_qwen3vl_tower(const Patches& p) {
  const VitLayer vit{layer_norm(p.root).biased(), Activation::Gelu, qwen_tower_rope(p.root)};
  Value x = p.embedded(p.pixels());
  x = x + p.positions([side = p.side_of_positions()](Size grid, int column, int row) {
    const auto place = [=](int index, int count) { return index * (side - 1.0) / std::max(count - 1, 1); };
    return bilinear_taps(side, place(column, grid.width), place(row, grid.height));
  });

  std::vector<Value> rows;
  for (const Builder layer : p.v.layers()) {
    x = vit(layer, x);
    const std::string name = fmt::format("deepstack.{}", layer.index());
    if (!p.v.has(name + ".norm.weight")) continue;
    const Value group = vit.norm(p.v, name + ".norm", p.joined(x, name));
    rows.push_back(gelu_projector(p.v, name + ".fc1", name + ".fc2", group, group.width));
  }
  rows.insert(rows.begin(), qwen_merger(p, vit.norm, x));
  return concat(rows);
}

void rename_both(Mapping& m, const std::string& from, const std::string& to) {
  for (const char* ending : {".weight", ".bias"}) m.rename(from + ending, to + ending);
}

void map_qwen_tower(Mapping& m, const TowerSources& sources, int image_size) {
  m.alias("num_hidden_layers", "depth");
  m.alias("num_attention_heads", "num_heads");
  map_tower_sizes(m, image_size, m["out_hidden_size"].positive(), 1e-6);
  m.expect("temporal_patch_size", 2);
  m.set_count("spatial_merge_size", m["spatial_merge_size"].get(2));
  const Field processor = sources.processor;
  if (const Field least = processor["min_pixels"].otherwise(processor["size"]["shortest_edge"]))
    m.set_count("image_min_pixels", least);
  if (const Field most = processor["max_pixels"].otherwise(processor["size"]["longest_edge"]))
    m.set_count("image_max_pixels", most);
  for (const int frame : {0, 1}) {
    m.tensor("visual.patch_embed.proj.weight", frame == 0 ? "v.patch_embd.weight" : "v.patch_embd.weight.1",
             [frame](const View& kernel) { return kernel.pick(2, frame); });
  }
}

void map_qwen25vl(Mapping& m, const TowerSources& sources) {
  map_qwen_tower(m, sources, 560);
  m.expect_activation("silu");
  m.set_count("window_size", m["window_size"].get(112));
  const std::vector<Field> full = m["fullatt_block_indexes"].some_elements();
  const int period = full[0].get<int>() + 1;
  bool is_periodic = period > 0 && std::ssize(full) == m.layers() / period;
  for (int i = 0; is_periodic && i < std::ssize(full); ++i)
    is_periodic = full[i].get<int>() == (i + 1) * period - 1;
  if (!is_periodic) m["fullatt_block_indexes"].refuse("they should be evenly spaced");
  m.set_count("n_wa_pattern", period);

  map_vit_layer(m, "visual.blocks", {"norm1", "norm2", "mlp.up_proj", "mlp.down_proj", "attn.proj"});
  for (int i = 0; const char* site : {"attn_q", "attn_k", "attn_v"}) {
    m.tensor("attn.qkv", site,
             [third = i++](const View& all) { return all.unfold(0, {3, -1}).pick(0, third); });
  }
  m.tensor("visual.merger.ln_q", "v.post_ln");
  rename_both(m, "visual.merger.mlp.0", "mm.0");
  rename_both(m, "visual.merger.mlp.2", "mm.2");
}

void map_qwen3vl_tower(Mapping& m, const TowerSources& sources) {
  const auto side = static_cast<int>(std::sqrt(m["num_position_embeddings"].positive()));
  map_qwen_tower(m, sources, side * static_cast<int>(m["patch_size"].integer(1, 256)));
  m.expect_activation("gelu_pytorch_tanh");
  map_vit_layer(m, "visual.blocks", {"norm1", "norm2", "mlp.linear_fc1", "mlp.linear_fc2", "attn.proj"});
  m.tensor("attn.qkv", "attn_qkv");
  m.tensor("visual.patch_embed.proj.bias", "v.patch_embd.bias");
  m.tensor("visual.pos_embed", "v.position_embd");
  m.tensor("visual.merger.norm", "v.post_ln");
  m.tensor("visual.merger.linear_fc1", "mm.0");
  m.tensor("visual.merger.linear_fc2", "mm.2");

  std::vector<bool> is_deepstack(m.layers());
  for (int i = 0; const Field& index : m["deepstack_visual_indexes"].elements()) {
    const int64_t layer = index.integer(0, m.layers() - 1);
    is_deepstack[layer] = true;
    for (const auto& [from, to] : {std::pair{"norm", "norm"}, {"linear_fc1", "fc1"}, {"linear_fc2", "fc2"}})
      rename_both(m, fmt::format("visual.deepstack_merger_list.{}.{}", i, from),
                  fmt::format("v.deepstack.{}.{}", layer, to));
    ++i;
  }
  m.set("is_deepstack_layers", is_deepstack);
}

}  // namespace

extern const TowerKind qwen25vl_tower{"qwen2.5vl_merger",
                                      qwen25vl_processor,
                                      describe_qwen25vl,
                                      {map_qwen25vl, {"Qwen2_5_VLForConditionalGeneration"}, {"visual"}}};
extern const TowerKind qwen3vl_tower{
    "qwen3vl_merger",
    qwen_processor,
    describe_qwen3vl_tower,
    {map_qwen3vl_tower,
     {"Qwen3VLForConditionalGeneration", "Qwen3VLMoeForConditionalGeneration",
      "Qwen3_5ForConditionalGeneration", "Qwen3_5MoeForConditionalGeneration"},
     {"visual"}}};

}  // namespace norma::models

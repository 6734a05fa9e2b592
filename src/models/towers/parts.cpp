#include "models/towers/parts.h"

#include <algorithm>
#include <cmath>

namespace norma::models {

namespace {

using namespace blocks;

int rows_of_tensor(Builder b, std::string_view name) {
  const gguf::Tensor* tensor = b.file().find(b.full_name(name));
  if (tensor == nullptr || tensor->shape.size() < 2 || tensor->shape[1] < 1 || tensor->shape[1] > 1 << 24)
    fail("the tower has no matrix '{}'", b.full_name(name));
  return static_cast<int>(tensor->shape[1]);
}

}  // namespace

int TowerSettings::size(std::string_view key, int most, std::optional<int> fallback) const {
  const std::string name = fmt::format("clip.vision.{}", key);
  const int value = fallback ? metadata.get(name, *fallback) : metadata.get<int>(name);
  if (value < 1 || value > most) fail("key '{}' is {}, outside 1 to {}", name, value, most);
  return value;
}

int TowerSettings::fixed_side(int merge) const {
  const int pixels = size("image_size", 4096);
  if (pixels % (patch() * merge) != 0)
    fail("groups of {} patches of {} pixels do not fill an image of {}", merge, patch(), pixels);
  return pixels / patch();
}

Value Patches::pixels() const {
  return root.input(tower_port::pixels, 3 * processor_.patch * processor_.patch);
}

Value Patches::embedded(Value pixels) const {
  const gguf::Shape shape{processor_.patch, processor_.patch, 3, width};
  plan::Floats kernel = v.floats("patch_embd.weight", shape);
  const plan::Floats second = v.floats_if_present("patch_embd.weight.1", shape);
  std::ranges::transform(second, kernel, kernel.begin(), std::plus{});
  const plan::Floats bias = v.floats_if_present("patch_embd.bias", {width});
  return matmul({v.own_matrix(std::move(kernel), pixels.width), 1, bias}, pixels).named(v, "patch_embd");
}

int Patches::side_of_positions() const {
  const int rows = rows_of_tensor(v, "position_embd.weight");
  const auto side = static_cast<int>(std::sqrt(rows));
  if (side * side != rows) fail("tensor 'v.position_embd.weight' has {} rows, which make no square", rows);
  return side;
}

Value Patches::positions(decltype(LearnedPositions::taps) taps, int tables) const {
  const int rows = rows_of_tensor(v, "position_embd.weight");
  positions_ = {v.matrix("position_embd.weight", width, rows, tables), std::move(taps)};
  return root.input(tower_port::positions, width);
}

Value Patches::joined(Value x, std::string_view name) const {
  if (int64_t{x.width} * group() > 1 << 24)
    fail("{} patches of {} values are too many to join", group(), x.width);
  root.output(name, x);
  return root.input(name, x.width * group());
}

Value Patches::joined_by_channel(Value x) const {
  const Value by_patch = joined(x);
  plan::Rearrange op;
  for (int i = 0; i < by_patch.width; ++i) op.pieces.push_back({0, i % group() * x.width + i / group(), 1});
  return plan::apply(std::move(op), {by_patch}, by_patch.width);
}

Value Patches::pooled(Value x) const {
  const Value all = joined(x);
  Value sum = slice(all, 0, x.width);
  for (int i = 1; i < group(); ++i) sum = sum + slice(all, i * x.width, x.width);
  return sum * (1.0f / static_cast<float>(group()));
}

plan::Rope axial_rope(Builder b, RopeLayout layout, float base, int first_axis) {
  plan::Rope op{.layout = layout, .head_size = key_size_of(b)};
  const int pairs = op.head_size / 4;
  if (pairs == 0 || op.head_size % 4 != 0) fail("2-D RoPE cannot turn a head of {} values", op.head_size);
  for (const int axis : {first_axis, 1 - first_axis}) {
    for (int pair = 0; pair < pairs; ++pair) {
      op.rotation.frequencies.push_back(std::pow(double{base}, -static_cast<double>(pair) / pairs));
      op.axes.push_back(axis);
    }
  }
  return op;
}

Value VitLayer::operator()(Builder layer, Value x, bool is_in_windows) const {
  Qkv qkv = project_qkv(layer, norm(layer, "ln1", x));
  if (rope) {
    qkv.q = plan::rope(*rope, qkv.q).named(layer, "attn_q_rope");
    qkv.k = plan::rope(*rope, qkv.k).named(layer, "attn_k_rope");
  }
  const Value heads = attend_both_ways(qkv, {.is_in_windows = is_in_windows});
  x = x + linear(layer, "attn_out", heads, x.width, Presence::Optional);
  const auto ffn = layer.has("ffn_gate.weight") ? gated_ffn : plain_ffn;
  return x + ffn(layer, norm(layer, "ln2", x), activation, Presence::Optional);
}

NormStyle tower_rms_norm(Builder b) { return {NormStyle::Function::Rms, layer_norm(b).epsilon}; }

Value gelu_projector(Builder b, std::string_view first, std::string_view second, Value x, int inner) {
  return projection(b, second, activate(exact_gelu(b), linear(b, first, x, inner, Presence::Optional)));
}

Value projection(Builder b, std::string_view name, Value x) {
  return linear(b, name, x, rows_of_tensor(b, fmt::format("{}.weight", name)), Presence::Optional);
}

LearnedPositions::Taps bilinear_taps(int side, double x, double y) {
  LearnedPositions::Taps taps;
  for (const double row : {std::floor(y), std::floor(y) + 1}) {
    for (const double column : {std::floor(x), std::floor(x) + 1}) {
      if (std::min(row, column) < 0 || std::max(row, column) >= side) continue;
      const double weight = (1 - std::abs(y - row)) * (1 - std::abs(x - column));
      taps.push_back({static_cast<int>(row * side + column), static_cast<float>(weight)});
    }
  }
  return taps;
}

Layout single_view(Size grid, int unit, int most, std::string opening, std::string closing) {
  int& longer = grid.width >= grid.height ? grid.width : grid.height;
  int& shorter = grid.width >= grid.height ? grid.height : grid.width;
  shorter = std::clamp(shorter, 1, most);
  longer = std::clamp(longer, 1, most / shorter);
  return {{grid * unit}, {{std::move(opening), grid}}, std::move(closing)};
}

void map_tower_sizes(Mapping& m, int image_size, int outputs, double epsilon) {
  m.set_count("block_count", m.layers());
  m.set_count("embedding_length", m.width());
  m.set_count("feed_forward_length", m["intermediate_size"]);
  m.set_count("attention.head_count", m.heads());
  m.set_count("patch_size", m["patch_size"]);
  m.set_count("image_size", image_size);
  m.set_count("projection_dim", outputs);
  m.set_real("attention.layer_norm_epsilon", epsilon);
}

void map_vit_layer(Mapping& m, std::string_view list, const std::array<std::string_view, 5>& names) {
  m.layer_list(list, 0);
  constexpr std::array sites = {"ln1", "ln2", "ffn_up", "ffn_down", "attn_out"};
  for (size_t i = 0; i < sites.size(); ++i) m.tensor(names[i], sites[i]);
}

void map_adjacent_pairs(Mapping& m, std::string_view module) {
  m.pair_adjacent(module);
  m.tensor(fmt::format("{}.v_proj", module), "attn_v");
}

}  // namespace norma::models

// Ollama keeps a tower in its model's file, under names that are nearer to the checkpoint's.

#include <algorithm>

#include "models/ollama/editor.h"
#include "models/ollama/family.h"
#include "models/ollama/translation.h"
#include "models/towers/kind.h"

namespace norma::models::ollama {
namespace {

/// Parts of tensors' names. No two families spell different tensors alike.
constexpr Rename tower_tensors[] = {
    {"model.vision_tower.", "v."},
    {"v.patch_embedding.", "v.patch_embd."},
    {"v.patch_embed.", "v.patch_embd."},
    {"v.patch_conv.", "v.patch_embd."},
    {"v.patch_embd_0.weight", "v.patch_embd.weight"},
    {"v.patch_embd_1.weight", "v.patch_embd.weight.1"},
    {"v.position_embedding.", "v.position_embd."},
    {"v.pos_embed.", "v.position_embd."},
    {"v.encoder_norm.", "v.pre_ln."},
    {"v.post_layernorm.", "v.post_ln."},
    {"v.merger.norm.", "v.post_ln."},
    {"v.merger.ln_q.", "v.post_ln."},
    {"v.merger.linear_fc1.", "mm.0."},
    {"v.merger.linear_fc2.", "mm.2."},
    {"v.merger.mlp.", "mm."},
    {".layer_norm1.", ".ln1."},
    {".layer_norm2.", ".ln2."},
    {".norm1.", ".ln1."},
    {".norm2.", ".ln2."},
    {".attn_norm.", ".ln1."},
    {".ffn_norm.", ".ln2."},
    {".attn_output.", ".attn_out."},
    {".mlp.fc1.", ".ffn_up."},
    {".mlp.fc2.", ".ffn_down."},
    {".mlp.linear_fc1.", ".ffn_up."},
    {".mlp.linear_fc2.", ".ffn_down."},
    {".linear_fc", ".fc"},
    {"mm.mm_", "mm."},
    {"mm.linear_", "mm."},
    {"mm.norm.", "mm.input_norm."},
    {".merging_layer.", "."},
};

void supply_colours(Editor& e, const std::vector<float>& mean, const std::vector<float>& deviation) {
  e.supply("image_mean", mean);
  e.supply("image_std", deviation);
}

void supply_clip_colours(Editor& e) {
  supply_colours(e, {0.48145466f, 0.4578275f, 0.40821073f}, {0.26862954f, 0.26130258f, 0.27577711f});
}

void supply_halves(Editor& e) { supply_colours(e, {0.5f, 0.5f, 0.5f}, {0.5f, 0.5f, 0.5f}); }

void complete_gemma4_tower(Editor& e) { supply_colours(e, {0, 0, 0}, {1, 1, 1}); }

void complete_pixtral(Editor& e) {
  supply_clip_colours(e);
  e.supply("attention.layer_norm_epsilon", 1e-5f);
  e.supply("spatial_merge_size", e.stored().metadata().get("mistral3.spatial_merge_size", 2));
  e.set("rope.turns_halves", true);  // The queries' and keys' rows are in the checkpoint's order.
}

void complete_qwen25vl_tower(Editor& e) {
  supply_clip_colours(e);
  const auto full = e.find<std::vector<int>>("fullatt_block_indexes").value_or(std::vector<int>{});
  e.set("n_wa_pattern", full.empty() ? int64_t{8} : int64_t{full[0]} + 1);
}

/// For each output and colour, the kernel has one frame's square and then the other's.
void split_frames(Editor& e) {
  std::vector<gguf::Tensor>& tensors = e.tensors();
  const auto both = std::ranges::find(tensors, "v.patch_embd.weight", &gguf::Tensor::name);
  if (both == tensors.end() || both->shape.size() != 4 || both->shape[2] != 2 || both->shape[3] % 3 != 0)
    return;
  const gguf::Tensor whole = std::move(*both);
  tensors.erase(both);
  const size_t square = gguf::row_bytes(whole.type, whole.shape[0]) * whole.shape[1];
  for (const size_t frame : {0, 1}) {
    const std::span<std::byte> data = e.allocate(whole.data.size() / 2);
    for (size_t at = 0; at < data.size(); at += square)
      e.stored().read(whole.data.subspan(2 * at + frame * square, square), &data[at]);
    tensors.push_back({frame == 0 ? whole.name : whole.name + ".1",
                       whole.type,
                       {whole.shape[0], whole.shape[1], 3, whole.shape[3] / 3},
                       data});
  }
}

void complete_qwen3vl_tower(Editor& e) {
  supply_halves(e);
  split_frames(e);
  const auto layers = e.find<std::vector<int>>("deepstack_visual_indexes").value_or(std::vector<int>{});
  for (gguf::Tensor& tensor : e.tensors()) {
    for (size_t i = 0; i < layers.size() && tensor.name.starts_with("v.deepstack_"); ++i)
      replace_part(tensor.name, fmt::format("v.deepstack_merger.{}.", i),
                   fmt::format("v.deepstack.{}.", layers[i]));
  }
}

struct TowerFamily {
  std::string_view architecture;
  std::string_view type;
  void (*complete)(Editor&);
};

constexpr TowerFamily tower_families[] = {
    {"gemma3", "gemma3", supply_halves},
    {"gemma4", "gemma4v", complete_gemma4_tower},
    {"mistral3", "pixtral", complete_pixtral},
    {"qwen25vl", "qwen2.5vl_merger", complete_qwen25vl_tower},
    {"qwen3vl", "qwen3vl_merger", complete_qwen3vl_tower},
    {"qwen3vlmoe", "qwen3vl_merger", complete_qwen3vl_tower},
    {"qwen35", "qwen3vl_merger", complete_qwen3vl_tower},
    {"qwen35moe", "qwen3vl_merger", complete_qwen3vl_tower},
};

gguf::Metadata tower_keys(const gguf::Metadata& stored, const TowerFamily& family) {
  gguf::Metadata metadata;
  metadata.set("general.architecture", "clip");
  metadata.set("clip.projector_type", family.type);
  for (const auto& [key, value] : stored.entries()) {
    std::string name = key;
    if (replace_part(name, fmt::format("{}.vision.", family.architecture), "clip.vision."))
      metadata.set(name, value);
    if (key == fmt::format("{}.embedding_length", family.architecture))
      metadata.set("clip.vision.projection_dim", value);
  }
  return metadata;
}

}  // namespace

std::optional<gguf::File> tower_within(const gguf::File& stored) {
  const auto* family =
      std::ranges::find(tower_families, stored.metadata().get<std::string_view>("general.architecture"),
                        &TowerFamily::architecture);
  if (family == std::end(tower_families)) return std::nullopt;
  std::vector<gguf::Tensor> tensors;
  for (gguf::Tensor tensor : stored.tensors()) {
    // Gemma 4's bounds may be there a second time, in one tensor.
    if (tensor.name.starts_with("blk.") || tensor.name == "v.clamp_data") continue;
    for (const auto& [from, to] : tower_tensors) replace_part(tensor.name, from, to);
    if (tensor.name.starts_with("v.") || tensor.name.starts_with("mm.")) tensors.push_back(std::move(tensor));
  }
  if (tensors.empty()) return std::nullopt;

  Editor editor(stored, "clip.vision", tower_keys(stored.metadata(), *family), std::move(tensors));
  family->complete(editor);
  editor.supply("attention.layer_norm_epsilon", 1e-6f);
  return std::move(editor).finished();
}

}  // namespace norma::models::ollama

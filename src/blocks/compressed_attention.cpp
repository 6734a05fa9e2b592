#include "blocks/compressed_attention.h"

#include <algorithm>

#include "base/error.h"
#include "blocks/latent_attention.h"

namespace norma::blocks {
namespace {

Value with_ends_rotated(Value x, plan::Rotation rotation, int size, int delay = 0) {
  const int first = size - 2 * static_cast<int>(rotation.frequencies.size());
  return rope({RopeLayout::Adjacent, std::move(rotation), size, first, std::nullopt, delay}, x);
}

/// Each group of heads has a low-rank projection of its own, and one more joins them.
Value grouped_output(Builder layer, Value heads) {
  const int groups = layer.size("attention.output_group_count");
  const int rank = layer.size("attention.output_lora_rank");
  if (heads.width % groups != 0) fail("a row of {} values does not divide by {} groups", heads.width, groups);
  const int inputs = heads.width / groups;
  const int outputs = width_of_heads(groups, rank);

  // Files have the groups' matrices as a stack, or end to end.
  constexpr std::string_view name = "attn_output_a.weight";
  const gguf::Tensor* stored = layer.file().find(layer.full_name(name));
  const bool is_stack = stored != nullptr && stored->shape.size() > 2 && stored->shape[2] > 1;
  plan::Matrix stack =
      is_stack ? layer.matrix(name, inputs, rank, groups) : layer.matrix(name, inputs, outputs);
  stack = {stack.type, inputs, rank, groups, stack.row_bytes() * rank, stack.data};

  const Value narrow = head_matmul(layer, stack, heads).named(layer, "attn_output_a");
  return linear(layer, "attn_output_b", narrow, layer.size("embedding_length"));
}

}  // namespace

Value CompressedAttention::rotated(Value x, int size) const { return with_ends_rotated(x, rotation, size); }

Value CompressedAttention::compress_query(Value x) const {
  return norm(layer, "attn_q_a_norm", linear(layer, "attn_q_a", x, layer.size("attention.q_lora_rank")));
}

Value CompressedAttention::queries(Value compressed_query) const {
  const int width = width_of_heads(layer.size("attention.head_count"), head_size);
  return linear(layer, "attn_q_b", compressed_query, width);
}

Value CompressedAttention::cache_blocks(Value pooled) const {
  return store_blocks(with_ends_rotated(pooled, rotation, pooled.width, block - 1), block);
}

CompressedAttention::Indexer CompressedAttention::indexer(Value x, Value compressed_query) const {
  const int heads = layer.size("attention.indexer.head_count");
  const int size = layer.size("attention.indexer.key_length");
  // As trained the weights are divided by sqrt(heads * size), which cannot change the order of the blocks.
  return {rotated(linear(layer, "indexer.attn_q_b", compressed_query, width_of_heads(heads, size)), size),
          linear(layer, "indexer.proj", x, heads)};
}

int CompressedAttention::selected_count() const {
  return std::min(layer.size("attention.indexer.top_k"), std::max(1, layer.context() / block));
}

Value CompressedAttention::operator()(Value x, Value q, std::optional<Value> blocks,
                                      std::optional<Value> selection) const {
  const Value kv = rotated(norm(layer, "attn_kv_a_norm", linear(layer, "attn_kv", x, head_size)), head_size);
  const Value cache = store_kv(kv, kv, 1).named(layer, "attn_cache");
  const Scores scores{.mask = plan::Window{layer.size("attention.sliding_window")},
                      .sinks = layer.floats("attn_sinks.weight", {q.width / head_size})};
  Value heads = attend_to_cache(layer, rotated(q, head_size).named(layer, "attn_q_rope"), cache, scores);
  if (blocks) heads = widened_to(*blocks, selection, heads).named(layer, "attn");

  // The values were rotated, being keys too. Turning the result back leaves only their distances.
  plan::Rotation back = rotation;
  for (double& frequency : back.frequencies) frequency = -frequency;
  return grouped_output(layer, with_ends_rotated(heads, std::move(back), head_size));
}

CompressedAttention compressed_attention(Builder layer) {
  constexpr std::string_view ratios = "attention.compress_ratios";
  if (!layer.has_key(ratios)) fail("the model has no key '{}'", layer.full_key(ratios));
  const int block = layer.count(ratios);

  // Only the layers with blocks are stretched. They have a base of their own, and YaRN gives them no gain.
  RopeStyle style = rope_style_before_yarn_gain(layer, RopeLayout::Adjacent);
  if (style.gain != 1 && !layer.follows_llama_cpp())
    fail("key '{}' is {}, but only 1 is supported", layer.full_key("rope.scaling.attn_factor"), style.gain);
  const auto blocks_base = layer.get<float>("attention.compress_rope_freq_base");
  if (block > 0) style.base = blocks_base;
  return {layer,
          rms_norm(layer),
          block,
          key_size_of(layer),
          {(block > 0 ? style : style.unscaled()).rotation().frequencies}};
}

}  // namespace norma::blocks

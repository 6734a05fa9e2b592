// Qwen 3.5. Most layers are gated delta nets, and the rest gated attention.

#include <numeric>

#include "base/error.h"
#include "blocks/attention.h"
#include "blocks/delta_net.h"
#include "blocks/feed_forward.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

/// Pairs take turns at three axes, each up to its share. Text has its position on all three, and 0 on the
/// fourth, which gets the pairs left over.
plan::Rotation text_rotation(Builder b) {
  const auto shares = b.get<std::vector<int>>("rope.dimension_sections");
  const int64_t period = std::reduce(shares.begin(), shares.end(), int64_t{0});
  if (shares.size() != 4 || period <= 0) {
    fail("key '{}' must hold 4 sizes, not all 0", b.full_key("rope.dimension_sections"));
  }
  plan::Rotation rotation = rope_style(b, RopeLayout::Halves).rotation();
  for (int pair = 0; pair < std::ssize(rotation.frequencies); ++pair) {
    const int64_t turn = pair % period;
    if (turn / 3 >= shares[turn % 3]) rotation.frequencies[pair] = 0;
  }
  return rotation;
}

Value qwen35_attention(Builder layer, Value x, const NormStyle& norm, const plan::Rotation& rotation) {
  const Heads heads = heads_of(layer);
  const int size = heads.key_size;
  const auto positioned = [&](std::string_view name, Value value) {
    const Value normed = norm.per_head(layer, fmt::format("{}_norm", name), value, size);
    return rope({RopeLayout::Halves, rotation, size}, normed)
        .named(layer.full_name(fmt::format("{}_rope", name)));
  };
  // Each head's query is followed by its gate.
  const Qkv projected = project_qkv(layer, x, {2 * heads.count, heads.kv_count, size, heads.value_size});
  const Value q = positioned("attn_q", slice(projected.q, 0, size, heads.count));
  const Value attended = attend({layer, heads, q, positioned("attn_k", projected.k), projected.v});
  return attention_output(layer,
                          glu(Activation::Sigmoid, slice(projected.q, size, size, heads.count), attended));
}

bool is_recurrent(Builder layer) {
  if (const auto listed = layer.flag("attention.recurrent_layers")) return *listed;
  return (layer.index() + 1) % layer.size("full_attention_interval", 4) != 0;
}

Value describe_qwen35(Builder b) {
  const NormStyle norm = rms_norm(b);
  const plan::Rotation rotation = text_rotation(b);
  b.ignore("cls.output.");  // It projects embeddings, and has no part in the logits.

  Value x = embed_tokens(b);
  for (const Builder layer : b.decoder_layers()) {
    const Value h = norm(layer, "attn_norm", x);
    x = x + (is_recurrent(layer) ? delta_net(layer, h, norm) : qwen35_attention(layer, h, norm, rotation));
    x = x + gated_ffn(layer, norm(layer, "post_attention_norm", x), Activation::Silu);
  }
  return head(b, norm(b, "output_norm", x));
}

}  // namespace

extern const Architecture qwen35{"qwen35", describe_qwen35};

}  // namespace norma::models

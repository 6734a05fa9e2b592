// DeepSeek V4.1. Its layers share their blocks, and their choice of them. A sublayer reads the residual
// streams by the gates of the sublayer before it, and a few layers recall the last tokens' n-grams (Engram).

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "blocks/clamped_experts.h"
#include "blocks/compressed_attention.h"
#include "blocks/hyper_connections.h"
#include "blocks/ngrams.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

bool deepseek41_lists(Builder layer, std::string_view key) {
  return std::ranges::count(layer.get<std::vector<int>>(key), layer.index()) > 0;
}

/// Attention, with what the layers so far have left for later ones.
class Deepseek41Attention {
 public:
  Value operator()(Builder layer, Value x) {
    const CompressedAttention attention = compressed_attention(layer);
    const Value query = attention.compress_query(x);
    if (attention.block == 0) return attention(x, attention.queries(query));

    if (deepseek41_lists(layer, "attention.kv_source_layers")) source_ = compress(attention, x);
    if (!source_ || source_->block != attention.block)
      fail("layer {} needs blocks of {}, which its source layer does not make", layer.index(),
           attention.block);
    if (deepseek41_lists(layer, "attention.indexer.source_layers"))
      source_->selection = select(attention, attention.indexer(x, query), source_->index_keys);
    if (!source_->selection) fail("layer {} has no indexer's choice of its blocks", layer.index());
    return attention(x, attention.queries(query), source_->blocks, source_->selection);
  }

 private:
  struct Source {
    int block;
    Value blocks;
    Value index_keys;
    std::optional<Value> selection = {};
  };

  static Source compress(const CompressedAttention& attention, Value x) {
    const Builder layer = attention.layer;
    if (attention.block > 2)
      fail("layer {} has blocks of {}; the limit is 2", layer.index(), attention.block);
    Value pooled = linear(layer, "attn_compressor_kv", x, attention.head_size);
    if (attention.block > 1) {
      const Value gates = linear(layer, "attn_compressor_gate", x, pooled.width);
      pooled = pool_blocks({attention.block, plan::Floats(size_t{2} * pooled.width)}, pooled, gates);
    }
    const Value latent = attention.norm(layer, "attn_compressor_norm", pooled);
    const Value key = linear(layer, "indexer.attn_k", latent, layer.size("attention.indexer.key_length"));
    return {attention.block, attention.cache_blocks(latent),
            attention.cache_blocks(attention.norm(layer, "indexer.k_norm", key))};
  }

  /// One indexer also names candidates, in groups, and those after it choose only among them.
  Value select(const CompressedAttention& attention, const CompressedAttention::Indexer& indexer,
               Value keys) {
    const Builder layer = attention.layer;
    const int count = attention.selected_count();
    const int proposer = layer.get("attention.indexer.candidate_source_layer", -1);
    if (proposer >= 0 && proposer < layer.index() && (!candidates_ || candidates_block_ != attention.block))
      fail("layer {} names no candidates among blocks of {}", proposer, attention.block);
    const Value best = select_blocks({}, indexer.queries, indexer.head_weights, keys, count, candidates_);
    best.named(layer, "indexer");
    if (layer.index() != proposer) return best;

    const int blocks = std::max(1, layer.context() / attention.block);
    const int group = std::min(layer.size("attention.indexer.candidate_block_size"), blocks);
    const int groups =
        std::min(layer.size("attention.indexer.candidate_top_k_blocks"), (blocks - 1) / group + 1);
    if (groups * group < blocks && (groups - 1) * group + 1 < count)
      fail("{} groups of {} candidates may be fewer than the {} blocks to choose", groups, group, count);
    candidates_ = select_blocks({group, true}, indexer.queries, indexer.head_weights, keys, groups);
    candidates_->named(layer, "indexer_candidates");
    candidates_block_ = attention.block;
    return best;
  }

  std::optional<Source> source_;
  std::optional<Value> candidates_;
  int candidates_block_ = 0;
};

Value deepseek41_ngrams(Builder layer, int turn) {
  plan::EmbedNgrams op = ngram_hashes(layer, turn);
  op.boundary = layer.get<int>("engram.pad_token_id");
  op.spellings = layer.get<std::vector<int>>("engram.token_map");
  return embed_ngrams(layer, std::move(op)).named(layer, "engram");
}

/// The n-grams give each stream a key, and all of them one value. A stream takes it as far as it agrees with
/// its key.
Value deepseek41_recall(Builder layer, const HyperConnections& streams, Value ngrams, Value x) {
  const int width = x.width / streams.count;
  const Value recalled = linear(layer, "engram_kv", ngrams, x.width + width);
  const Value keys = streams.norm.per_head(layer, "engram_key_norm", slice(recalled, 0, x.width), width);
  const Value queries = streams.norm.per_head(layer, "engram_query_norm", x, width);
  const Value gains = constant(layer, layer.floats("engram_gate.weight", {width, streams.count}));
  const Value gates = recall_gates(queries * keys * gains, streams.count);
  return mix_parts(slice(recalled, x.width, width), gates, 1);
}

Value deepseek41_ffn(Builder layer, Value x) {
  plan::Route route = with_selection_bias(layer, root_of_softplus_routing(layer));
  if (route.used == 1) route.renormalise = false;
  const Value routed = clamped_experts(layer, x, choose_experts(layer, x, route));
  return routed + clamped_shared_experts(layer, x);
}

Value describe_deepseek41(Builder b) {
  const NormStyle norm = rms_norm(b);
  const HyperConnections streams = hyper_connections(b);
  const auto recalling = b.get<std::vector<int>>("ple.layers", {});
  Deepseek41Attention attention;

  Value x = streams.spread(embed_tokens(b));
  std::optional<StreamGates> before;
  const auto read = [&] { return before ? before->read(x) : slice(x, 0, x.width / streams.count); };
  for (const Builder layer : b.layers()) {
    const int turn = static_cast<int>(std::ranges::find(recalling, layer.index()) - recalling.begin());
    if (turn < std::ssize(recalling))
      x = x + deepseek41_recall(layer, streams, deepseek41_ngrams(layer, turn), x);

    Value result = attention(layer, norm(layer, "attn_norm", read()));
    before = streams.gates(layer, "hc_attn", x);
    x = before->written(x, result);

    result = deepseek41_ffn(layer, norm(layer, "ffn_norm", read()));
    before = streams.gates(layer, "hc_ffn", x);
    x = before->written(x, result);
  }
  return head(b, norm(b, "output_norm", read()));
}

}  // namespace

extern const Architecture deepseek41{"deepseek41", describe_deepseek41};

}  // namespace norma::models

#include "blocks/ngrams.h"

#include <cmath>
#include <utility>

#include "base/error.h"

namespace norma::blocks {
namespace {

/// Its rows may be more than the heads use.
plan::Matrix ngram_table(Builder b) {
  constexpr std::string_view name = "per_layer_token_embd.weight";
  const gguf::Tensor* table = b.file().find(name);
  const int64_t rows = table != nullptr && table->shape.size() > 1 ? table->shape[1] : 1;
  if (!std::in_range<int>(rows)) fail("tensor '{}' has too many rows", name);
  return b.root().matrix(name, b.size("embedding_length_per_layer_input"), static_cast<int>(rows));
}

}  // namespace

plan::EmbedNgrams ngram_hashes(Builder b, int turn) {
  const int64_t length = b.size("ple.ngram_size");
  const int each = b.size("ple.heads_per_ngram");
  const int64_t heads = (length - 1) * each;
  const auto multipliers = b.get<std::vector<int64_t>>("ple.layer_multipliers");
  const auto offsets = b.get<std::vector<int>>("ple.head_offsets");
  const auto sizes = b.get<std::vector<int>>("ple.head_vocab_sizes");
  const auto lists = [&](const auto& list, int64_t count) { return std::ssize(list) / (turn + 1) >= count; };
  if (!lists(multipliers, length) || !lists(offsets, heads) || !lists(sizes, heads)) {
    fail("the keys '{}' do not list {} multipliers and {} heads for each layer that recalls n-grams",
         b.full_key("ple.*"), length, heads);
  }

  plan::EmbedNgrams op{
      .table = ngram_table(b),
      .multipliers = {multipliers.begin() + turn * length, multipliers.begin() + (turn + 1) * length}};
  for (int head = 0; head < heads; ++head)
    op.heads.push_back({2 + head / each, offsets[turn * heads + head], sizes[turn * heads + head]});
  return op;
}

Value recall_gates(Value products, int streams) {
  const int width = products.width / streams;
  const Value agreement = sum_parts(products, streams) * (1 / std::sqrt(static_cast<float>(width)));
  return activate(plan::Activation::Sigmoid, signed_root(agreement, 1e-6f));
}

}  // namespace norma::blocks

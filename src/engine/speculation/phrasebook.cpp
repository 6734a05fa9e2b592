#include "engine/speculation/phrasebook.h"

#include <algorithm>

namespace norma::engine {
namespace {

constexpr size_t longest_context = 3;

struct StockPhrase {
  const char* context;
  const char* next;
  int percent;
};

/// In order of context.
constexpr StockPhrase stock_phrases[] = {
#include "phrases.inc"
};

}  // namespace

void Phrasebook::vote(std::span<const Token> text, Ballot& ballot) const {
  if (!tokenizer_) return;
  const auto context_of = [](const StockPhrase& phrase) { return std::string_view(phrase.context); };
  std::string context;
  for (size_t length = 1; length <= std::min(longest_context, text.size()); ++length) {
    const Token token = text[text.size() - length];
    if (token >= tokenizer_->size()) break;
    context.insert(0, tokenizer_->bytes(token));
    for (const StockPhrase& phrase : std::ranges::equal_range(stock_phrases, context, {}, context_of)) {
      const Hint hint{first_token(&phrase - stock_phrases), static_cast<float>(phrase.percent) / 100};
      ballot.add(Source::phrase, static_cast<int>(length) - 1, hint);
    }
  }
}

Token Phrasebook::first_token(size_t phrase) const {
  first_tokens_.resize(std::size(stock_phrases), -1);
  Token& token = first_tokens_[phrase];
  if (token >= 0) return token;
  const std::vector<Token> tokens = tokenizer_->encode(
      stock_phrases[phrase].next, {.add_special = false, .parse_special = false, .add_space = false});
  return token = tokens.empty() ? 0 : tokens.front();
}

}  // namespace norma::engine

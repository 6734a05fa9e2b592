#include "grammar/lexicon.h"

#include <optional>

#include "grammar/char_set.h"

namespace norma::grammar {
namespace {

bool is_text_token(const text::Vocabulary& vocabulary, Token token) {
  if (vocabulary.bytes(token).empty() || vocabulary.is_control(token)) return false;
  return !vocabulary.ends_generation(token);
}

/// In characters. None unless all are plain.
std::optional<size_t> plain_length(std::string_view bytes) {
  const CharSet& plain = plain_characters();
  size_t length = 0;
  for (; !bytes.empty(); ++length) {
    const text::Utf8Character next = text::first_character(bytes);
    if (next.status != text::Utf8Character::Status::valid || !plain.contains(next.code)) return std::nullopt;
    bytes.remove_prefix(next.size);
  }
  return length;
}

}  // namespace

Lexicon::Lexicon(const text::Tokenizer& tokenizer) {
  const text::Vocabulary& vocabulary = tokenizer.vocabulary();
  std::vector masks(kLongestShortToken + 1, text::TokenMask(vocabulary.size()));
  std::vector<Token> short_plain;
  std::vector<Token> others;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (!is_text_token(vocabulary, token)) continue;
    const std::optional<size_t> length = plain_length(vocabulary.bytes(token));
    if (length && *length <= kLongestShortToken) {
      masks[*length].insert(token);
      short_plain.push_back(token);
    } else {
      others.push_back(token);
    }
  }
  for (size_t length = 1; length < masks.size(); ++length) masks[length] |= masks[length - 1];
  parts_ = std::make_shared<Parts>(
      Parts{tokenizer, std::move(masks), {vocabulary, short_plain}, {vocabulary, others}});
}

bool Lexicon::is_text(Token token) const { return is_text_token(tokenizer().vocabulary(), token); }

}  // namespace norma::grammar

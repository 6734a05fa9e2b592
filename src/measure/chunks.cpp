#include "measure/chunks.h"

#include "base/error.h"
#include "text/tokenizer.h"

namespace norma::measure {
namespace {

/// Without a byte-order mark, carriage returns before line feeds, or the last line's end.
std::string plain_lines(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) plain += text[at];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

}  // namespace

Chunks Chunks::of_text(const gguf::Metadata& model, std::string_view text, int size) {
  if (size < 3) fail("the context size is {}, but a chunk must have at least 3 tokens", size);
  Chunks chunks{text::Tokenizer(model).encode(plain_lines(text), {.parse_special = false}), size};
  if (chunks.count() == 0) {
    fail("the text has {} tokens, but a chunk needs {}: use a longer text or a smaller context size",
         chunks.tokens.size(), size);
  }
  chunks.keep_first(chunks.count());
  return chunks;
}

void Chunks::keep_first(int most) {
  tokens.resize(size_t(most > 0 ? std::min(most, count()) : count()) * size);
}

std::vector<Token> Chunks::input(int index, std::optional<Token> bos) const {
  const auto chunk = std::span(tokens).subspan(size_t(index) * size, size);
  std::vector<Token> read(chunk.begin(), chunk.end());
  if (bos) read[0] = *bos;
  return read;
}

std::optional<Token> leading_token(const gguf::Metadata& model) {
  if (!text::Tokenizer::present_in(model)) return std::nullopt;
  const text::Tokenizer tokenizer(model);
  return tokenizer.adds_bos() ? tokenizer.bos() : std::nullopt;
}

}  // namespace norma::measure

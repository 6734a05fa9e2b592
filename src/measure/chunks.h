#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "norma/basics.h"

namespace norma::measure {

/// A text's tokens in runs of equal length, each of which a model reads from a fresh start.
struct Chunks {
  std::vector<Token> tokens;
  int size;

  /// Drops what does not fill a chunk.
  static Chunks of_text(const gguf::Metadata& model, std::string_view text, int size);

  int count() const { return static_cast<int>(tokens.size() / size); }

  /// Unless `most` is positive, keeps all.
  void keep_first(int most);

  /// A chunk as it is read: `bos`, if any, takes the place of its first token.
  std::vector<Token> input(int index, std::optional<Token> bos) const;
};

/// The token that the model wants before any text.
std::optional<Token> leading_token(const gguf::Metadata& model);

}  // namespace norma::measure

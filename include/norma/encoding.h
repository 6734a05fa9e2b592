#pragma once

// How text becomes tokens, and tokens text.

#include <cstddef>
#include <span>

namespace norma {

struct ByteRange {
  size_t begin;
  size_t end;
};

struct EncodeOptions {
  /// Adds BOS and EOS where the file asks for them, unless the text already has them there.
  bool add_special = true;
  /// Reads control tokens' names as those tokens. User-defined tokens are read either way.
  bool parse_special = true;
  /// Parts of the text, in order and not overlapping, that are never read as markup, not even in part.
  std::span<const ByteRange> verbatim = {};
  /// Lets SentencePiece put its space first. Turn it off for text that continues other text.
  bool add_space = true;
};

enum class ControlTokens { hide, show };

}  // namespace norma

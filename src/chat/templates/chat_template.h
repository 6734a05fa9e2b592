#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "norma/basics.h"
#include "norma/chat.h"
#include "text/tokenizer/tokenizer.h"

namespace norma::chat {

/// How a model's prompts show images.
struct ImageFormat {
  /// Markup, and then so many placeholders.
  struct Run {
    std::string markup;
    int tokens;
  };

  std::string_view mark;  ///< What its template writes for an image.
  Token placeholder;

  /// What takes the place of that mark. The last run has only markup.
  std::function<std::vector<Run>(const Image&)> runs;
};

/// A text to continue, as Model::render() describes it.
Prompt text_with_images(std::string_view text, std::span<const Image> images, const ImageFormat& format,
                        const text::Tokenizer& tokenizer);

/// Turns conversations into a model's prompts. It keeps no reference to the file, is cheap to copy, and may
/// be used from many threads.
class ChatTemplate {
 public:
  /// Whether the file has a template of its own.
  static bool present_in(const gguf::Metadata& metadata);

  /// What to tell the user who gives no template, if the file has no Jinja either.
  static std::optional<std::string> notice(const gguf::Metadata& metadata, const text::Tokenizer& tokenizer);

  /// Uses `source` if it is given (Jinja, or a built-in template's name), or else the file's template, or
  /// else the built-in one that the vocabulary shows, or else ChatML.
  ChatTemplate(const gguf::Metadata& metadata, text::Tokenizer tokenizer, std::string_view source = {});

  /// `image_format` may be null if the request has none.
  Prompt prompt(const Request& request, const ImageFormat* image_format = nullptr) const;

  /// The Jinja in use.
  std::string_view source() const;

 private:
  struct Parts;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace norma::chat

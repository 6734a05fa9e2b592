#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "chat/request.h"
#include "gguf/metadata.h"
#include "text/tokenizer.h"

namespace norma::chat {

struct ReplyPlan;

struct Prompt {
  std::string text;
  std::vector<Token> tokens;               ///< With one BOS if the template or the vocabulary wants it.
  std::shared_ptr<const ReplyPlan> reply;  ///< For chat/reply.h.
};

/// Turns conversations into a model's prompts. It keeps no reference to the file, is cheap to copy, and may
/// be used from many threads.
class ChatTemplate {
 public:
  /// Whether the file has a template of its own.
  static bool present_in(const gguf::Metadata& metadata);

  /// Uses `source` if it is given (Jinja, or the name "chatml"), or else the file's template, or else ChatML.
  ChatTemplate(const gguf::Metadata& metadata, text::Tokenizer tokenizer, std::string_view source = {});

  Prompt prompt(const Request& request) const;

  /// The Jinja in use.
  std::string_view source() const;

 private:
  struct Parts;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace norma::chat

#include "chat/chat_template.h"

#include "base/printable.h"
#include "chat/renderer.h"

namespace norma::chat {
namespace {

constexpr std::string_view kTemplateKey = "tokenizer.chat_template";

constexpr std::string_view kChatMl =
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor "
    "%}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

std::string_view chosen_source(const gguf::Metadata& metadata, std::string_view source) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (source.empty()) source = metadata.get<std::string_view>(kTemplateKey, "");
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  if (source.empty() || source == "chatml") return kChatMl;
  if (source.find('{') == source.npos) {
    fail("the chat template '{}' is neither Jinja nor 'chatml'", printable(source, 40));
  }
  return source;
}

jinja::Dict template_constants(const gguf::Metadata& metadata, const text::Tokenizer& tokenizer) {
  const auto name_of = [&](std::optional<Token> token) {
    return jinja::Text(token ? tokenizer.bytes(*token) : "");
  };
  return {{"bos_token", name_of(tokenizer.bos())},
          {"eos_token", name_of(tokenizer.eos())},
          {"unk_token", name_of(tokenizer.vocabulary().token_in_role(metadata, "unknown"))},
          {"pad_token", name_of(tokenizer.vocabulary().token_in_role(metadata, "padding"))}};
}

void keep_one_bos(std::vector<Token>& tokens, const text::Tokenizer& tokenizer) {
  size_t count = 0;
  while (count < tokens.size() && tokens[count] == tokenizer.bos()) ++count;
  if (count > 1) tokens.erase(tokens.begin() + 1, tokens.begin() + count);
  if (count == 0 && tokenizer.adds_bos()) tokens.insert(tokens.begin(), *tokenizer.bos());
}

}  // namespace

struct ChatTemplate::Parts {
  text::Tokenizer tokenizer;
  std::string source;
  Renderer renderer;
  std::optional<Renderer> function_renderer;  ///< Some files have a second template for use with functions.
};

bool ChatTemplate::present_in(const gguf::Metadata& metadata) {
  return !metadata.get<std::string_view>(kTemplateKey, "").empty();
}

ChatTemplate::ChatTemplate(const gguf::Metadata& metadata, text::Tokenizer tokenizer,
                           std::string_view source) {
  const jinja::Dict constants = template_constants(metadata, tokenizer);
  const std::string_view chosen = chosen_source(metadata, source);
  Parts parts{std::move(tokenizer), std::string(chosen), Renderer(chosen, constants)};
  if (const auto second = metadata.find<std::string_view>("tokenizer.chat_template.tool_use");
      second && source.empty()) {
    parts.function_renderer.emplace(*second, constants);
  }
  parts_ = std::make_shared<Parts>(std::move(parts));
}

Prompt ChatTemplate::prompt(const Request& request) const {
  const bool uses_second = parts_->function_renderer && !request.functions.empty();
  const jinja::Text text = (uses_second ? *parts_->function_renderer : parts_->renderer).render(request);

  text::EncodeOptions options{.add_special = false};
  if (!request.control_tokens_in_messages) options.verbatim = text.verbatim();
  Prompt prompt{std::string(text.bytes()), parts_->tokenizer.encode(text.bytes(), options)};
  keep_one_bos(prompt.tokens, parts_->tokenizer);
  return prompt;
}

std::string_view ChatTemplate::source() const { return parts_->source; }

}  // namespace norma::chat

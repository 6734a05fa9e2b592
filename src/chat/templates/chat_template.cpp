#include "chat/templates/chat_template.h"

#include <fmt/format.h>

#include "base/printable.h"
#include "chat/replies/reply_plan.h"
#include "chat/templates/built_in_templates.h"
#include "chat/templates/images.h"
#include "chat/templates/renderer.h"

namespace norma::chat {
namespace {

constexpr std::string_view template_key = "tokenizer.chat_template";

/// The override, or else the file's: Jinja, a name, or nothing.
std::string_view stated_template(const gguf::Metadata& metadata, std::string_view source = {}) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (source.empty()) source = metadata.get<std::string_view>(template_key, "");
  if (source.starts_with(byte_order_mark)) source.remove_prefix(byte_order_mark.size());
  return source;
}

std::optional<std::string_view> shown_template(const gguf::Metadata& metadata,
                                               const text::Tokenizer& tokenizer) {
  return template_shown_by(tokenizer.vocabulary(),
                           metadata.get<std::string_view>("tokenizer.ggml.model") == "gpt2");
}

std::string chosen_source(const gguf::Metadata& metadata, const text::Tokenizer& tokenizer,
                          std::string_view source) {
  source = stated_template(metadata, source);
  if (source.find('{') != source.npos) return std::string(source);
  const std::string_view name =
      source.empty() ? shown_template(metadata, tokenizer).value_or("chatml") : trim_right(source);
  if (auto jinja = built_in_template(name)) return *std::move(jinja);
  fail("the chat template '{}' is neither Jinja nor one of {}", printable(name, 40),
       fmt::join(built_in_template_names(), ", "));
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
  return !metadata.get<std::string_view>(template_key, "").empty();
}

std::optional<std::string> ChatTemplate::notice(const gguf::Metadata& metadata,
                                                const text::Tokenizer& tokenizer) {
  const auto saying = [](std::string_view outcome) {
    return fmt::format("the file has no chat template, {}; --chat-template or --chat-template-file gives one",
                       outcome);
  };
  if (const gguf::Value* own = metadata.value(template_key); own && own->as<std::string_view>() != "") {
    const std::string_view name = own->as<std::string_view>().value_or("");
    if (!built_in_template(name)) return std::nullopt;
    return saying(fmt::format("so a chat is written in its family's format, '{}'", name));
  }
  const auto shown = shown_template(metadata, tokenizer);
  return saying(shown
                    ? fmt::format("so a chat is written in the format '{}', which its tokens show", *shown)
                    : "and its tokens show no format, so a chat is written in ChatML, which it may not know");
}

ChatTemplate::ChatTemplate(const gguf::Metadata& metadata, text::Tokenizer tokenizer,
                           std::string_view source) {
  const jinja::Dict constants = template_constants(metadata, tokenizer);
  const std::string chosen = chosen_source(metadata, tokenizer, source);
  Parts parts{tokenizer, chosen, Renderer(chosen, constants, tokenizer)};
  if (const auto second = metadata.find<std::string_view>("tokenizer.chat_template.tool_use");
      second && source.empty()) {
    parts.function_renderer.emplace(*second, constants, std::move(tokenizer));
  }
  parts_ = std::make_shared<Parts>(std::move(parts));
}

Prompt ChatTemplate::prompt(const Request& request, const ImageFormat* image_format) const {
  const std::vector<Image> images = images_of(request);
  if (!images.empty() && image_format == nullptr) fail("the model reads no images");
  const bool uses_second = parts_->function_renderer && !request.functions.empty();
  const Renderer& renderer = uses_second ? *parts_->function_renderer : parts_->renderer;
  auto [text, format] = renderer.render(request, images.empty() ? "" : image_format->mark);
  ReplyPlan plan = plan_reply(request, text, std::move(format), parts_->tokenizer);

  Prompt prompt{std::string(text.bytes()), {}, std::make_shared<ReplyPlan>(std::move(plan))};
  const std::vector<jinja::Text> between =
      images.empty() ? std::vector{text} : split_at_marks(text, image_format->mark);
  tokenize_around_images(prompt, between, images, image_format, [&](const jinja::Text& part) {
    EncodeOptions options{.add_special = false};
    if (!request.control_tokens_in_messages) options.verbatim = part.verbatim();
    std::vector<Token> tokens = parts_->tokenizer.encode(part.bytes(), options);
    if (prompt.tokens.empty()) keep_one_bos(tokens, parts_->tokenizer);
    return tokens;
  });
  return prompt;
}

Prompt text_with_images(std::string_view text, std::span<const Image> images, const ImageFormat& format,
                        const text::Tokenizer& tokenizer) {
  check_count(images);
  constexpr std::string_view media_mark = "<__media__>";
  const std::string_view mark = text.find(media_mark) != text.npos ? media_mark : format.mark;
  const std::vector<jinja::Text> between = split_at_marks(jinja::Text(text), mark);
  if (between.size() != images.size() + 1) {
    fail("the text has '{}' {} times, but must have it once for each of its {} images", media_mark,
         between.size() - 1, images.size());
  }
  Prompt prompt{std::string(text), {}, nullptr};
  tokenize_around_images(prompt, between, images, &format, [&](const jinja::Text& part) {
    std::vector<Token> tokens = tokenizer.encode(part.bytes(), {.add_special = false});
    if (prompt.tokens.empty()) keep_one_bos(tokens, tokenizer);
    return tokens;
  });
  return prompt;
}

std::string_view ChatTemplate::source() const { return parts_->source; }

}  // namespace norma::chat

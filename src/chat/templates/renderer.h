#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "chat/templates/history.h"
#include "jinja/template.h"
#include "norma/chat.h"
#include "text/tokenizer/tokenizer.h"

namespace norma::chat {

struct Rendering {
  jinja::Text text;
  std::shared_ptr<const ReplyFormat> format;  ///< What the prompt asks the model to write.
};

/// A Jinja template, and what rendering sample conversations has shown about it.
class Renderer {
 public:
  /// `constants` are variables such as `bos_token`.
  Renderer(std::string_view source, jinja::Dict constants, text::Tokenizer tokenizer);

  /// The text has `image_mark` once for each of the request's images.
  Rendering render(const Request& request, std::string_view image_mark = {}) const;

 private:
  /// Formats by the settings that gave them.
  struct Formats {
    std::mutex mutex;
    std::map<std::string, std::shared_ptr<const ReplyFormat>> by_settings;
  };

  Rendering render_repairing(const Request& request, Quirks quirks) const;
  jinja::Text render_with(const Request& request, const Quirks& quirks, const CallFormat& calls,
                          size_t most_steps = jinja::step_limit) const;

  /// Empty if the template fails.
  std::optional<std::string> render_sample(const Request& sample, const Quirks& quirks) const;

  /// A template's arguments may choose among several formats.
  std::shared_ptr<const ReplyFormat> format_for(const Request& request) const;

  std::string source_;
  jinja::Template template_;
  jinja::Dict constants_;
  text::Tokenizer tokenizer_;
  Quirks quirks_;
  std::shared_ptr<const ReplyFormat> format_;
  bool has_own_calls_ = false;
  std::unique_ptr<Formats> other_formats_ = std::make_unique<Formats>();
};

}  // namespace norma::chat

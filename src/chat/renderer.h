#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "chat/history.h"
#include "jinja/template.h"
#include "norma/chat.h"

namespace norma::chat {

struct Rendering {
  jinja::Text text;
  const CallFormat* call_format;  ///< What the prompt asks the model to write.
};

/// A Jinja template, and what rendering sample conversations has shown about it.
class Renderer {
 public:
  /// `constants` are variables such as `bos_token`.
  Renderer(std::string_view source, jinja::Dict constants);

  Rendering render(const Request& request) const;

  /// Null if the template shows no sign of one.
  const TextFormat* text_format() const { return text_format_; }

 private:
  jinja::Text render_with(const Request& request, const Quirks& quirks,
                          size_t most_steps = jinja::kMostSteps) const;

  /// Empty if the template fails on `sample`, or drops any of its text.
  std::optional<std::string> try_sample(const Request& sample) const;

  /// Turns on the quirk if `sample` needs it.
  void adopt_if_needed(bool Quirks::* quirk, const Request& sample);

  void learn_roles(std::string_view source);
  void learn_calls(std::string_view source);

  /// Finds how the template wants a call in the history, and returns a prompt with one. Empty if it has no
  /// way.
  std::string learn_call_spelling();

  jinja::Template template_;
  jinja::Dict constants_;
  const TextFormat* text_format_;
  Quirks quirks_;
};

}  // namespace norma::chat

#include "chat/templates/renderer.h"

#include <algorithm>

#include "chat/learning/format_learner.h"
#include "chat/learning/quirk_learner.h"
#include "chat/templates/images.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace norma::chat {
namespace {

/// There are dozens of samples, and an endless template would use up the steps on each.
constexpr size_t most_steps_for_sample = 100'000;

constexpr size_t most_formats = 32;

jinja::Value template_arguments_of(const Request& request) {
  return parse_object(request.template_arguments, "the template's arguments");
}

/// Ever larger changes to a history that the template rejects, all of which keep the model's own format.
std::vector<Quirks> repairs_for(const Request& request, Quirks quirks) {
  std::vector<Quirks> repairs;
  const auto add = [&](const Quirks& repair) {
    if (repair != quirks && std::ranges::count(repairs, repair) == 0) repairs.push_back(repair);
  };
  Quirks tidy = quirks;
  tidy.roles_with_parts.clear();
  tidy.roles_alternate = tidy.starts_with_user = tidy.later_system_as_user = tidy.fills_empty_messages = true;
  // Templates that turn schemas into prose fail on shapes that their authors did not foresee.
  const auto describing_functions = [&](Quirks repair) {
    repair.functions_as_text |= !request.functions.empty();
    return repair;
  };
  add(tidy);
  tidy.without_template_fields = true;
  add(tidy);
  add(describing_functions(quirks));
  add(describing_functions(tidy));
  const auto has_calls = [](const Message& message) {
    return !message.calls.empty() || message.role == "tool";
  };
  tidy.calls_as_text = tidy.results_as_text = true;
  if (std::ranges::any_of(request.messages, has_calls)) add(describing_functions(tidy));
  return repairs;
}

}  // namespace

Renderer::Renderer(std::string_view source, jinja::Dict constants, text::Tokenizer tokenizer)
    : source_(source), template_(source), constants_(std::move(constants)), tokenizer_(std::move(tokenizer)) {
  quirks_ = learn_quirks(
      [&](const Request& sample, const Quirks& quirks) { return render_sample(sample, quirks); }, source);
  LearnedFormat learned =
      learn_format([&](const Request& sample) { return render_sample(sample, quirks_); }, source, tokenizer_);
  format_ = std::make_shared<ReplyFormat>(std::move(learned.format));
  has_own_calls_ = learned.has_own_calls;
}

Rendering Renderer::render(const Request& request, std::string_view image_mark) const {
  if (request.messages.empty()) fail("the conversation has no messages");
  Quirks quirks = quirks_;
  const size_t images = images_of(request).size();
  if (images == 0) return render_repairing(request, quirks);

  const auto render_all_images = [&](bool as_parts) {
    quirks.image_mark = image_mark;
    quirks.images_as_parts = as_parts;
    Rendering rendering = render_repairing(request, quirks);
    const size_t marks = split_at_marks(rendering.text, image_mark).size() - 1;
    if (marks != images) fail("the template shows {} images of the conversation's {}", marks, images);
    return rendering;
  };
  try {
    return render_all_images(true);
  } catch (const Error&) {  // Templates know of images in few roles, if any.
    return render_all_images(false);
  }
}

Rendering Renderer::render_repairing(const Request& request, Quirks quirks) const {
  const std::shared_ptr<const ReplyFormat> format = format_for(request);
  quirks.calls_as_text = quirks.drops_calls || !has_own_calls_;
  if (!has_own_calls_) quirks.functions_as_text = quirks.results_as_text = true;
  try {
    return {render_with(request, quirks, format->calls), format};
  } catch (const Error&) {
    for (const Quirks& repair : repairs_for(request, quirks)) {
      try {
        return {render_with(request, repair, format->calls), format};
      } catch (const Error&) {
        continue;  // The first error is the one that speaks of the client's own request.
      }
    }
    throw;
  }
}

jinja::Text Renderer::render_with(const Request& request, const Quirks& quirks, const CallFormat& calls,
                                  size_t most_steps) const {
  if (request.ending == Ending::open_message) {
    // The prompt is cut at a mark, as a template may trim or repeat the message itself.
    constexpr std::string_view open_message_mark = "EndOfOpenMessage";
    Request marked = request;
    marked.ending = Ending::closed;
    marked.messages.back().content += open_message_mark;
    const jinja::Text text = render_with(marked, quirks, calls, most_steps);
    const size_t end = jinja::find_last_bytes(text.bytes(), open_message_mark);
    if (end == std::string_view::npos) fail("the template drops the last message, so it cannot be continued");
    return text.slice(0, end);
  }
  jinja::Dict variables = constants_;
  if (request.thinking) {
    for (const char* name : {"enable_thinking", "thinking"}) variables.set(name, *request.thinking);
  }
  variables.set("add_generation_prompt", request.ending == Ending::new_turn);
  // Settings such as `reasoning_effort` may become part of a token. Documents and the like stay verbatim.
  const jinja::Value arguments = template_arguments_of(request);
  for (const auto& [name, value] : arguments.as_dict())
    variables.set(name, value.string() ? jinja::Text(value.as_text().bytes()) : value);
  for (const auto& [name, value] : conversation_variables(request, quirks, calls)) variables.set(name, value);
  jinja::Text text = template_.render(variables, most_steps);
  if (quirks.fills_empty_messages) text = without_fillers(text);
  if (text.empty()) fail("the template gives an empty prompt");
  return text;
}

std::optional<std::string> Renderer::render_sample(const Request& sample, const Quirks& quirks) const {
  try {
    return std::string(render_with(sample, quirks, fallback_call_format(), most_steps_for_sample).bytes());
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::shared_ptr<const ReplyFormat> Renderer::format_for(const Request& request) const {
  constexpr size_t longest_setting = 32;
  const jinja::Value arguments = template_arguments_of(request);
  jinja::Dict settings;
  for (const auto& [name, value] : arguments.as_dict()) {
    const bool is_setting =
        value.string() ? value.as_text().size() <= longest_setting : value.number().has_value();
    if (is_setting && sample::has(source_, name.as_text().bytes())) settings.set(name, value);
  }
  if (settings.size() == 0) return format_;

  const std::string json(jinja::to_json(settings, {.sort_keys = true}).bytes());
  const std::scoped_lock lock(other_formats_->mutex);
  auto& formats = other_formats_->by_settings;
  if (const auto known = formats.find(json); known != formats.end()) return known->second;
  if (formats.size() == most_formats) formats.clear();
  const auto render = [&](Request sample) {
    sample.template_arguments = json;
    return render_sample(sample, quirks_);
  };
  const LearnedFormat learned = learn_format(render, source_, tokenizer_);
  // Settings that turn reasoning off hide its marks, and others may need arguments that the samples lack.
  const bool shows_less = learned.has_own_calls != has_own_calls_ ||
                          (format_->text.is_reasoning_known && !learned.format.text.is_reasoning_known);
  return formats[json] = shows_less ? format_ : std::make_shared<ReplyFormat>(learned.format);
}

}  // namespace norma::chat

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/match.h"
#include "base/printable.h"
#include "chat/reply.h"
#include "chat/reply_plan.h"
#include "chat/value_types.h"
#include "grammar/json_schema.h"
#include "jinja/printing.h"

namespace norma::chat {
namespace {

using grammar::Symbol;
using Json = nlohmann::ordered_json;

constexpr std::string_view kDigitBytes = "0123456789";
constexpr std::string_view kWordBytes = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_";

/// Tags have no way to say that arguments depend on each other.
constexpr std::string_view kKeywordsBeyondTags[] = {"allOf",
                                                    "anyOf",
                                                    "oneOf",
                                                    "not",
                                                    "if",
                                                    "const",
                                                    "enum",
                                                    "dependencies",
                                                    "dependentRequired",
                                                    "dependentSchemas",
                                                    "minProperties",
                                                    "maxProperties",
                                                    "patternProperties",
                                                    "propertyNames",
                                                    "$ref"};

Json json_of(const jinja::Value& value, bool sort_keys = false) {
  return grammar::parse_schema(jinja::to_json(value, {.sort_keys = sort_keys}).bytes());
}

class ReplyGrammar {
 public:
  explicit ReplyGrammar(const ReplyPlan& plan)
      : plan_(plan), builder_(plan.tokenizer), space_(run_of(" \n", {0, 12})) {}

  grammar::Grammar build() { return builder_.build(builder_.sequence({reasoning(), body()})); }

 private:
  /// What fills the gaps of a pattern.
  struct Gaps {
    std::optional<Symbol> name;
    bool is_string = false;
  };

  Symbol run_of(std::string_view bytes, grammar::Bounds length) {
    grammar::ByteSet set;
    for (const unsigned char byte : bytes) set.set(byte);
    return builder_.repeat(builder_.byte(set), length);
  }

  Symbol markup(Pattern pattern) { return markup(pattern, {}); }

  Symbol markup(Pattern pattern, const Gaps& gaps) {
    std::vector<Symbol> parts;
    for (const std::string_view part : parts_of(pattern)) {
      if (part == "~") {
        parts.push_back(space_);
      } else if (part == "$N" || part == "$K") {
        parts.push_back(*gaps.name);
      } else if (part == "$S") {
        parts.push_back(builder_.literal(gaps.is_string ? "true" : "false"));
      } else if (part == "$I" || part == "$D") {
        parts.push_back(run_of(part == "$I" ? kWordBytes : kDigitBytes, {1, 9}));
      } else {
        parts.push_back(builder_.markup(part));
      }
    }
    return builder_.sequence(parts);
  }

  Symbol any_markup(const std::vector<Pattern>& patterns, const Gaps& gaps) {
    std::vector<Symbol> options;
    options.reserve(patterns.size());
    for (const Pattern pattern : patterns) options.push_back(markup(pattern, gaps));
    return builder_.choice(options);
  }

  Symbol text_before(Pattern markup) { return builder_.free_text({std::string(leading_text(markup))}); }

  Symbol section(const Section& marks) {
    return builder_.sequence({markup(marks.open), text_before(marks.close), markup(marks.close)});
  }

  Symbol reasoning() {
    const Section& marks = plan_.text_format->reasoning;
    const Symbol gap = plan_.text_format->always_wraps ? builder_.sequence({}) : run_of("\n", {0, 2});
    if (plan_.start == ReplyPlan::Start::in_reasoning)
      return builder_.sequence({section({"", marks.close}), gap});
    if (plan_.start != ReplyPlan::Start::before_reasoning) return builder_.sequence({});
    return builder_.optional(builder_.sequence({gap, section(marks), gap}));
  }

  Symbol body() {
    const Symbol called = calls();
    if (plan_.requires_call) return called;

    const TextFormat& format = *plan_.text_format;
    const bool wraps = format.always_wraps && plan_.start != ReplyPlan::Start::in_content;
    const Symbol answer_open = markup(wraps ? format.wrappers.front().open : "");
    if (!plan_.content_schema.empty()) {
      const Symbol content = grammar::json_value_from_text(builder_, plan_.content_schema);
      return builder_.choice({builder_.sequence({answer_open, content}), called});
    }
    if (!format.always_wraps) {
      return builder_.sequence({text_before(plan_.call_format->open), builder_.optional(called)});
    }
    return builder_.choice({builder_.sequence({answer_open, text_before(format.wrappers.front().close)}),
                            builder_.sequence({builder_.optional(section(format.wrappers.back())), called})});
  }

  Symbol calls() {
    if (plan_.functions.empty()) return builder_.choice({});
    const CallFormat& format = *plan_.call_format;
    std::vector<Symbol> options;
    options.reserve(plan_.functions.size());
    for (const ReplyPlan::Callable& function : plan_.functions) {
      const Symbol head = any_markup(format.heads, {builder_.literal(function.name)});
      options.push_back(builder_.sequence({head, arguments_of(function)}));
    }
    const Symbol call = builder_.sequence({builder_.choice(options), any_markup(format.tails, {})});
    const bool several = plan_.allows_several_calls && !format.separator.empty();
    const Symbol more =
        several ? builder_.repeat(builder_.sequence({markup(format.separator), call})) : markup("");
    return builder_.sequence({markup(format.open), call, more, markup(format.close)});
  }

  Symbol arguments_of(const ReplyPlan::Callable& function) {
    try {
      return arguments(function.schema);
    } catch (const Error& error) {
      if (function.is_enforced) fail("the parameters of '{}': {}", printable(function.name), error.what());
      return arguments(jinja::Dict());
    }
  }

  Symbol arguments(const jinja::Value& schema) {
    jinja::Dict object = schema.as_dict();
    object.set("type", "object");
    return match(
        plan_.call_format->arguments,
        [&](JsonArguments) {
          return grammar::json_value(builder_, json_of(object), {.only_listed_properties = true});
        },
        [&](QuotedArguments quoted) {
          // Gemma's template sorts keys, so that is the order that the model knows.
          return grammar::json_value(builder_, json_of(object, true),
                                     {.spacing = grammar::Spacing::compact,
                                      .only_listed_properties = true,
                                      .quote = std::string(quoted.quote)});
        },
        [&](const TaggedArguments& tags) { return tagged_arguments(tags, schema); });
  }

  Symbol tagged_arguments(const TaggedArguments& tags, const jinja::Value& schema) {
    const jinja::Value* reference = schema.as_dict().find("$ref");
    const jinja::Value* target = reference ? resolve_reference(schema, *reference) : nullptr;
    const Json document = json_of(schema);
    const Json object = target && target->dict() ? json_of(*target) : document;
    for (const std::string_view keyword : kKeywordsBeyondTags) {
      if (object.contains(keyword))
        fail("'{}' cannot be enforced on this model's arguments as a whole", keyword);
    }
    const Json others = object.value("additionalProperties", Json::object());
    const Json required = object.value("required", Json::array());
    Json properties = object.value("properties", Json::object());
    if (!properties.is_object()) fail("'properties' is not an object");
    if (!required.is_array() || !std::ranges::all_of(required, &Json::is_string))
      fail("'required' is not a list of names");
    for (const Json& name : required) properties.emplace(name.get<std::string>(), Json(others));

    std::vector<Symbol> parts;
    for (const auto& [name, property] : properties.items()) {
      const Symbol tag = tagged_value(tags, builder_.literal(name), property, document,
                                      ValueTypes::of_parameter(schema, name));
      parts.push_back(std::ranges::count(required, Json(name)) > 0 ? tag : builder_.optional(tag));
    }
    if (properties.empty() && (!object.contains("properties") || object.contains("additionalProperties"))) {
      parts.push_back(builder_.repeat(tagged_value(tags, run_of(kWordBytes, {1, 64}), others, document,
                                                   ValueTypes::of_parameter(schema, ""))));
    }
    parts.push_back(markup(tags.end));
    return builder_.sequence(parts);
  }

  Symbol tagged_value(const TaggedArguments& tags, Symbol name, const Json& schema, const Json& document,
                      ValueTypes types) {
    const Symbol line_break = builder_.literal(tags.values_on_own_lines ? "\n" : "");
    const auto tagged = [&](Symbol value, bool is_string) {
      return builder_.sequence({markup(tags.key, {name, is_string}), line_break, value, line_break,
                                builder_.markup(tags.value_end)});
    };
    const auto value = [&](const Json& of, bool bare) {
      return grammar::json_value(builder_, of,
                                 {.only_listed_properties = true,
                                  .document = &document,
                                  .bare_string_end = std::string(bare ? tags.value_end : "")});
    };
    if (tags.key.find("$S") != Pattern::npos && !types.is_only_string()) {
      std::vector options{tagged(value(schema, false), false)};
      if (types.allows_string())
        options.push_back(tagged(value({{"type", "string"}, {"allOf", Json::array({schema})}}, true), true));
      return builder_.choice(options);
    }
    std::vector options{value(schema, true)};
    if (schema.contains("type") && schema["type"] == "boolean" && !schema.contains("const") &&
        !schema.contains("enum")) {
      options.push_back(any_markup({"True", "False"}, {}));  // As templates print them.
    }
    return tagged(builder_.choice(options), true);
  }

  const ReplyPlan& plan_;
  grammar::Builder builder_;
  Symbol space_;
};

}  // namespace

Prompt with_content_schema(Prompt prompt, std::string schema) {
  auto plan = std::make_shared<ReplyPlan>(*prompt.reply);
  plan->content_schema = std::move(schema);
  prompt.reply = std::move(plan);
  return prompt;
}

bool is_made_with(const Prompt& prompt, const text::Tokenizer& tokenizer) {
  return prompt.reply && &prompt.reply->tokenizer.vocabulary() == &tokenizer.vocabulary();
}

bool requires_call(const Prompt& prompt) { return prompt.reply->requires_call; }

std::optional<grammar::Grammar> reply_grammar(const Prompt& prompt) {
  const ReplyPlan& plan = *prompt.reply;
  // A call that the model may or may not make can be constrained only if it is plain where one starts.
  const bool marks_calls =
      plan.call_format && (!plan.call_format->open.empty() || plan.text_format->always_wraps);
  if (!marks_calls && !plan.requires_call && plan.content_schema.empty()) return std::nullopt;
  return ReplyGrammar(plan).build();
}

}  // namespace norma::chat

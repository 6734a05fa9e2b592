#include "base/printable.h"
#include "chat/arguments/argument_grammar.h"
#include "chat/markup.h"
#include "chat/replies/pattern_grammar.h"
#include "chat/replies/reply.h"
#include "chat/replies/reply_plan.h"
#include "chat/replies/text_grammar.h"
#include "grammar/schema/json_schema.h"
#include "jinja/printing.h"

namespace norma::chat {
namespace {

using grammar::Symbol;
using Start = ReplyPlan::Start;
using Texts = std::vector<std::string>;

/// Whether `{}` is surely valid. Any keyword that could forbid it counts against that.
bool takes_no_arguments(const jinja::Value& schema) {
  return std::ranges::none_of(std::array{"required", "minProperties", "$ref", "allOf", "anyOf", "oneOf",
                                         "not", "if", "const", "enum"},
                              [&](const char* keyword) {
                                const jinja::Value* value = schema.as_dict().find(keyword);
                                return value && value->truthy();
                              });
}

class ReplyGrammar {
 public:
  explicit ReplyGrammar(const ReplyPlan& plan)
      : plan_(plan),
        format_(*plan.format),
        builder_(plan.tokenizer),
        nothing_(builder_.sequence({})),
        gap_(format_.always_wraps ? nothing_ : run_of(builder_, " \n", {0, 4})) {}

  grammar::Grammar build() {
    const Symbol called = calls();
    const Symbol end = builder_.optional(ending());
    const Symbol rest = builder_.sequence({body(called), end});
    if (plan_.start == Start::after_reasoning) return builder_.build(builder_.sequence({gap_, rest}));
    if (plan_.start != Start::before_reasoning && plan_.start != Start::in_reasoning)
      return builder_.build(rest);

    const TextFormat& text = format_.text;
    const bool must_answer = plan_.requires_call || !plan_.content_schema.empty();
    const Symbol thoughts =
        text_before(builder_, {text_of(text.reasoning.close), text_of(text.other_reasoning_close)},
                    must_answer ? barred_endings() : Texts{});
    std::vector<Symbol> after_thoughts{builder_.sequence({markup(text.reasoning.close), gap_, rest})};
    if (!text.other_reasoning_close.empty())
      after_thoughts.push_back(builder_.sequence({markup(text.other_reasoning_close), gap_, rest}));
    // A model may call before it has closed its reasoning.
    if (format_.calls_stand_out) after_thoughts.push_back(builder_.sequence({called, end}));
    const Symbol reasoned = builder_.sequence({thoughts, builder_.choice(after_thoughts)});
    if (plan_.start == Start::in_reasoning) return builder_.build(reasoned);
    std::vector<Symbol> starts{builder_.sequence({markup(text.reasoning.open), reasoned}), rest};
    if (text.always_closes_reasoning) starts.push_back(after_thoughts.front());
    return builder_.build(builder_.sequence({gap_, builder_.choice(starts)}));
  }

 private:
  Symbol markup(Pattern pattern, const Gaps& gaps = {}) { return pattern_grammar(builder_, pattern, gaps); }

  Symbol any_of(const Texts& patterns, const Gaps& gaps = {}) {
    return any_pattern(builder_, {patterns.begin(), patterns.end()}, gaps);
  }

  /// The parser ends the reply at one of these, so nothing after it matters. That is not so of one that is
  /// also the start of a mark between sections.
  Symbol ending() {
    Texts marks = marks_of(format_.text);
    marks.insert(marks.end(), {format_.calls.open, format_.calls.separator});
    Texts plain;
    Texts doubtful;
    for (const std::string& ending : format_.endings) {
      const auto goes_on = [&](const std::string& mark) {
        return leading_text(mark).starts_with(text_of(ending));
      };
      (std::ranges::any_of(marks, goes_on) ? doubtful : plain).push_back(ending);
    }
    const Symbol line_breaks = run_of(builder_, "\n", {0, 2});
    const Symbol last = builder_.sequence({line_breaks, any_of(plain), text_before(builder_, {})});
    return builder_.choice(
        {last, builder_.sequence({line_breaks, any_of(doubtful), builder_.optional(last)})});
  }

  Texts barred_endings() const {
    Texts barred;
    for (const std::string& ending : format_.endings) barred.push_back(text_of(ending));
    return barred;
  }

  Pattern wrapper_close() const {
    return format_.text.wrappers.empty() ? Pattern() : format_.text.wrappers.front().close;
  }

  /// The marks that may be around the first content. Either of a pair may be empty.
  std::vector<Section> first_wrappers() const {
    if (plan_.start == Start::in_content) return {{"", std::string(wrapper_close())}};
    std::vector<Section> wrappers = format_.text.wrappers;
    if (!format_.always_wraps) wrappers.emplace_back();
    return wrappers;
  }

  Symbol body(Symbol called) {
    if (plan_.requires_call) return calls_alone(called);
    if (plan_.content_schema.empty() && !format_.always_wraps) return open_text(called);
    if (plan_.content_schema.empty()) return builder_.choice({wrapped_text(called), calls_alone(called)});
    return plan_.begun_content.empty() ? builder_.choice({json_answer(), calls_alone(called)})
                                       : json_answer();
  }

  /// Some templates write an empty answer before calls.
  Symbol calls_alone(Symbol called) {
    std::vector<Symbol> before;
    if (plan_.start != Start::in_content || wrapper_close().empty()) before.push_back(nothing_);
    for (const auto& [open, close] : first_wrappers()) {
      if (!close.empty()) before.push_back(builder_.sequence({markup(open), markup(close)}));
    }
    return builder_.sequence({builder_.choice(before), gap_, called});
  }

  Symbol json_answer() {
    const Symbol json =
        builder_.sequence({run_of(builder_, " \n", {0, plan_.begun_content.empty() ? 0U : 4U}),
                           grammar::json_value_from_text(builder_, plan_.content_schema,
                                                         {.is_strict = plan_.is_content_strict})});
    std::vector<Symbol> options;
    for (const auto& [open, close] : first_wrappers()) {
      const Symbol end =
          close.empty() ? nothing_ : builder_.optional(builder_.sequence({gap_, markup(close)}));
      options.push_back(builder_.sequence({markup(open), json, end}));
    }
    return builder_.choice(options);
  }

  /// Content, up to where a call starts or `close` comes.
  Symbol content(Pattern close = {}) {
    Texts marks{text_of(close)};
    if (!format_.calls_stand_out) return text_before(builder_, marks);
    if (plan_.functions.empty()) return text_before(builder_, marks, call_starts());
    std::ranges::move(call_starts(), std::back_inserter(marks));
    return text_before(builder_, marks);
  }

  /// The texts after which nothing but a call may come.
  Texts call_starts() const {
    const CallFormat& calls = format_.calls;
    const Markup markup(plan_.tokenizer);
    Texts starts;
    const auto add = [&](Pattern pattern) {
      const std::string start = leading_text(pattern);
      if (!markup_tokens_in(plan_.tokenizer, start).empty() || plan_.functions.empty())
        return starts.push_back(start);
      // Plain text, such as `<function=`, may be prose until it names a function.
      for (const ReplyPlan::Callable& function : plan_.functions) {
        const size_t gap = pattern.find("$N");
        starts.push_back(gap == pattern.npos ? start
                                             : leading_text(std::string(pattern).replace(
                                                   gap, 2, pattern_for(function.name))));
      }
    };
    const std::string open = text_of(calls.open.substr(0, calls.open.find_first_of("$~")));
    const std::vector<Piece> pieces = markup.pieces(open);
    if (!pieces.empty() && pieces[0].is_mark()) {
      const auto last =
          std::find_if(pieces.rbegin(), pieces.rend(), [](const Piece& piece) { return piece.is_mark(); });
      starts.emplace_back(through(open, last->text));
    } else {
      add(calls.open + calls.heads.front());
    }
    if (format_.heads_stand_out && !plan_.functions.empty()) add(calls.heads.front());
    return starts;
  }

  Symbol open_text(Symbol called) {
    const Symbol after_calls =
        format_.calls.precedes_content ? text_before(builder_, {}, call_starts()) : nothing_;
    return builder_.sequence({content(), builder_.optional(builder_.sequence({called, after_calls}))});
  }

  /// A remark may come before the answer or the calls.
  Symbol wrapped_text(Symbol called) {
    const Symbol text = content(wrapper_close());
    const Symbol close = builder_.sequence({markup(wrapper_close()), run_of(builder_, "\n", {0, 2})});
    std::vector<Symbol> after_close{nothing_, called};
    for (const Section& wrapper : format_.text.wrappers)
      after_close.push_back(builder_.sequence({markup(wrapper.open), text, builder_.optional(close)}));
    std::vector<Symbol> after_text{nothing_};
    if (!wrapper_close().empty())
      after_text.push_back(builder_.sequence({close, builder_.choice(after_close)}));
    if (format_.calls_stand_out) after_text.push_back(called);
    std::vector<Symbol> opens;
    for (const Section& wrapper : first_wrappers()) opens.push_back(markup(wrapper.open));
    return builder_.sequence({builder_.choice(opens), text, builder_.choice(after_text)});
  }

  Symbol calls() {
    const CallFormat& format = format_.calls;
    std::vector<Symbol> whole;
    std::vector<Symbol> without_tails;
    for (const ReplyPlan::Callable& function : plan_.functions) {
      const Gaps name{builder_.literal(function.name)};
      without_tails.push_back(builder_.sequence(
          {any_of(format.heads, name), argument_grammar(builder_, format.arguments, function)}));
      whole.push_back(builder_.sequence({without_tails.back(), any_of(format.tails, name)}));
      if (!format.without_arguments.empty() && takes_no_arguments(function.schema))
        whole.push_back(markup(format.without_arguments, name));
    }
    const auto run = [&](Symbol call, Symbol separator) {
      const bool several = plan_.allows_several_calls && !format.separator.empty();
      return builder_.sequence(
          {call, several ? builder_.repeat(builder_.sequence({separator, call})) : nothing_});
    };
    const Symbol call = builder_.choice(whole);
    const Symbol separator = markup(format.separator);
    const Symbol proper =
        builder_.sequence({markup(format.open), run(call, separator), any_of(format.closes)});
    if (!format_.heads_stand_out) return proper;
    // A model that forgets the mark before a call may forget the one after it too.
    const Symbol slipped =
        run(builder_.choice({call, builder_.choice(without_tails)}), builder_.optional(separator));
    return builder_.choice({proper, builder_.sequence({slipped, builder_.optional(any_of(format.closes))})});
  }

  const ReplyPlan& plan_;
  const ReplyFormat& format_;
  grammar::Builder builder_;
  Symbol nothing_;
  Symbol gap_;  ///< White space between sections.
};

bool has_grammar(const ReplyPlan& plan) {
  // A call that the model may or may not make can be constrained only if it is plain where one starts.
  const bool marks_calls = plan.has_functions && (plan.format->calls_stand_out || plan.format->always_wraps);
  return marks_calls || plan.requires_call || !plan.content_schema.empty();
}

}  // namespace

std::optional<grammar::Grammar> reply_grammar(const Prompt& prompt) {
  if (!has_grammar(*prompt.reply)) return std::nullopt;
  return ReplyGrammar(*prompt.reply).build();
}

std::optional<std::string> reply_grammar_key(const Prompt& prompt) {
  if (!has_grammar(*prompt.reply)) return std::nullopt;
  // Every member is named, so that a new one does not compile until it is in the key or known not to matter.
  const auto& [tokenizer, format, start, functions, has_functions, requires_call, allows_several_calls,
               is_in_turn, content_schema, is_content_strict, begun_content, id_seed] = *prompt.reply;
  std::string key;
  const auto add = [&](const auto&... parts) {
    for (const std::string& part : {fmt::format("{}", parts)...})
      key += fmt::format("{}:{}", part.size(), part);
  };
  for (const Texts& marks : {marks_of(format->text), marks_of(format->calls), format->endings}) {
    add(marks.size());
    for (const std::string& mark : marks) add(mark);
  }
  const auto* python = std::get_if<PythonArguments>(&format->calls.arguments);
  add(format->calls.arguments.index(), python && python->has_bare_quotes, format->calls.precedes_content,
      format->text.always_closes_reasoning, static_cast<int>(start), requires_call, allows_several_calls,
      content_schema, is_content_strict, begun_content.empty());
  for (const auto& [name, schema, is_enforced] : functions)
    add(name, jinja::to_json(schema).bytes(), is_enforced);
  return key;
}

void skip_begun_content(const Prompt& prompt, grammar::Matcher& matcher) {
  const ReplyPlan& plan = *prompt.reply;
  if (plan.begun_content.empty() || plan.requires_call) return;
  if (matcher.accept_text(plan.begun_content) || plan.content_schema.empty()) return;
  fail("the schema covers the whole of the assistant's message, and allows none that begins '{}'",
       printable(plan.begun_content, 60));
}

}  // namespace norma::chat

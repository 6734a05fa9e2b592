#include "cli/flags/flags.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <map>

#include "base/number.h"
#include "base/printable.h"
#include "cli/flags/foreign_flags.h"
#include "cli/flags/respelling.h"
#include "cli/io/console.h"

namespace norma::cli {
namespace {

template <class T>
T number_from(std::string_view text, std::string_view what) {
  if (const std::optional<T> number = number_in<T>(text)) return *number;
  fail("{} is '{}', but must be a {}number in range", what, printable(text),
       std::is_integral_v<T> ? "whole " : "");
}

}  // namespace

/// CLI11 allows only one letter after one dash, so it knows each flag by its last spelling alone.
struct Flags::Parser {
  struct Formatter : CLI::Formatter {
    std::map<const CLI::Option*, std::string> spellings;

    std::string make_option_name(const CLI::Option* option, bool positional) const override {
      return spellings.contains(option) ? spellings.at(option)
                                        : CLI::Formatter::make_option_name(option, positional);
    }
  };

  CLI::App app;
  std::span<char* const> arguments;
  std::shared_ptr<Formatter> formatter = std::make_shared<Formatter>();
  std::map<std::string, CLI::Option*, std::less<>> by_spelling;
  CLI::Option* last = nullptr;
  bool admits_foreign = false;
  bool shows_notes = true;

  static std::string last_spelling(std::string_view names) {
    return std::string(names.substr(names.rfind(',') + 1));
  }

  CLI::Option* add(std::string_view names, CLI::Option* option) {
    for (const std::string& name : CLI::detail::split(std::string(names), ',')) by_spelling[name] = option;
    formatter->spellings[option] = CLI::detail::find_and_replace(std::string(names), ",", ", ");
    return last = option;
  }

  void refuse_extras() const {
    for (const std::string& extra : app.remaining()) {
      if (extra != "--") fail("unknown argument '{}'", printable(extra));
    }
  }

  OwnFlags own_flags() const {
    OwnFlags own = {{"-h", {"--help"}}, {"--help", {"--help"}}};
    for (const auto& [spelling, option] : by_spelling) {
      if (spelling.starts_with('-')) own[spelling] = {option->get_name(), option->get_expected_min() > 0};
    }
    return own;
  }
};

Flags::Flags(std::string_view command, std::string_view summary, std::span<char* const> arguments)
    : parser_(std::make_unique<Parser>()) {
  parser_->arguments = arguments;
  parser_->formatter->column_width(42);
  parser_->app.name(fmt::format("norma {}", command))
      ->description(std::string(summary))
      ->formatter(parser_->formatter);
  parser_->app.allow_extras();
  parser_->app.allow_windows_style_options(false);  // Or a path that starts with a slash would be a flag.
}

Flags::~Flags() = default;

void Flags::option(std::string_view names, std::string_view kind, std::function<void(const std::string&)> use,
                   std::string_view help) {
  const auto use_each = [use = std::move(use)](const CLI::results_t& values) {
    for (const std::string& value : values) use(value);
    return true;
  };
  CLI::Option* option = parser_->app.add_option(Parser::last_spelling(names), use_each, std::string(help));
  parser_->add(names, option)->type_name(std::string(kind))->take_all();
}

template <class T>
void Flags::option(std::string_view names, T& target, std::string_view help) {
  if constexpr (std::is_arithmetic_v<T>) {
    const auto read = [&target, flag = first_spelling(names)](const std::string& text) {
      target = number_from<T>(text, flag);
    };
    option(names, "N", read, help);
    parser_->last->default_str(fmt::format("{}", target));
  } else if constexpr (std::is_same_v<T, std::string>) {
    option(names, "TEXT", [&target](const std::string& text) { target = text; }, help);
    parser_->last->default_str(target);
  } else {
    option(names, "TEXT", [&target](const std::string& text) { target.push_back(text); }, help);
  }
}

template <class T>
void Flags::option(std::string_view names, Setting<T>& target, std::string_view help) {
  const auto read = [&target, flag = first_spelling(names)](const std::string& text) {
    target = number_from<T>(text, flag);
  };
  option(names, "N", read, help);
  parser_->last->default_str(fmt::format("{}", target.get()));
}

template void Flags::option(std::string_view, Setting<int>&, std::string_view);
template void Flags::option(std::string_view, Setting<float>&, std::string_view);
template void Flags::option(std::string_view, std::string&, std::string_view);
template void Flags::option(std::string_view, std::vector<std::string>&, std::string_view);
template void Flags::option(std::string_view, int&, std::string_view);
template void Flags::option(std::string_view, int64_t&, std::string_view);
template void Flags::option(std::string_view, float&, std::string_view);

void Flags::list(std::string_view names, std::vector<int>& target, std::string_view help) {
  const auto read = [&target, flag = first_spelling(names),
                     is_default = true](std::string_view text) mutable {
    constexpr std::string_view separators = ", []\t\r\n";
    if (std::exchange(is_default, false)) target.clear();
    for (size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
      const std::string_view word = text.substr(at, text.find_first_of(separators, at) - at);
      target.push_back(number_from<int>(word, "an item of " + flag));
      at = text.find_first_not_of(separators, at + word.size());
    }
    if (target.empty()) fail("{} lists no number", flag);
  };
  option(names, "N,...", read, help);
  parser_->last->default_str(fmt::format("{}", fmt::join(target, ",")));
}

void Flags::flag(std::string_view names, const std::function<void()>& use, std::string_view help) {
  parser_->add(names, parser_->app.add_flag_callback(Parser::last_spelling(names), use, std::string(help)))
      ->trigger_on_parse();
}

template <class T>
void Flags::flag(std::string_view names, T& target, std::string_view help, bool value) {
  flag(names, [&target, value] { target = value; }, help);
}

template void Flags::flag(std::string_view, bool&, std::string_view, bool);
template void Flags::flag(std::string_view, std::optional<bool>&, std::string_view, bool);

void Flags::query(std::string_view names, std::string (*answer)(), std::string_view help) {
  const auto print = [answer] {
    write_answer(answer());
    throw HelpShown{};
  };
  parser_->add(names, parser_->app.add_flag_callback(Parser::last_spelling(names), print, std::string(help)));
}

void Flags::admit_foreign() {
  parser_->admits_foreign = true;
  parser_->app.footer("Other flags of llama.cpp's are accepted if they cannot change the answer.");
}

bool Flags::is_switch(std::string_view name) const {
  if (const auto own = parser_->by_spelling.find(name); own != parser_->by_spelling.end())
    return own->second->get_expected_min() == 0;
  const ForeignFlag* foreign = parser_->admits_foreign ? find_foreign_flag(name) : nullptr;
  return foreign != nullptr && foreign->arity == Arity::None;
}

bool Flags::knows(std::string_view name) const {
  return parser_->by_spelling.contains(name) ||
         (parser_->admits_foreign && find_foreign_flag(name) != nullptr);
}

std::span<char* const> Flags::arguments() const { return parser_->arguments; }

void Flags::single() {
  const CLI::Option* option = parser_->last;
  const std::string flag = first_spelling(parser_->formatter->spellings.at(option));
  parser_->last->each([option, flag](const std::string& value) {
    const std::string& first = option->results().front();
    if (value != first)
      fail("{} is given both '{}' and '{}', but takes only one", flag, printable(first, 60),
           printable(value, 60));
  });
}

void Flags::heading(std::string_view title) { parser_->app.option_defaults()->group(std::string(title)); }
void Flags::only_last() { parser_->last->take_last(); }
void Flags::unlimited() { parser_->last->expected(0, -1)->allow_extra_args(); }
void Flags::required() { parser_->last->required(); }
size_t Flags::uses(std::string_view name) const {
  const auto found = parser_->by_spelling.find(name);
  return found == parser_->by_spelling.end() ? 0 : found->second->count();
}

void Flags::parse() {
  auto [words, notes] = respell(parser_->arguments, parser_->own_flags(), parser_->admits_foreign);
  std::ranges::reverse(words);
  try {
    parser_->app.parse(std::move(words));
  } catch (const CLI::CallForHelp&) {
    write_answer(parser_->app.help());
    throw HelpShown{};
  } catch (const std::exception&) {
    parser_->refuse_extras();  // A stray word explains a flag that is missing.
    throw;
  }
  parser_->refuse_extras();
  if (!parser_->shows_notes) return;
  for (const std::string& note : notes) report("norma: " + note);
}

void Flags::parse_again() {
  parser_->shows_notes = false;
  parse();
}

}  // namespace norma::cli

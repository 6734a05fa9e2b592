#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/named.h"
#include "norma/setting.h"

namespace norma::cli {

/// Thrown once help has been printed.
struct HelpShown {};

/// One command's flags. `names` are spellings with commas between, the last of which has two dashes. As in
/// llama.cpp, a word may follow one dash: "-ctk,--cache-type-k", and a user may write _ for - after two. A
/// name with no dash is a positional argument.
class Flags {
 public:
  Flags(std::string_view command, std::string_view summary, std::span<char* const> arguments);
  ~Flags();

  /// T is std::string, int, int64_t, float, or a std::vector<std::string> that takes each use of the flag.
  /// What `target` holds now is shown as the default.
  template <class T>
  void option(std::string_view names, T& target, std::string_view help);

  /// The same for an int or a float that is to know whether it was given.
  template <class T>
  void option(std::string_view names, Setting<T>& target, std::string_view help);

  /// Whole numbers with commas between, or a JSON array of them. Each use of the flag adds to the last.
  void list(std::string_view names, std::vector<int>& target, std::string_view help);

  /// Calls `use` with the value of each use of the flag. `kind` stands for the value in the help.
  void option(std::string_view names, std::string_view kind, std::function<void(const std::string&)> use,
              std::string_view help);

  template <class T>
  void choice(std::string_view names, T& target, const std::vector<std::pair<std::string, T>>& choices,
              std::string_view help) {
    on_choice<T>(names, [&target](const T& value) { target = value; }, choices, help);
  }

  template <class T, class Enum, size_t size>
  void choice(std::string_view names, T& target, const Named<Enum> (&table)[size], std::string_view help) {
    choice(names, target, std::vector<std::pair<std::string, T>>(table, table + size), help);
  }

  template <class T>
  void on_choice(std::string_view names, const std::function<void(const T&)>& use,
                 const std::vector<std::pair<std::string, T>>& choices, std::string_view help) {
    std::string kind;
    for (const auto& [name, value] : choices) kind += (kind.empty() ? "" : "|") + name;
    const auto choose = [use, choices, kind, flag = first_spelling(names)](const std::string& text) {
      for (const auto& [name, value] : choices) {
        if (name == text) return use(value);
      }
      fail("{} is '{}', but must be one of {}", flag, text, kind);
    };
    option(names, kind, choose, help);
  }

  /// A flag with no value, which sets `target` to `value`. T is bool or std::optional<bool>.
  template <class T>
  void flag(std::string_view names, T& target, std::string_view help, bool value = true);

  /// The same, which calls `use`.
  void flag(std::string_view names, const std::function<void()>& use, std::string_view help);

  /// A flag that, like --help, prints an answer in place of running the command.
  void query(std::string_view names, std::string (*answer)(), std::string_view help);

  /// A flag that was not added is looked for among llama.cpp's, in foreign_flags.cpp.
  void admit_foreign();

  /// The flags that follow are listed under this heading.
  void heading(std::string_view title);

  /// The flag that was added last names a model or an input, so a second value is refused. Of any other, the
  /// last wins.
  void single();

  /// The flag that was added last is given only its last value, for when each would build on the one before.
  void only_last();

  /// The positional argument that was added last takes all the words that are left.
  void unlimited();

  /// Makes the flag that was added last compulsory.
  void required();

  /// Fills in every target: of flags with no value in the order of use, and then of the others in the order
  /// in which they were added. A bad value is an Error that names it, and one Error names all flags that
  /// cannot be taken.
  void parse();

  /// The same for arguments whose notes have been shown before.
  void parse_again();

  std::span<char* const> arguments() const;

  /// Whether there is a flag with this spelling.
  bool knows(std::string_view name) const;

  /// Whether there is a flag with this spelling that takes no value.
  bool is_switch(std::string_view name) const;

  /// How often the flag with this spelling was used.
  size_t uses(std::string_view name) const;
  bool given(std::string_view name) const { return uses(name) > 0; }

 private:
  struct Parser;

  static std::string first_spelling(std::string_view names) {
    return std::string(names.substr(0, names.find(',')));
  }

  std::unique_ptr<Parser> parser_;
};

}  // namespace norma::cli

#include "cli/text_list.h"

#include "base/printable.h"
#include "cli/console.h"

namespace norma::cli {

TextList::TextList(Flags& flags, std::string_view names, std::string_view help)
    : flag_(names.substr(0, names.find(','))) {
  flags.option(names, texts_, help);
  flags.option("-f,--file", path_, "A file with one of those on each line, or - for stdin");
  flags.flag("--truncate", truncates_, "Cut what is longer than the context, which is otherwise refused");
}

void TextList::read() {
  if (texts_.empty() == path_.empty()) fail("give the texts with either {} TEXT or -f FILE", flag_);
  for (const std::string& text : texts_) checked_utf8(text, flag_);
  if (path_.empty()) return;

  const std::string whole = read_text(path_);
  size_t number = 0;
  for (std::string_view rest = whole; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    ++number;
    if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    texts_.emplace_back(line);
    line_numbers_.push_back(number);
    bytes_before_.push_back(whole.size() - rest.size());
  }
  if (texts_.empty()) fail("'{}' has no text", printable(path_));
  if (const size_t blank = line_numbers_.back() - texts_.size(); blank > 0)
    report(fmt::format("Skipping {} blank line{}", blank, blank == 1 ? "" : "s"));
}

std::string TextList::name_of(size_t text) const {
  if (!path_.empty()) return fmt::format("line {} of '{}'", line_numbers_[text], printable(path_));
  return texts_.size() == 1 ? flag_ : fmt::format("{} number {}", flag_, text + 1);
}

void TextList::refuse(const InputTooLong& error, std::string_view company) const {
  fail("{}{} has {} tokens, but the context holds {}; use --truncate to cut it", name_of(error.input),
       company, error.prompt_tokens, error.context);
}

std::function<void(size_t)> TextList::progress(std::string_view task) const {
  if (path_.empty()) return [](size_t) {};
  return [this, task, bar = progress_bar()](size_t done) {
    bar({task, bytes_before_[done], bytes_before_.back()});
  };
}

}  // namespace norma::cli

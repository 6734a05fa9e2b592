#include "chat/argument_readers.h"

#include <algorithm>

#include "base/match.h"
#include "chat/value_types.h"
#include "jinja/printing.h"

namespace norma::chat {
namespace {

std::string_view take_front(std::string_view& text, size_t size) {
  const std::string_view front = text.substr(0, size);
  text.remove_prefix(front.size());
  return front;
}

bool skip_front(std::string_view& text, std::string_view wanted) {
  return text.starts_with(wanted) && !take_front(text, wanted.size()).empty();
}

/// How much of `text` comes before `mark`, or before what more text could turn into `mark`.
size_t size_before(std::string_view mark, std::string_view text) {
  size_t at = text.find(mark[0]);
  while (at != text.npos && !mark.starts_with(text.substr(at, mark.size()))) at = text.find(mark[0], at + 1);
  return std::min(at, text.size());
}

std::string json_string(std::string_view text) {
  return std::string(jinja::to_json(jinja::Text(text)).bytes());
}

/// As between the quotes of a JSON string.
std::string json_escaped(std::string_view text) {
  const std::string spelled = json_string(text);
  return spelled.substr(1, spelled.size() - 2);
}

/// Templates print values as Python does, so models learn its words.
std::string_view with_json_words(std::string_view word) {
  return word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
}

/// Follows the strings and brackets of JSON.
struct JsonPosition {
  void advance(char byte) {
    if (std::exchange(escaped, false)) return;
    if (byte == '"') in_string = !in_string;
    if (in_string) {
      escaped = byte == '\\';
    } else {
      depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
    }
  }

  int64_t depth = 0;
  bool in_string = false;
  bool escaped = false;
};

class JsonReader : public ArgumentReader {
 public:
  bool read(std::string_view& text, std::string& json) override {
    if (position_.depth == 0) text = trim_left(text);
    while (!text.empty()) {
      if (!position_.in_string && text[0] == '<') return true;  // Markup, so a bracket is missing.
      position_.advance(text[0]);
      json += take_front(text, 1);
      if (position_.depth == 0) return true;
    }
    return false;
  }

 private:
  JsonPosition position_;
};

class QuotedReader : public ArgumentReader {
 public:
  explicit QuotedReader(std::string_view quote) : quote_(quote) {}

  bool read(std::string_view& text, std::string& json) override {
    if (open_.empty()) text = trim_left(text);
    while (true) {
      if (in_string_) json += json_escaped(take_front(text, size_before(quote_, text)));
      if (skip_front(text, quote_)) {
        in_string_ = !in_string_;
        json += '"';
      } else if (quote_.starts_with(text)) {
        return false;
      } else if (read_outside_strings(take_front(text, 1)[0], json)) {
        return true;
      }
    }
  }

 private:
  bool read_outside_strings(char byte, std::string& json) {
    const bool in_key = at_key_ && (byte != '}' || !trim_left(word_).empty());
    if (std::string_view(in_key ? ":" : "{}[],").find(byte) == std::string_view::npos) {
      word_ += byte;
      return false;
    }
    const std::string_view word = trim_left(trim_right(word_));
    json += in_key && !word.empty() && word[0] != '"' ? json_string(word) : with_json_words(word);
    json += byte;
    word_.clear();
    if (byte == '{' || byte == '[') open_ += byte;
    if (byte == '}' || byte == ']') open_.pop_back();
    at_key_ = byte == '{' || (byte == ',' && open_.back() == '{');
    return open_.empty();
  }

  std::string_view quote_;
  std::string open_;  ///< Brackets.
  std::string word_;  ///< A key or a literal.
  bool at_key_ = false;
  bool in_string_ = false;
};

class TaggedReader : public ArgumentReader {
 public:
  TaggedReader(const TaggedArguments& tags, jinja::Value schema) : tags_(tags), schema_(std::move(schema)) {}

  bool read(std::string_view& text, std::string& json) override {
    while (!in_value_ || read_value(text, json)) {
      text = trim_left(text);
      const Match key = match_start(tags_.key, text);
      if (key.matched()) {
        start_value(key, json);
        text.remove_prefix(key.size);
        continue;
      }
      const Match end = match_start(tags_.end, text);
      if (key.undecided() || end.undecided()) return false;
      text.remove_prefix(end.size);
      json += has_members_ ? "}" : "{}";
      return true;
    }
    return false;
  }

 private:
  void start_value(const Match& key, std::string& json) {
    is_stated_json_ = key.is_string == "false";
    types_ =
        key.is_string == "true" ? ValueTypes::only_string() : ValueTypes::of_parameter(schema_, key.name);
    json += std::exchange(has_members_, true) ? ", " : "{";
    json += json_string(key.name) + (streams() ? ": \"" : ": ");
    in_value_ = at_value_start_ = true;
    position_ = {};
  }

  bool streams() const { return types_.is_only_string() && !is_stated_json_; }

  bool read_value(std::string_view& text, std::string& json) {
    if (text.empty()) return false;
    if (std::exchange(at_value_start_, false) && tags_.values_on_own_lines) skip_front(text, "\n");
    const bool is_json = is_stated_json_ || !types_.allows_string();
    while (true) {
      const size_t size = size_before(tags_.value_end, text);
      const bool ends = text.substr(size).starts_with(tags_.value_end);
      const bool breaks_line = tags_.values_on_own_lines && text.substr(0, size).ends_with('\n');
      const std::string_view part = take_front(text, size - breaks_line);
      if (streams()) {
        json += json_escaped(part);
      } else {
        value_ += part;
        for (const char byte : part) position_.advance(byte);
      }
      if (!ends) return false;
      const std::string_view end = take_front(text, breaks_line + tags_.value_end.size());
      if (!is_json || !position_.in_string) break;
      value_ += end;  // It is part of a string in a list or an object.
      position_.escaped = false;
    }
    json += streams() ? "\"" : typed(std::exchange(value_, {}), is_json);
    in_value_ = false;
    return true;
  }

  std::string typed(std::string_view bare, bool is_json) const {
    const std::string_view spelling = with_json_words(trim_left(trim_right(bare)));
    try {
      const jinja::Value value = jinja::parse_json(spelling, jinja::Origin::markup);
      if (is_json || (!value.string() && types_.allows_type_of(value))) return std::string(spelling);
    } catch (const Error&) {
      return json_string(bare);
    }
    return json_string(bare);
  }

  TaggedArguments tags_;
  jinja::Value schema_;
  bool has_members_ = false;

  // Of the current value.
  bool in_value_ = false;
  bool at_value_start_ = false;
  bool is_stated_json_ = false;
  ValueTypes types_ = ValueTypes::any();
  JsonPosition position_;
  std::string value_;  ///< Unless it streams.
};

}  // namespace

std::unique_ptr<ArgumentReader> make_argument_reader(const ArgumentFormat& format,
                                                     const jinja::Value& schema) {
  using Reader = std::unique_ptr<ArgumentReader>;
  return match(
      format, [](JsonArguments) -> Reader { return std::make_unique<JsonReader>(); },
      [](QuotedArguments quoted) -> Reader { return std::make_unique<QuotedReader>(quoted.quote); },
      [&](const TaggedArguments& tags) -> Reader { return std::make_unique<TaggedReader>(tags, schema); });
}

}  // namespace norma::chat

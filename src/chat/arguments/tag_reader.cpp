#include "chat/arguments/tag_reader.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "chat/arguments/literal_reader.h"
#include "chat/arguments/reading.h"
#include "grammar/schema/argument_types.h"
#include "grammar/schema/json_schema.h"
#include "jinja/json.h"

namespace norma::chat {
namespace {

using namespace reading;

/// Follows text for as long as it looks like a literal of JSON or Python.
class LiteralStrings {
 public:
  void advance(char byte) {
    if (std::exchange(is_escaped_, false)) return;
    if (quote_ != 0) {
      is_escaped_ = byte == '\\';
      if (byte == quote_) quote_ = 0;
    } else if (byte == '"' || byte == '\'') {
      quote_ = byte;
    } else {
      has_bracket_ |= byte == '[' || byte == '{';
      is_literal_ &=
          std::string_view("[]{},: \t\r\n0123456789.+-EFNTaeflnorstu").find(byte) != std::string_view::npos;
    }
  }

  /// Where the text may be a bare string, a quote means something only between brackets.
  bool is_in_string(bool may_be_bare) const {
    return is_literal_ && quote_ != 0 && (has_bracket_ || !may_be_bare);
  }

 private:
  char quote_ = 0;
  bool is_escaped_ = false;
  bool has_bracket_ = false;
  bool is_literal_ = true;
};

class TagReader : public ArgumentReader {
 public:
  TagReader(const TaggedArguments& tags, const jinja::Value& schema)
      : tags_(tags), key_stop_(tags.key_stop()), types_(jinja::json_of(schema)) {
    for (const std::string_view name : types_.listed_names()) {
      if (name.find(key_stop_) != name.npos) awkward_names_.push_back(name);
    }
    std::ranges::sort(awkward_names_, std::greater());
  }

  bool read(std::string_view& text, std::string& json) override {
    const size_t before = json.size();
    const bool has_ended = read_members(text, json);
    if (types_.has_alternatives()) so_far_.append(json, before);
    if (has_ended) json += undecided_members() + (has_members_ ? "}" : "{}");
    return has_ended;
  }

 private:
  enum class Stage { before_key, before_padding, before_value, in_value };

  /// A bare value that the schema would take as a string or as something else, depending on the others.
  struct Undecided {
    std::string name;
    std::string as_string;
    std::string as_other;
  };

  bool read_members(std::string_view& text, std::string& json) {
    while (stage_ == Stage::before_key || read_value(text, json)) {
      text = trim_left(text);
      const Match end = match_start(tags_.end, text);
      // Where nothing marks a key, the end of the arguments could pass for one.
      const bool is_end = trim_left(tags_.before_key()).size() <= 1 && !tags_.end.empty() &&
                          end.outcome != Match::Outcome::no;
      const Match key = is_end ? Match() : match_key(text);
      if (key.matched()) {
        start_value(key.is_string, json);
        text.remove_prefix(key.size);
        continue;
      }
      if (key.undecided() || end.undecided()) return false;
      text.remove_prefix(end.size);
      return true;
    }
    return false;
  }

  /// Sets `name_`.
  Match match_key(std::string_view text) {
    constexpr size_t longest_key = 1 << 16;
    const Match open = match_start(tags_.before_key(), text);
    if (!open.matched()) return open;
    const std::string_view rest = trim_left(text.substr(open.size));
    const Match out_of_text{rest.size() < longest_key ? Match::Outcome::undecided : Match::Outcome::no};
    const auto ending_after = [&](size_t size) {
      Match close = size < rest.size() ? match_start(tags_.after_key(), rest.substr(size)) : out_of_text;
      close.size += text.size() - rest.size() + size;
      return close;
    };
    if (rest.starts_with('"') || rest.starts_with('\'')) {
      LiteralStrings strings;
      size_t size = 0;
      do strings.advance(rest[size++]);
      while (size < rest.size() && strings.is_in_string(false));
      if (size == rest.size()) return out_of_text;
      const std::optional<std::string> name = literal_as_json(rest.substr(0, size));
      if (!name) return {};
      name_ = jinja::parse_json(*name, jinja::Origin::markup).as_text().bytes();
      return ending_after(size);
    }
    for (const std::string_view name : awkward_names_) {
      if (!name.starts_with(rest.substr(0, name.size()))) continue;
      name_ = name;
      if (const Match close = ending_after(name.size()); close.outcome != Match::Outcome::no) return close;
    }
    const size_t size = std::min(rest.substr(0, rest.find(key_stop_)).find('\n'), rest.find(key_stop_));
    name_ = trim_right(rest.substr(0, size));
    return size == 0 ? Match() : ending_after(size);
  }

  void start_value(std::string_view stated_string, std::string& json) {
    kinds_ = stated_string == "true"    ? grammar::ArgumentTypes::Kinds{.other = false}
             : stated_string == "false" ? grammar::ArgumentTypes::Kinds{.string = false}
                                        : types_.kinds(name_);
    streams_ = false;
    stage_ = Stage::before_padding;
    strings_ = {};
    if (!kinds_.other) start_string(json);
  }

  std::string lead(std::string_view name) {
    return fmt::format("{}{}: ", std::exchange(has_members_, true) ? ", " : "{", json_string(name));
  }

  void start_string(std::string& json) {
    if (!std::exchange(streams_, true)) json += lead(name_) + '"';
  }

  /// False if it needs more text.
  bool read_opening(std::string_view& text, std::string& json) {
    if (stage_ == Stage::before_padding) {
      if (text.empty()) return false;
      if (tags_.values_on_own_lines) skip_front(text, "\n");
      stage_ = Stage::before_value;
    }
    if (stage_ == Stage::in_value) return true;
    const bool is_section = skip_front(text, grammar::cdata_open);
    if (!is_section && grammar::cdata_open.starts_with(text)) return false;
    end_ = is_section ? fmt::format("{}{}", grammar::cdata_close, tags_.values_on_own_lines ? "\n" : "") : "";
    end_ += tags_.value_end;
    if (is_section && kinds_.string) start_string(json);
    trims_line_break_ = tags_.values_on_own_lines && !is_section;
    stage_ = Stage::in_value;
    return true;
  }

  bool read_value(std::string_view& text, std::string& json) {
    if (!read_opening(text, json)) return false;
    while (true) {
      const size_t size = size_before(end_, text);
      const bool ends = text.substr(size).starts_with(end_);
      const size_t padding = trims_line_break_ && text.substr(0, size).ends_with('\n') ? 1 : 0;
      add_to_value(take_front(text, size - padding), json);
      if (!ends) return false;
      const std::string_view end = take_front(text, padding + end_.size());
      if (padding > 0 || !strings_.is_in_string(kinds_.string)) break;
      add_to_value(end, json);
    }
    json += streams_ ? "\"" : typed_member(std::exchange(value_, {}));
    stage_ = Stage::before_key;
    return true;
  }

  void add_to_value(std::string_view part, std::string& json) {
    if (streams_) {
      json += json_escaped(part);
      return;
    }
    value_ += part;
    for (const char byte : part) strings_.advance(byte);
  }

  std::string typed_member(std::string_view bare) {
    const std::string as_string = json_string(bare);
    const std::optional<std::string> literal = literal_as_json(bare);
    if (!kinds_.string) return lead(name_) + literal.value_or(as_string);
    if (!literal || literal->starts_with('"')) return lead(name_) + as_string;
    if (!types_.allows(name_, as_string)) return lead(name_) + *literal;
    if (!types_.allows(name_, *literal)) return lead(name_) + as_string;
    if (!types_.has_alternatives()) return lead(name_) + *literal;
    undecided_.push_back({name_, as_string, *literal});
    return "";
  }

  /// Each undecided value could be a string or JSON. This writes them in the first way that fits the schema.
  std::string undecided_members() {
    constexpr size_t most_undecided = 8;
    const bool had_members = has_members_;
    const auto members = [&](uint32_t strings) {
      has_members_ = had_members;
      std::string text;
      for (size_t i = 0; i < undecided_.size(); ++i) {
        const bool is_string = i < most_undecided && (strings >> i & 1) != 0;
        text += lead(undecided_[i].name) + (is_string ? undecided_[i].as_string : undecided_[i].as_other);
      }
      return text;
    };
    if (undecided_.empty()) return "";
    for (uint32_t strings = 0; strings < 1U << std::min(undecided_.size(), most_undecided); ++strings) {
      if (types_.allows_all(so_far_ + members(strings) + "}")) return members(strings);
    }
    return members(0);
  }

  TaggedArguments tags_;
  std::string key_stop_;
  grammar::ArgumentTypes types_;
  std::vector<std::string_view> awkward_names_;  ///< They hold `key_stop_`. Each comes before its prefixes.
  bool has_members_ = false;
  std::string so_far_;  ///< The JSON, if anything may be undecided.
  std::vector<Undecided> undecided_;

  // Of the current argument.
  Stage stage_ = Stage::before_key;
  std::string name_;
  grammar::ArgumentTypes::Kinds kinds_;
  std::string end_;
  bool trims_line_break_ = false;
  bool streams_ = false;
  LiteralStrings strings_;
  std::string value_;  ///< Unless it streams.
};

}  // namespace

std::unique_ptr<ArgumentReader> make_tag_reader(const TaggedArguments& tags, const jinja::Value& schema) {
  return std::make_unique<TagReader>(tags, schema);
}

}  // namespace norma::chat

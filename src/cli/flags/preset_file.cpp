#include "cli/flags/preset_file.h"

#include <algorithm>

#include "base/printable.h"
#include "cli/flags/environment_flags.h"
#include "cli/flags/words.h"
#include "cli/io/input.h"

namespace norma::cli {
namespace {

std::string without_spaces(std::string_view text) {
  const std::vector<std::string> items = list_items(text, '\n');
  return items.empty() ? "" : items[0];
}

/// A comment starts at a ; or # that begins a word.
std::string without_comment(const std::string& line) {
  const std::string spaced = " " + line;
  return without_spaces(spaced.substr(0, std::min(spaced.find(" ;"), spaced.find(" #"))));
}

void add_key(PresetSection& section, const std::string& line, const Flags& known) {
  const size_t equals = line.find('=');
  if (equals == line.npos) fail("'{}' should be a [heading], or KEY = VALUE", printable(line));
  const std::string key = without_spaces(line.substr(0, equals));
  const std::string value = without_spaces(line.substr(equals + 1));
  if (key == "load-on-startup") {
    section.loads_at_start = switch_in(value).value_or(false);
  } else if (key != "version" && key != "stop-timeout" && key != "dedup-cache-models") {
    add_setting(section.words, known, key, value);
  }
}

}  // namespace

std::vector<PresetSection> read_presets(const std::string& path, const Flags& known) {
  std::vector<PresetSection> sections = {{"*"}};
  auto current = sections.begin();
  for (const std::string& written : list_items(read_setting(path), '\n')) {
    const std::string line = without_comment(written);
    if (line.starts_with('[') && line.ends_with(']')) {
      const std::string name = without_spaces(line.substr(1, line.size() - 2));
      current = std::ranges::find(sections, name, &PresetSection::name);
      if (current == sections.end()) current = sections.insert(current, {name});
    } else if (!line.empty()) {
      add_key(*current, line, known);
    }
  }
  return sections;
}

}  // namespace norma::cli

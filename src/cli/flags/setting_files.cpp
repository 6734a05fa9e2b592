#include "cli/flags/setting_files.h"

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

/// Those that are not blank, without their comments, which start with one of `marks`.
std::vector<std::string> lines_of_settings(const std::string& path, std::string_view marks) {
  std::vector<std::string> lines = list_items(read_setting(path), '\n');
  for (std::string& line : lines) {
    size_t at = line.find_first_of(marks);
    while (at != line.npos && at > 0 && line[at - 1] != ' ' && line[at - 1] != '\t')
      at = line.find_first_of(marks, at + 1);
    line = without_spaces(line.substr(0, at));
  }
  std::erase(lines, "");
  return lines;
}

void add_key(PresetSection& section, const std::string& line, const Flags& known) {
  const size_t equals = line.find('=');
  if (equals == line.npos) fail("'{}' should be a [heading], or KEY = VALUE", printable(line));
  const std::string key = without_spaces(line.substr(0, equals));
  const std::string value = without_spaces(line.substr(equals + 1));
  if (key == "load-on-startup") {
    section.loads_at_start = switch_of_setting(key, value).value_or(false);
  } else if (key != "version" && key != "stop-timeout" && key != "dedup-cache-models") {
    add_setting(section.words, known, key, value);
  }
}

}  // namespace

std::vector<PresetSection> read_presets(const std::string& path, const Flags& known) {
  std::vector<PresetSection> sections = {{"*"}};
  auto current = sections.begin();
  for (const std::string& line : lines_of_settings(path, ";#")) {
    if (line.starts_with('[') && line.ends_with(']')) {
      const std::string name = without_spaces(line.substr(1, line.size() - 2));
      current = std::ranges::find(sections, name, &PresetSection::name);
      if (current == sections.end()) current = sections.insert(current, {name});
    } else {
      add_key(*current, line, known);
    }
  }
  return sections;
}

std::vector<std::string> read_api_keys(const std::string& path) { return lines_of_settings(path, "#"); }

}  // namespace norma::cli

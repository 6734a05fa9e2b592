#include "cli/flags/environment_flags.h"

#include <algorithm>
#include <map>

#include "base/ascii.h"
#include "base/os/process.h"
#include "base/printable.h"
#include "cli/flags/words.h"

namespace norma::cli {
namespace {

/// What follows LLAMA_ARG_ in a variable's name, or would if llama.cpp named them all alike. Empty for any
/// other.
std::string_view setting_named_by(std::string_view variable) {
  for (const std::string_view plain : {"LLAMA_API_KEY", "LLAMA_CHAT_TEMPLATE_KWARGS", "LLAMA_OFFLINE"}) {
    if (variable == plain) return variable.substr(std::size("LLAMA_") - 1);
  }
  return variable.starts_with("LLAMA_ARG_") ? variable.substr(std::size("LLAMA_ARG_") - 1) : "";
}

/// Without its dashes.
std::string flag_for(std::string_view setting) {
  static const std::map<std::string, std::string> other_names = {
      {"batch", "batch-size"},
      {"checkpoint-min-spacing-nt", "checkpoint-min-step"},
      {"endpoint-metrics", "metrics"},
      {"endpoint-props", "props"},
      {"endpoint-slots", "slots"},
      {"n-parallel", "parallel"},
      {"no-endpoint-slots", "no-slots"},
      {"rope-scaling-type", "rope-scaling"},
      {"spec-draft-cache-type-k", "spec-draft-type-k"},
      {"spec-draft-cache-type-v", "spec-draft-type-v"},
      {"spec-draft-hf-repo", "hf-repo-draft"},
      {"static-path", "path"},
      {"think", "reasoning-format"},
      {"think-budget", "reasoning-budget"},
      {"think-budget-message", "reasoning-budget-message"},
      {"ubatch", "ubatch-size"}};
  std::string name = in_lower_case(setting);
  std::ranges::replace(name, '_', '-');
  return other_names.contains(name) ? other_names.at(name) : name;
}

}  // namespace

std::optional<bool> switch_of_setting(std::string_view key, std::string_view value) {
  const std::optional<bool> is_on = switch_in(in_lower_case(value));
  if (!is_on && !value.empty())
    fail("{} is '{}', but must be 1, true, on or enabled, or their opposites", key, printable(value));
  return is_on;
}

void add_setting(std::vector<std::string>& words, const Flags& known, std::string_view key,
                 const std::string& value) {
  const std::string name = setting_named_by(key).empty() ? std::string(key) : flag_for(setting_named_by(key));
  const std::string flag = (known.knows("-" + name) && !known.knows("--" + name) ? "-" : "--") + name;
  if (!known.is_switch(flag)) {
    words.insert(words.end(), {flag, value});
  } else if (const std::optional<bool> is_on = switch_of_setting(key, value)) {
    const std::string meant = *is_on ? flag : "--no-" + name;
    if (known.is_switch(meant)) words.push_back(meant);
  }
}

std::vector<std::string> flags_in_environment(const Flags& known) {
  std::vector<std::string> words;
  for (const std::string_view text : os::environment()) {
    const std::string_view variable = text.substr(0, text.find('='));
    if (!setting_named_by(variable).empty())
      add_setting(words, known, variable, std::string(text.substr(text.find('=') + 1)));
  }
  return words;
}

}  // namespace norma::cli

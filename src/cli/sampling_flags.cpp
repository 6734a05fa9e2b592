#include "cli/sampling_flags.h"

#include <charconv>

#include "api/reading.h"
#include "base/printable.h"
#include "cli/input.h"
#include "text/sampler.h"

namespace norma::cli {
namespace {

LogitBias logit_bias_from(const std::string& text) {
  LogitBias entry{};
  const char* end = text.data() + text.size();
  const auto [sign, token_error] = std::from_chars(text.data(), end, entry.token);
  if (token_error == std::errc{} && (*sign == '+' || *sign == '-')) {
    const auto [rest, error] = std::from_chars(*sign == '+' ? sign + 1 : sign, end, entry.bias);
    if (error == std::errc{} && rest == end) return entry;
  }
  fail("-l is '{}', but must be a token id and a signed number, such as 15043+1 or 2-inf", printable(text));
}

}  // namespace

SamplingFlags::SamplingFlags(Flags& flags) {
  flags.heading("Sampling");
  flags.option("-s,--seed", seed_, "The same seed gives the same text; -1 for a random one");
  flags.option("--temp,--temperature", options_.temperature,
               "Divides the logits; 0 takes the likeliest token");
  override_key(flags, "temp");
  flags.option("--top-k", options_.top_k, "Keep so many of the likeliest tokens; 0 for all");
  override_key(flags, "top_k");
  flags.option("--top-p", options_.top_p, "Keep the likeliest, up to this much probability; 1 for all");
  override_key(flags, "top_p");
  flags.option("--min-p", options_.min_p, "Keep those with this share of the top probability; 0 for all");
  override_key(flags, "min_p");
  flags.option("--typical,--typical-p", options_.typical_p,
               "Keep the most typical, up to this much probability; 1 for all");
  flags.option("--xtc-probability", options_.xtc_probability, "The chance of dropping the top choices");
  override_key(flags, "xtc_probability");
  flags.option("--xtc-threshold", options_.xtc_threshold, "The probability that makes a top choice");
  override_key(flags, "xtc_threshold");
  flags.option(
      "--samplers", "NAMES",
      [this](const std::string& names) { options_.order = text::parse_sampling_order(names); },
      "The steps in order, with ';' between");
  override_key(flags, "sequence");
  flags.option(
      "-l,--logit-bias", "ID+N",
      [this](const std::string& entry) { options_.logit_bias.push_back(logit_bias_from(entry)); },
      "Adds to a token's logit, or subtracts with ID-N");
  flags.flag("--ignore-eos", options_.ignore_eos, "Never choose a token that ends the text");
  add_penalties(flags);
  add_constraints(flags);
}

void SamplingFlags::add_penalties(Flags& flags) {
  flags.option("--repeat-penalty", options_.penalties.repeat,
               "Scales down the logit of a recent token; 1 for none");
  override_key(flags, "penalty_repeat");
  flags.option("--presence-penalty", options_.penalties.presence,
               "Is taken from the logit of a recent token");
  flags.option("--frequency-penalty", options_.penalties.frequency, "The same, for each time that it came");
  flags.option("--repeat-last-n", options_.penalties.last_n, "The tokens that those three see; -1 for all");
  override_key(flags, "penalty_last_n");
  flags.option("--dry-multiplier", options_.dry.multiplier, "The penalty on a repeated run; 0 for none");
  flags.option("--dry-base", options_.dry.base, "Its growth with each token");
  flags.option("--dry-allowed-length", options_.dry.allowed_length, "The longest run that is free");
  flags.option("--dry-penalty-last-n", options_.dry.last_n, "The tokens that it sees; -1 for all");
  const auto add_breaker = [this](const std::string& breaker) {
    if (!std::exchange(has_own_breakers_, true) || breaker == "none") options_.dry.breakers.clear();
    if (breaker != "none") options_.dry.breakers.push_back(unescaped(breaker));
  };
  flags.option("--dry-sequence-breaker", "TEXT", add_breaker, "Text that ends a run, or 'none'");
}

void SamplingFlags::add_constraints(Flags& flags) {
  const auto add = [&](std::string_view names, std::string_view form, Constraint::Kind kind,
                       std::string_view help) {
    const auto set = [this, kind, is_file = form == "FILE"](const std::string& value) {
      if (constraint_) fail("give only one grammar, JSON Schema or regular expression");
      const std::string source = is_file ? read_setting(value) : value;
      if (is_file && source.empty()) fail("'{}' is empty", printable(value));
      if (!source.empty()) constraint_ = {kind, source};
    };
    flags.option(names, form, set, help);
  };
  add("--grammar", "TEXT", Constraint::gbnf, "A GBNF grammar that the output must follow");
  add("--grammar-file", "FILE", Constraint::gbnf, "The same, from a file");
  add("--regex", "TEXT", Constraint::regex, "A regular expression that the whole output must match");
  add("-j,--json-schema", "JSON", Constraint::json_schema, "A JSON Schema that the output must follow");
  add("-jf,--json-schema-file", "FILE", Constraint::json_schema, "The same, from a file");
}

void SamplingFlags::override_key(Flags& flags, std::string_view key) {
  flags.on_use([this, key] { overridden_keys_.insert(key); });
}

std::string SamplingFlags::adopt_recommended(const gguf::Metadata& metadata) {
  std::string adopted;
  const auto adopt = [&]<class T>(std::string_view key, T& target) {
    if (overridden_keys_.contains(key)) return;
    const std::optional<T> value = metadata.find<T>(fmt::format("general.sampling.{}", key));
    if (!value) return;
    target = *value;
    adopted += fmt::format("{}{} {}", adopted.empty() ? "" : ", ", key, printable(fmt::format("{}", target)));
  };
  adopt("temp", options_.temperature);
  adopt("top_k", options_.top_k);
  adopt("top_p", options_.top_p);
  adopt("min_p", options_.min_p);
  adopt("xtc_probability", options_.xtc_probability);
  adopt("xtc_threshold", options_.xtc_threshold);
  adopt("penalty_repeat", options_.penalties.repeat);
  adopt("penalty_last_n", options_.penalties.last_n);
  std::string_view steps;
  adopt("sequence", steps);
  if (adopted.empty()) return "";
  try {
    if (!steps.empty()) options_.order = text::parse_sampling_order(steps);
    const text::Sampler trial(options_);
  } catch (const Error& error) {
    fail("{}; where no flag is given, the model's file sets {}", error.what(), adopted);
  }
  return "Sampling as the model's file recommends: " + adopted;
}

SamplingOptions SamplingFlags::options() const {
  SamplingOptions options = options_;
  options.seed = seed_from(seed_);
  return options;
}

}  // namespace norma::cli

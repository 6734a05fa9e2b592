#include "text/sampling/sampler.h"

#include <algorithm>
#include <cctype>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "base/printable.h"
#include "text/sampling/penalties.h"

namespace norma::text {
namespace {

enum class Draw : uint64_t { token, xtc };

/// SplitMix64's output function.
uint64_t scramble(uint64_t x) {
  x += 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

/// In [0, 1).
double uniform_for(uint64_t seed, size_t position, Draw draw) {
  const uint64_t bits = scramble(scramble(scramble(seed) + position) + static_cast<uint64_t>(draw));
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

struct StepName {
  std::string_view name;
  SamplingStep step;
};

/// A step's usual name comes first.
constexpr StepName step_names[] = {{"penalties", SamplingStep::penalties},
                                   {"dry", SamplingStep::dry},
                                   {"top_n_sigma", SamplingStep::top_n_sigma},
                                   {"top_k", SamplingStep::top_k},
                                   {"typ_p", SamplingStep::typical_p},
                                   {"typ", SamplingStep::typical_p},
                                   {"typical_p", SamplingStep::typical_p},
                                   {"typical", SamplingStep::typical_p},
                                   {"top_p", SamplingStep::top_p},
                                   {"nucleus", SamplingStep::top_p},
                                   {"min_p", SamplingStep::min_p},
                                   {"xtc", SamplingStep::xtc},
                                   {"temperature", SamplingStep::temperature},
                                   {"temp", SamplingStep::temperature}};

std::string letters_of(std::string_view name) {
  std::string letters;
  for (const unsigned char c : name) {
    if (std::isalnum(c)) letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

bool is_penalty(SamplingStep step) { return step == SamplingStep::penalties || step == SamplingStep::dry; }

/// Whether the likeliest token is sure to be so still when the temperature applies.
bool reaches_temperature_with_best(std::span<const SamplingStep> steps) {
  using enum SamplingStep;
  const auto other = std::ranges::find_if(steps, [](auto step) {
    return step != top_n_sigma && step != top_k && step != top_p && step != min_p;
  });
  return other != steps.end() && *other == temperature;
}

}  // namespace

std::vector<SamplingStep> parse_sampling_order(std::string_view names) {
  std::vector<SamplingStep> order;
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find_first_of(";,"));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    if (letters_of(name).empty()) continue;
    const auto* found = std::ranges::find(step_names, letters_of(name),
                                          [](const StepName& entry) { return letters_of(entry.name); });
    if (found == std::end(step_names)) fail("the sampler '{}' is not supported", printable(name));
    order.push_back(found->step);
  }
  return order;
}

std::string sampling_order_text(std::span<const SamplingStep> order) {
  std::string text;
  for (const SamplingStep step : order) {
    text += text.empty() ? "" : ";";
    text += std::ranges::find(step_names, step, &StepName::step)->name;
  }
  return text;
}

void check_sampling(const SamplingOptions& options) {
  const auto check = [](std::string_view name, double value, std::string_view expected, bool holds = true) {
    if (!holds || !std::isfinite(value)) fail("{} must be {}, not {:g}", name, expected, value);
  };
  const auto check_share = [&](std::string_view name, float value) {
    check(name, value, "from 0 to 1", value >= 0 && value <= 1);
  };
  check("the temperature", options.temperature, "finite");
  check_share("top-p", options.top_p);
  check_share("min-p", options.min_p);
  check_share("typical-p", options.typical_p);
  check_share("the XTC probability", options.xtc_probability);
  check_share("the XTC threshold", options.xtc_threshold);
  check("the repeat penalty", options.penalties.repeat, "positive", options.penalties.repeat > 0);
  check("the frequency penalty", options.penalties.frequency, "finite");
  check("the presence penalty", options.penalties.presence, "finite");
  check("the penalties' window", options.penalties.last_n, "-1 or more", options.penalties.last_n >= -1);
  check("the DRY multiplier", options.dry.multiplier, "finite");
  check("the DRY base", options.dry.base, "finite");
  check("the DRY allowed length", options.dry.allowed_length, "0 or more", options.dry.allowed_length >= 0);
  check("the DRY window", options.dry.last_n, "-1 or more", options.dry.last_n >= -1);
  check("top-n-sigma", options.top_n_sigma, "finite");
  check("the temperature's range", options.dynamic_temperature.range, "finite");
  check("the temperature's exponent", options.dynamic_temperature.exponent, "0 or more",
        options.dynamic_temperature.exponent >= 0);
  const auto& [version, tau, eta] = options.mirostat;
  check("Mirostat's version", version, "0, 1 or 2", version >= 0 && version <= 2);
  check("Mirostat's tau", tau, "0 or more", tau >= 0);
  check("Mirostat's eta", eta, "0 or more", eta >= 0);
  for (const auto& [token, bias] : options.logit_bias) {
    if (bias != -INFINITY) check("a logit bias", bias, "finite or -infinity");
  }
}

Sampler::Sampler(SamplingOptions options, std::optional<Tokenizer> tokenizer)
    : options_(std::move(options)), tokenizer_(std::move(tokenizer)) {
  check_sampling(options_);
  if (options_.mirostat.version != 0) {
    mirostat_.emplace(options_.mirostat);
    options_.order = {SamplingStep::temperature};
    options_.dynamic_temperature = {};
  }
  std::erase_if(options_.order, [&](SamplingStep step) { return !has_effect(step); });
  std::erase(options_.dry.breakers, "");
  if (!tokenizer_) return;
  const Vocabulary& vocabulary = tokenizer_->vocabulary();
  for (const LogitBias& entry : options_.logit_bias) vocabulary.check(entry.token);
  const auto ban = [&](std::span<const Token> tokens) {
    for (const Token token : tokens) options_.logit_bias.push_back({token, -INFINITY});
  };
  ban(vocabulary.suppressed_tokens());
  if (options_.ignore_eos) ban(vocabulary.end_tokens());
}

bool Sampler::has_effect(SamplingStep step) const {
  const RepeatPenalties& penalties = options_.penalties;
  switch (step) {
    case SamplingStep::penalties:
      return penalties.repeat != 1 || penalties.frequency != 0 || penalties.presence != 0;
    case SamplingStep::dry:
      return options_.dry.multiplier != 0 && options_.dry.base >= 1;
    case SamplingStep::top_k:
      return options_.top_k > 0;
    case SamplingStep::typical_p:
      return options_.typical_p < 1;
    case SamplingStep::top_p:
      return options_.top_p < 1;
    case SamplingStep::min_p:
      return options_.min_p > 0;
    case SamplingStep::xtc:
      return options_.xtc_probability > 0 && options_.xtc_threshold <= 0.5f;
    case SamplingStep::temperature:
      return options_.temperature != 1 || options_.dynamic_temperature.range > 0;
    case SamplingStep::top_n_sigma:
      return options_.top_n_sigma > 0;
  }
  return false;
}

int Sampler::kept_first(std::span<const SamplingStep> steps) const {
  const bool starts_with_top_k = !steps.empty() && steps.front() == SamplingStep::top_k;
  const bool is_greedy = options_.temperature <= 0 && options_.dynamic_temperature.range <= 0 &&
                         reaches_temperature_with_best(steps);
  return is_greedy ? 1 : starts_with_top_k ? options_.top_k.get() : 0;
}

double Sampler::draw_after(size_t length) const {
  return kept_first(options_.order) == 1 ? 0 : uniform_for(options_.seed.value_or(0), length, Draw::token);
}

int Sampler::logits_needed(int count) const {
  const int kept = kept_first(options_.order);
  const auto raises = [](const LogitBias& entry) { return entry.bias > 0; };
  if (kept == 0 || std::ranges::any_of(options_.logit_bias, raises)) return 0;
  const int padding = tokenizer_ ? std::max<int>(0, count - tokenizer_->size()) : 0;
  return static_cast<int>(
      std::min<int64_t>(count, int64_t{kept} + padding + std::ssize(options_.logit_bias)));
}

float Sampler::next_min_p(std::span<const SamplingStep> steps) const {
  return steps.size() > 1 && steps[1] == SamplingStep::min_p ? options_.min_p.get() : 0;
}

std::span<const SamplingStep> Sampler::select(std::span<const float> logits,
                                              std::span<const SamplingStep> steps, const TokenMask* allowed) {
  // A first step that drops most tokens is done in the same pass as the selection.
  const int kept = kept_first(steps);
  const auto starts_with = [&](SamplingStep step) { return kept == 0 && !steps.empty() && steps[0] == step; };
  if (starts_with(SamplingStep::top_p)) {
    candidates_.select_likeliest(logits, options_.top_p, next_min_p(steps), allowed);
  } else if (starts_with(SamplingStep::min_p)) {
    candidates_.select_likeliest(logits, 1, options_.min_p, allowed);
  } else {
    candidates_.select(logits, kept, allowed);
    listed_ = logits.size();
    return steps;
  }
  listed_ = candidates_.entries().size();
  return steps.subspan(1);
}

float Sampler::temperature() {
  const auto [range, exponent] = options_.dynamic_temperature;
  if (range <= 0 || listed_ <= 1) return options_.temperature;
  const double doubt = candidates_.entropy() / std::log(listed_);
  const double lowest = std::max(0.0f, options_.temperature - range);
  return static_cast<float>(lowest +
                            (options_.temperature + double{range} - lowest) * std::pow(doubt, exponent));
}

void Sampler::apply_bias() {
  for (const auto& [token, bias] : options_.logit_bias) {
    if (static_cast<size_t>(token) >= adjusted_.size())
      fail("the logit bias names token {}, outside the {} logits", token, adjusted_.size());
    adjusted_[token] = std::min(adjusted_[token] + bias, FLT_MAX);
  }
}

void Sampler::penalize(SamplingStep step, std::span<const Token> history) {
  if (step == SamplingStep::penalties) return apply_repeat_penalties(options_.penalties, history, adjusted_);
  apply_dry_penalty(options_.dry, history, tokenizer_ ? &tokenizer_->vocabulary() : nullptr, adjusted_);
}

void Sampler::apply(std::span<const SamplingStep> steps, std::span<const Token> history) {
  const size_t before = candidates_.entries().size();
  switch (steps.front()) {
    case SamplingStep::penalties:
    case SamplingStep::dry:
      candidates_.store_logits(adjusted_);
      penalize(steps.front(), history);
      return candidates_.load_logits(adjusted_);
    case SamplingStep::top_k:
      listed_ = std::min<size_t>(listed_, options_.top_k);
      return candidates_.keep_top_k(options_.top_k);
    case SamplingStep::typical_p:
      candidates_.keep_typical(options_.typical_p);
      break;
    case SamplingStep::top_p:
      candidates_.keep_likeliest(options_.top_p, next_min_p(steps));
      break;
    case SamplingStep::min_p:
      candidates_.keep_likeliest(1, options_.min_p);
      break;
    case SamplingStep::xtc:
      if (uniform_for(options_.seed.value_or(0), history.size(), Draw::xtc) < options_.xtc_probability)
        candidates_.exclude_top_choices(options_.xtc_threshold);
      listed_ -= before - candidates_.entries().size();
      return;
    case SamplingStep::temperature:
      return candidates_.divide_logits(temperature());
    case SamplingStep::top_n_sigma:
      return candidates_.keep_near_highest(options_.top_n_sigma);
  }
  listed_ = candidates_.entries().size();
}

Candidates::Entry Sampler::draw(std::span<const float> logits, std::span<const Token> history,
                                const TokenMask* allowed) {
  check_finite(logits);
  // Some models pad their output with rows that are no token.
  if (tokenizer_) logits = logits.first(std::min<size_t>(logits.size(), tokenizer_->size()));
  std::span<const SamplingStep> steps = options_.order;
  if (!options_.logit_bias.empty() || std::ranges::any_of(steps, is_penalty)) {
    adjusted_.assign(logits.begin(), logits.end());
    apply_bias();
    for (; !steps.empty() && is_penalty(steps.front()); steps = steps.subspan(1))
      penalize(steps.front(), history);
    logits = adjusted_;
  }

  for (steps = select(logits, steps, allowed); !steps.empty(); steps = steps.subspan(1))
    apply(steps, history);
  if (mirostat_) mirostat_->apply(candidates_, logits.size());
  candidates_.normalize();
  return candidates_.pick(draw_after(history.size()));
}

Token Sampler::sample(std::span<const float> logits, std::span<const Token> history,
                      const TokenMask* allowed) {
  const Candidates::Entry drawn = draw(logits, history, allowed);
  if (mirostat_) mirostat_->observe(drawn.probability);
  return drawn.token;
}

Logprobs logprobs(std::span<const float> logits, Token chosen, size_t top_count) {
  if (static_cast<size_t>(chosen) >= logits.size())
    fail("token {} is outside the {} logits", chosen, logits.size());
  check_finite(logits);
  Candidates top;
  top.select(logits, std::max<size_t>(top_count, 1), nullptr);
  top.sort();
  const float highest = top.entries().front().logit;
  const auto logprob_of = [&, log_total = std::log(total_weight(logits, highest, nullptr))](float logit) {
    return static_cast<float>(double{logit} - highest - log_total);
  };

  Logprobs result{logprob_of(logits[chosen]), {}};
  for (const auto& entry : top.entries().first(std::min(top_count, logits.size()))) {
    result.top.push_back({entry.token, logprob_of(entry.logit)});
  }
  return result;
}

}  // namespace norma::text

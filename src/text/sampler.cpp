#include "text/sampler.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "text/penalties.h"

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

void check_options(const SamplingOptions& options) {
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
  for (const auto& [token, bias] : options.logit_bias) {
    if (bias != -INFINITY) check("a logit bias", bias, "finite or -infinity");
  }
}

}  // namespace

Sampler::Sampler(SamplingOptions options, std::optional<Tokenizer> tokenizer)
    : options_(std::move(options)), tokenizer_(std::move(tokenizer)) {
  check_options(options_);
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

std::span<const float> Sampler::adjust(std::span<const float> logits, std::span<const Token> history) {
  const RepeatPenalties& penalties = options_.penalties;
  const bool penalizes = penalties.repeat != 1 || penalties.frequency != 0 || penalties.presence != 0;
  const bool dries = options_.dry.multiplier != 0 && options_.dry.base >= 1;
  if (options_.logit_bias.empty() && !penalizes && !dries) return logits;

  adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [token, bias] : options_.logit_bias) {
    if (static_cast<size_t>(token) >= logits.size())
      fail("the logit bias names token {}, outside the {} logits", token, logits.size());
    adjusted_[token] = std::min(adjusted_[token] + bias, FLT_MAX);
  }
  if (penalizes) apply_repeat_penalties(penalties, history, adjusted_);
  if (dries)
    apply_dry_penalty(options_.dry, history, tokenizer_ ? &tokenizer_->vocabulary() : nullptr, adjusted_);
  return adjusted_;
}

Token Sampler::sample(std::span<const float> logits, std::span<const Token> history,
                      const TokenMask* allowed) {
  check_finite(logits);
  // Some models pad their output with rows that are no token.
  if (tokenizer_) logits = logits.first(std::min<size_t>(logits.size(), tokenizer_->size()));
  const auto uniform = [&](Draw draw) { return uniform_for(options_.seed, history.size(), draw); };
  const bool excludes_top = options_.xtc_threshold <= 0.5f && uniform(Draw::xtc) < options_.xtc_probability;
  // Only these two steps can drop the likeliest token.
  const bool is_greedy = options_.temperature <= 0 && options_.typical_p >= 1 && !excludes_top;

  candidates_.select(adjust(logits, history), is_greedy ? 1 : std::max(options_.top_k, 0), allowed);
  candidates_.keep_typical(options_.typical_p);
  candidates_.keep_likeliest(options_.top_p, options_.min_p);
  if (excludes_top) candidates_.exclude_top_choices(options_.xtc_threshold);
  candidates_.normalize(options_.temperature);
  return candidates_.pick(uniform(Draw::token));
}

Logprobs logprobs(std::span<const float> logits, Token chosen, size_t top_count) {
  if (static_cast<size_t>(chosen) >= logits.size())
    fail("token {} is outside the {} logits", chosen, logits.size());
  check_finite(logits);
  Candidates top;
  top.select(logits, std::max<size_t>(top_count, 1), nullptr);
  top.sort();
  const float highest = top.entries().front().logit;
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  const auto logprob_of = [&, log_total = std::log(total)](float logit) {
    return static_cast<float>(double{logit} - highest - log_total);
  };

  Logprobs result{logprob_of(logits[chosen]), {}};
  for (const auto& entry : top.entries().first(std::min(top_count, logits.size()))) {
    result.top.push_back({entry.token, logprob_of(entry.logit)});
  }
  return result;
}

}  // namespace norma::text

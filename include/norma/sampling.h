#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "norma/basics.h"

namespace norma {

struct LogitBias {
  Token token;
  float bias;  ///< -infinity bans the token.
};

/// Lowers the logits of recent tokens.
struct RepeatPenalties {
  int last_n = 64;  ///< -1 for the whole history.
  float repeat = 1;
  float frequency = 0;
  float presence = 0;
};

/// "Don't repeat yourself": lowers the logit of a token that would extend a repetition of n tokens by
/// multiplier * base ^ (n - allowed_length).
struct DryPenalty {
  float multiplier = 0;
  float base = 1.75f;
  int allowed_length = 2;
  int last_n = 64;  ///< -1 for the whole history.
  /// A repetition does not reach back over these texts.
  std::vector<std::string> breakers = {"\n", ":", "\"", "*"};
};

enum class SamplingStep { penalties, dry, top_k, typical_p, top_p, min_p, xtc, temperature };

/// The defaults are llama.cpp's.
struct SamplingOptions {
  std::vector<LogitBias> logit_bias = {};
  bool ignore_eos = false;
  RepeatPenalties penalties = {};
  DryPenalty dry = DryPenalty();  // With braces, GCC 12 destroys it twice if a later member throws.
  int top_k = 40;                 ///< 0 or less keeps every token.
  float typical_p = 1;
  float top_p = 0.95f;
  float min_p = 0.05f;
  float xtc_probability = 0;
  float xtc_threshold = 0.1f;
  float temperature = 0.8f;  ///< 0 or less takes the likeliest token.
  /// With the prompt and the other options, it decides the text. Unset, a Model draws one for each call.
  std::optional<uint64_t> seed = {};
  /// The logit bias and a grammar's mask come before them all. A step that is left out does nothing.
  std::vector<SamplingStep> order = {SamplingStep::penalties, SamplingStep::dry,        SamplingStep::top_k,
                                     SamplingStep::typical_p, SamplingStep::top_p,      SamplingStep::min_p,
                                     SamplingStep::xtc,       SamplingStep::temperature};
};

struct TokenLogprob {
  Token token;
  float logprob;
};

/// From the plain softmax of the logits, before any sampling step.
struct Logprobs {
  float chosen;
  std::vector<TokenLogprob> top;  ///< Likeliest first.
};

}  // namespace norma

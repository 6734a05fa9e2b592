#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "text/candidates.h"
#include "text/token_mask.h"
#include "text/tokenizer.h"

namespace norma::text {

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

/// llama.cpp's.
std::vector<SamplingStep> default_sampling_order();

/// Reads llama.cpp's names for steps, with ';' or ',' between them.
std::vector<SamplingStep> parse_sampling_order(std::string_view names);

/// The defaults are llama.cpp's.
struct SamplingOptions {
  std::vector<LogitBias> logit_bias = {};
  bool ignore_eos = false;
  RepeatPenalties penalties = {};
  DryPenalty dry = {};
  int top_k = 40;  ///< 0 or less keeps every token.
  float typical_p = 1;
  float top_p = 0.95f;
  float min_p = 0.05f;
  float xtc_probability = 0;
  float xtc_threshold = 0.1f;
  float temperature = 0.8f;  ///< 0 or less takes the likeliest token.
  uint64_t seed = 0;
  /// The logit bias and a grammar's mask come before them all. A step that is left out does nothing.
  std::vector<SamplingStep> order = default_sampling_order();
};

/// Chooses tokens. A choice is a function of the options and the arguments alone: nothing carries over
/// between calls, so batching and speculation cannot change a text.
class Sampler {
 public:
  /// Refuses options that are out of range. A model without a vocabulary has no end tokens or DRY breakers.
  explicit Sampler(SamplingOptions options, std::optional<Tokenizer> tokenizer = std::nullopt);

  /// The token to follow `history`, which is the whole sequence so far, prompt included. Its length is the
  /// position that, with the seed, decides the draw. Logits that are not finite are an Error.
  Token sample(std::span<const float> logits, std::span<const Token> history,
               const TokenMask* allowed = nullptr);

  /// What the last token was drawn from.
  std::span<const Candidates::Entry> distribution() const { return candidates_.entries(); }

 private:
  bool has_effect(SamplingStep step) const;
  void apply_bias();
  void penalize(SamplingStep step, std::span<const Token> history);
  /// Does the first of `steps` to the candidates.
  void apply(std::span<const SamplingStep> steps, std::span<const Token> history);

  SamplingOptions options_;
  std::optional<Tokenizer> tokenizer_;
  std::vector<float> adjusted_;  ///< A copy of the logits, for the bias and the penalties.
  Candidates candidates_;
};

struct TokenLogprob {
  Token token;
  float logprob;
};

struct Logprobs {
  float chosen;
  std::vector<TokenLogprob> top;  ///< Likeliest first.
};

/// From the plain softmax of `logits`, before any sampling step.
Logprobs logprobs(std::span<const float> logits, Token chosen, size_t top_count);

}  // namespace norma::text

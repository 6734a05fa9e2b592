#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "norma/sampling.h"
#include "text/sampling/candidates.h"
#include "text/sampling/mirostat.h"
#include "text/sampling/token_mask.h"
#include "text/tokenizer/tokenizer.h"

namespace norma::text {

/// Reads llama.cpp's names for steps, with ';' or ',' between them.
std::vector<SamplingStep> parse_sampling_order(std::string_view names);
std::string sampling_order_text(std::span<const SamplingStep> order);

/// An Error if an option is out of range.
void check_sampling(const SamplingOptions& options);

/// Chooses the tokens of one text. A choice depends on the options and the arguments alone, and with Mirostat
/// on the choices before it, so batching and speculation cannot change a text.
class Sampler {
 public:
  /// Refuses options that are out of range. A model without a vocabulary has no end tokens or DRY breakers.
  explicit Sampler(SamplingOptions options, std::optional<Tokenizer> tokenizer = std::nullopt);

  /// The token to follow `history`, which is the whole sequence so far, prompt included. Its length is the
  /// position that, with the seed (0 if unset), decides the draw. Logits that are not finite are an Error.
  Token sample(std::span<const float> logits, std::span<const Token> history,
               const TokenMask* allowed = nullptr);

  /// The token that sample() would give, with no effect on later choices.
  Token peek(std::span<const float> logits, std::span<const Token> history) {
    return draw(logits, history, nullptr).token;
  }

  /// Where in the sorted distribution the token after `length` others is taken: from 0, the likeliest, to 1.
  double draw_after(size_t length) const;

  /// How many of the largest of `count` logits can sway a choice that has no mask, or 0 if any may.
  int logits_needed(int count) const;

  /// What the last token was drawn from.
  std::span<const Candidates::Entry> distribution() const { return candidates_.entries(); }

  /// They may be as long as the vocabulary. Later choices stay the same.
  void free_buffers() {
    adjusted_ = std::vector<float>();
    candidates_ = Candidates();
  }

 private:
  Candidates::Entry draw(std::span<const float> logits, std::span<const Token> history,
                         const TokenMask* allowed);
  bool has_effect(SamplingStep step) const;
  /// How many tokens the first of `steps` keeps, where that alone decides the rest. Otherwise 0.
  int kept_first(std::span<const SamplingStep> steps) const;
  /// The ratio of a min-p that comes second, which a top-p can apply so that it has less to sort. Otherwise
  /// 0.
  float next_min_p(std::span<const SamplingStep> steps) const;
  /// Chooses the first candidates, and returns the steps that are still to do.
  std::span<const SamplingStep> select(std::span<const float> logits, std::span<const SamplingStep> steps,
                                       const TokenMask* allowed);
  float temperature();
  void apply_bias();
  void penalize(SamplingStep step, std::span<const Token> history);
  /// Does the first of `steps` to the candidates.
  void apply(std::span<const SamplingStep> steps, std::span<const Token> history);

  SamplingOptions options_;
  std::optional<Tokenizer> tokenizer_;
  std::vector<float> adjusted_;  ///< A copy of the logits, for the bias and the penalties.
  Candidates candidates_;
  /// How many tokens llama.cpp would still list, which scales a dynamic temperature. It counts those that a
  /// ban or top-n-sigma has ruled out, until a later step drops them.
  size_t listed_ = 0;
  std::optional<MirostatCut> mirostat_;
};

Logprobs logprobs(std::span<const float> logits, Token chosen, size_t top_count);

}  // namespace norma::text

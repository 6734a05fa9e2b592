#pragma once

#include <deque>

#include "engine/generation/request.h"
#include "grammar/matching/matcher.h"
#include "text/sampling/stop_filter.h"

namespace norma::engine {

/// One output of a request: turns logits into tokens and text, and decides when it is over. What it writes
/// depends on nothing but the request and the logits.
class Completion {
 public:
  /// The request outlives it. `matcher` is at the start of the request's grammar.
  Completion(const Request& request, int index, int context, const std::optional<text::Tokenizer>& tokenizer,
             std::optional<grammar::Matcher> matcher);

  /// The prompt, and what has been generated.
  std::span<const Token> tokens() const { return tokens_; }
  int size() const { return static_cast<int>(tokens_.size()); }

  /// The length of the prompt's first message, which is a chat's system prompt if it has one. 0 if no token
  /// ends one.
  int first_message_size() const;

  /// How many more tokens the limits allow.
  int room() const { return end_ - size(); }
  bool is_over() const { return room() <= 0 || has_ended() || stopped_by(); }

  /// How many of the largest of `count` logits matter, or 0 if all may.
  int logits_needed(int count) const {
    return matcher_ || request_.logprobs || request_.wants_every_position() ? 0
                                                                            : sampler_.logits_needed(count);
  }

  bool has_grammar() const { return matcher_.has_value(); }

  /// Does the grammar's work for the next token ahead of advance(). It can be interrupted and called again,
  /// and touches nothing that the const members read.
  void prepare();

  /// Holds less memory until the next advance().
  void rest() { sampler_.free_buffers(); }

  /// Chooses the next token, from the logits of the last.
  Generated advance(std::span<const float> logits);

  Finished finish();

  /// Up to `most` tokens that spell the only text that can come next.
  std::vector<Token> forced(int most);

  /// Whether these tokens could come next without ending the text or breaking the grammar.
  bool allows(std::span<const Token> next);

  /// Whether the draw for the token after so many favours the likeliest.
  bool takes_likeliest(size_t length) const { return sampler_.draw_after(length) < 0.5; }

  /// The token that the same draw would take from another model's logits.
  Token imitate(std::span<const float> logits, std::span<const Token> history) {
    return sampler_.peek(logits, history);
  }

 private:
  /// With every token so far accepted.
  grammar::Matcher& matcher();
  Token choose(std::span<const float> logits);
  bool has_ended() const { return met_end_token_ || (reader_ && reader_->parser().has_ended_turn()); }
  const std::optional<std::string>& stopped_by() const {
    return reader_ ? reader_->parser().stopped_by() : stops_.stopped_by();
  }
  void watch_reasoning();
  chat::ReplyReader::News plain_news(std::string text);
  void tell(auto& event, chat::ReplyReader::News news) const;

  const Request& request_;
  int index_;
  std::optional<text::Tokenizer> tokenizer_;
  std::vector<Token> tokens_;
  int end_;
  bool met_end_token_ = false;

  text::Sampler sampler_;
  std::optional<grammar::Matcher> matcher_;
  std::optional<Token> unmatched_;  // The last token, until the matcher has it.
  int reasoned_ = 0;                // Tokens in the present block of reasoning.
  std::deque<Token> closing_;       // What is left of the markup that cuts it short.

  std::optional<chat::ReplyReader> reader_;

  // For a request that is no chat, and so has no reader.
  text::Utf8Stream characters_;
  text::StopFilter stops_;
  std::string content_;
};

}  // namespace norma::engine

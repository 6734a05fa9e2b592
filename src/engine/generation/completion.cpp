#include "engine/generation/completion.h"

#include <algorithm>

namespace norma::engine {
namespace {

SamplingOptions seeded_for(int completion, SamplingOptions options) {
  options.seed = options.seed.value_or(0) + completion;
  return options;
}

/// A grammar may pass its limits only once it is followed, which is still the request's fault.
auto following_grammar(const Request& request, auto step) {
  try {
    return step();
  } catch (const Error& error) {
    throw FieldError(error.what(), request.constraint ? "constraint" : "functions");
  }
}

}  // namespace

Completion::Completion(const Request& request, int index, int context,
                       const std::optional<text::Tokenizer>& tokenizer,
                       std::optional<grammar::Matcher> matcher)
    : request_(request),
      index_(index),
      tokenizer_(tokenizer),
      tokens_(request.prompt),
      end_(size() + std::min(request.max_tokens.value_or(context), context - size())),
      sampler_(seeded_for(index, request.sampling), tokenizer),
      matcher_(std::move(matcher)),
      stops_(request.chat ? std::span<const std::string>() : request.stops) {
  if (request.chat) reader_.emplace(*request.chat, request.stops);
  watch_reasoning();
}

chat::ReplyReader::News Completion::plain_news(std::string text) {
  content_ += text;
  if (text.empty()) return {};
  return {text, {{chat::Delta::Kind::content, text}}};
}

void Completion::tell(auto& event, chat::ReplyReader::News news) const {
  event.text = std::move(news.text);
  event.deltas = std::move(news.deltas);
  for (const chat::Delta& delta : event.deltas) {
    if (delta.kind == chat::Delta::Kind::call)
      event.call_ids.push_back(reader_->parser().message().calls[delta.call_index].id);
  }
}

grammar::Matcher& Completion::matcher() {
  grammar::Matcher& matcher = matcher_.value();
  if (unmatched_) matcher.accept(*unmatched_);
  unmatched_.reset();
  return matcher;
}

void Completion::prepare() {
  if (!matcher_ || is_over()) return;
  following_grammar(request_, [&] {
    matcher().allowed();
    matcher().trim();
  });
}

int Completion::first_message_size() const {
  if (!tokenizer_) return 0;
  // Some vocabularies start a text with the token that also ends one.
  for (int i = 1; i < std::ssize(request_.prompt); ++i) {
    if (tokenizer_->ends_generation(request_.prompt[i])) return i + 1;
  }
  return 0;
}

Generated Completion::advance(std::span<const float> logits) {
  const Token token = choose(logits);
  tokens_.push_back(token);
  met_end_token_ = tokenizer_ && tokenizer_->ends_generation(token);
  if (matcher_ && !met_end_token_) unmatched_ = token;

  Generated event{.completion = index_, .token = token};
  if (request_.logprobs) event.logprobs = text::logprobs(logits, token, *request_.logprobs);
  if (reader_) {
    tell(event, reader_->push(token));
  } else if (tokenizer_ && !met_end_token_) {
    tell(event, plain_news(stops_.push(characters_.push(tokenizer_->bytes(token, request_.control_tokens)))));
  }
  watch_reasoning();
  return event;
}

Token Completion::choose(std::span<const float> logits) {
  const auto mask = [&] {
    if (closing_.empty()) matcher().consider(logits);
    return &matcher().allowed();
  };
  const text::TokenMask* allowed = matcher_ ? following_grammar(request_, mask) : nullptr;
  if (!closing_.empty() && (!allowed || allowed->contains(closing_.front()))) {
    text::check_finite(logits);
    const Token token = closing_.front();
    closing_.pop_front();
    return token;
  }
  closing_.clear();
  return sampler_.sample(logits, tokens_, allowed);
}

void Completion::watch_reasoning() {
  if (!reader_ || !tokenizer_ || !request_.reasoning_budget) return;
  const std::string markup = reader_->parser().reasoning_end();
  if (markup.empty()) {
    reasoned_ = 0;
  } else if (reasoned_++ == *request_.reasoning_budget) {
    const std::vector<Token> tokens = tokenizer_->encode(markup, {.add_special = false, .add_space = false});
    closing_.assign(tokens.begin(), tokens.end());
  }
}

Finished Completion::finish() {
  Finished event{.completion = index_, .tokens = size() - static_cast<int>(request_.prompt.size())};
  const bool is_cut = !has_ended();
  if (reader_) {
    tell(event, reader_->finish(is_cut));
  } else {
    const std::string text = stops_.push(characters_.finish());
    tell(event, plain_news(text + stops_.finish()));
  }
  event.message = reader_ ? reader_->parser().message() : chat::Message{"assistant", content_};
  if (is_cut && !stopped_by()) {
    event.reason = event.tokens == request_.max_tokens ? FinishReason::MaxTokens : FinishReason::ContextFull;
  } else if (!chat::has_whole_calls(event.message)) {
    event.reason = FinishReason::UnfinishedCall;
  } else if (stopped_by()) {
    event.reason = FinishReason::StopString;
    event.stop_string = *stopped_by();
  }
  return event;
}

std::vector<Token> Completion::forced(int most) {
  if (!closing_.empty()) return {closing_.begin(), closing_.begin() + std::min<int>(most, closing_.size())};
  return matcher_ ? matcher().forced(most) : std::vector<Token>{};
}

bool Completion::allows(std::span<const Token> next) {
  std::optional<grammar::Matcher> ahead = matcher_ ? std::optional(matcher()) : std::nullopt;
  for (const Token token : next) {
    if ((tokenizer_ && tokenizer_->ends_generation(token)) || (ahead && !ahead->allows(token))) return false;
    if (ahead) ahead->accept(token);
  }
  return true;
}

}  // namespace norma::engine

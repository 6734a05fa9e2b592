#include "engine/job.h"

#include <climits>

namespace norma::engine {

const text::Tokenizer& Reception::tokenizer() const {
  if (!tokenizer_) fail("the model has no vocabulary, so it cannot read or write text");
  return *tokenizer_;
}

const grammar::Lexicon& Reception::lexicon() const {
  const std::scoped_lock lock(lexicon_mutex_);
  return lexicon_ ? *lexicon_ : lexicon_.emplace(tokenizer());
}

void Reception::check(const Request& request) const {
  if (request.prompt.empty()) fail("the prompt is empty");
  check_prompt(request.prompt, vocabulary_size_, context_);
  check_size(request.completions, 1, Request::max_completions, "number of completions");
  check_size(request.max_tokens.value_or(0), 0, INT_MAX, "limit on tokens");
  check_size(request.reasoning_budget.value_or(0), 0, INT_MAX, "reasoning budget");
  for (const std::optional<int>& count : {request.logprobs, request.prompt_logprobs})
    check_size(count.value_or(0), 0, Request::max_top_logprobs, "number of top logprobs");
}

std::shared_ptr<Job> Reception::accept(Request request) const {
  check(request);
  if (request.chat && !request.grammar) request.grammar = chat::reply_grammar(*request.chat);
  std::optional<grammar::Matcher> matcher;
  if (request.grammar) matcher.emplace(*request.grammar, lexicon());

  auto job = std::make_shared<Job>();
  job->request = std::move(request);
  job->unfinished = job->request.completions;
  job->totals.prompt_tokens = static_cast<int>(job->request.prompt.size());
  for (int index = 0; index < job->request.completions; ++index)
    job->unstarted.emplace_back(job->request, index, context_, tokenizer_, matcher);
  return job;
}

}  // namespace norma::engine

#include "engine/generation/job.h"

#include <climits>

#include "grammar/gbnf.h"
#include "grammar/regex/regex.h"
#include "grammar/schema/json_schema.h"

namespace norma::engine {
namespace {

grammar::Symbol symbol_for(const Constraint& constraint, grammar::Builder& builder) {
  switch (constraint.kind) {
    case Constraint::json_schema:
      return grammar::json_value_from_text(builder, constraint.source, {.is_strict = constraint.strict});
    case Constraint::gbnf:
      return grammar::gbnf(builder, constraint.source);
    case Constraint::regex:
      return grammar::regex(builder, constraint.source);
  }
  fail("the constraint is of no known kind");
}

}  // namespace

const text::Tokenizer& InputProcessor::tokenizer() const {
  if (!tokenizer_) fail("the model has no vocabulary, so it cannot read or write text");
  return *tokenizer_;
}

const grammar::Lexicon& InputProcessor::lexicon() const {
  const std::scoped_lock lock(lexicon_mutex_);
  return lexicon_ ? *lexicon_ : lexicon_.emplace(tokenizer());
}

GrammarCache::Shared InputProcessor::compiled(const Constraint& constraint, const Scope& scope,
                                              bool may_wait) const try {
  const auto compile = [&] {
    grammar::Builder builder(tokenizer());
    return builder.build(symbol_for(constraint, builder));
  };
  return grammars_.get(scope,
                       fmt::format("{} {} {}", int{constraint.kind}, constraint.strict, constraint.source),
                       compile, may_wait);
} catch (const Error& error) {
  throw FieldError(error.what(), "constraint");
}

GrammarCache::Shared InputProcessor::grammar_for(Request& request, const Scope& scope, bool may_wait) const {
  const std::optional<Constraint>& constraint = request.constraint;
  const bool binds_content = request.chat && constraint && constraint->kind == Constraint::json_schema;
  if (request.chat && constraint && !binds_content && chat::requires_call(*request.chat))
    throw FieldError("a grammar or a regular expression cannot be used when a call is required",
                     "constraint");
  if (constraint && (!binds_content || constraint->source.empty()))
    return compiled(*constraint, scope, may_wait);
  if (!request.chat) return nullptr;
  if (binds_content)
    request.chat =
        chat::with_content_schema(*std::move(request.chat), constraint->source, constraint->strict);
  const std::optional<std::string> key = chat::reply_grammar_key(*request.chat);
  if (!key) return nullptr;
  try {
    return grammars_.get(
        scope, "reply " + *key, [&] { return chat::reply_grammar(*request.chat).value(); }, may_wait);
  } catch (const Error& error) {
    if (binds_content) compiled(*constraint, scope, may_wait);  // If the fault is the schema's, say so.
    throw FieldError(error.what(), "functions");
  }
}

PromptImages InputProcessor::images_of(const Request& request, const Scope& scope) const try {
  if (request.images.empty()) return {};
  if (sight_.encoder == nullptr) fail("the model reads no images");
  return {*sight_.encoder, request.images, std::ssize(request.prompt), scope, sight_.sees_images_whole};
} catch (const Error& error) {
  throw FieldError(error.what(), "images");
}

void InputProcessor::check(const Request& request) const {
  if (request.prompt.empty()) fail("the prompt is empty");
  check_prompt(request.prompt, vocabulary_size_, context_);
  check_size(request.completions, 1, Request::max_completions, "number of completions");
  check_size(request.max_tokens.value_or(0), 0, INT_MAX, "limit on tokens");
  check_size(request.reasoning_budget.value_or(0), 0, INT_MAX, "reasoning budget");
  for (const std::optional<int>& count : {request.logprobs, request.prompt_logprobs})
    check_size(count.value_or(0), 0, Request::max_top_logprobs, "number of top logprobs");
}

std::shared_ptr<Job> InputProcessor::accept(Request request, bool may_wait) const {
  check(request);
  auto job = std::make_shared<Job>();
  job->request = std::move(request);
  job->scope = {job->request.scope, job->request.reuse_prefix ? 0 : ++private_scopes_};
  job->images = images_of(job->request, job->scope);
  job->grammar = grammar_for(job->request, job->scope, may_wait);
  std::optional<grammar::Matcher> matcher;
  if (job->grammar) matcher.emplace(*job->grammar, lexicon(), learned_bytes_);
  if (std::optional<chat::Prompt>& chat = job->request.chat) {
    if (job->request.sampling.ignore_eos) chat = chat::with_endless_turn(*std::move(chat));
    try {
      if (matcher) chat::skip_begun_content(*chat, *matcher);
    } catch (const Error& error) {
      throw FieldError(error.what(), "constraint");
    }
  }

  if (job->grammar)
    job->totals.notices.assign(job->grammar->notices().begin(), job->grammar->notices().end());
  job->totals.truncated_tokens = job->request.truncated_tokens;
  job->unfinished = job->request.completions;
  job->totals.prompt_tokens = static_cast<int>(job->request.prompt.size());
  for (int index = 0; index < job->request.completions; ++index)
    job->unstarted.emplace_back(job->request, index, context_, tokenizer_, matcher);
  return job;
}

}  // namespace norma::engine

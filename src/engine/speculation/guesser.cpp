#include "engine/speculation/guesser.h"

namespace norma::engine {

void Guesser::catch_up(std::span<const Token> tokens, const OutcomeListener& on_outcome) {
  const std::span<const Token> news = tokens.subspan(known_);
  int node = 0;
  for (const Token next : tree_.nodes().empty() ? std::span<const Token>() : news) {
    const Ballot& ballot = tree_.nodes()[node].ballot;
    if (on_outcome) on_outcome(ballot, next);
    score(ballot, next);
    node = tree_.child(node, next);
    if (node == 0) break;
  }
  text_.resize(known_);
  text_.insert(text_.end(), news.begin(), news.end());
  known_ = static_cast<int>(tokens.size());
  repetitions_.catch_up(text_, prompt_size_);
  tree_.plant(tokens.back());
}

void Guesser::score(const Ballot& ballot, Token next) {
  const std::vector<Hint> judged = experience_->judge.learn(ballot, next);
  calibration_.record(judged, next);
  if (std::ranges::count(ballot.votes, Source::drafter, &Ballot::Vote::source) > 0)
    drafter_rate_ += ((judged.front().token == next ? 1 : 0) - drafter_rate_) / 32;
}

std::vector<Hint> Guesser::chances(const Ballot& ballot) const {
  std::vector<Hint> found = experience_->judge.chances(ballot);
  calibration_.correct(found);
  return found;
}

std::span<const Token> Guesser::text_to_newest() {
  text_.resize(known_);
  tree_.append_path(tree_.guesses(), text_);
  return text_;
}

Ballot Guesser::recall(const Phrasebook& phrasebook) const {
  Ballot ballot;
  ballot.votes.reserve(64);
  experience_->successors.vote(text_, ballot);
  repetitions_.vote(text_, ballot);
  phrasebook.vote(text_, ballot);
  const std::span<const Token> since = std::span(text_).subspan(known_ - 1);
  for (const Hint& hint : last_choice_) {
    if (std::ranges::count(since, hint.token) == 0)
      ballot.add(Source::runner_up, static_cast<int>(since.size()) - 1, hint);
  }
  return ballot;
}

}  // namespace norma::engine

#include "engine/speculation/judge.h"

#include <cmath>
#include <numeric>

namespace norma::engine {
namespace {

constexpr Judge::Table fitted = {{
#include "judge_weights.inc"
}};

size_t place_of(const Ballot& ballot, const Ballot::Vote& vote) {
  const size_t source = (ballot.takes_likeliest ? 0 : Ballot::sources) + static_cast<size_t>(vote.source);
  return source * Ballot::grades + vote.grade;
}

Judge::Weights terms_of(const Ballot::Vote& vote, bool is_first) {
  return {1, is_first ? 1.0f : 0.0f, vote.hint.share, std::log(vote.hint.share + 0.01f) / 2};
}

}  // namespace

Judge::Judge() : weights_(fitted) {}

std::vector<Hint> Judge::chances(const Ballot& ballot) const {
  std::vector<Hint> found;
  found.reserve(ballot.votes.size());
  for (const Ballot::Vote& vote : ballot.votes) {
    auto hint = std::ranges::find(found, vote.hint.token, &Hint::token);
    const Weights terms = terms_of(vote, hint == found.end());
    if (hint == found.end()) hint = found.insert(hint, {vote.hint.token, 0});
    hint->share +=
        std::inner_product(terms.begin(), terms.end(), weights_[place_of(ballot, vote)].begin(), 0.0f);
  }
  constexpr float highest_score = 30;
  float total = 1;
  for (Hint& hint : found) total += hint.share = std::exp(std::min(hint.share, highest_score));
  for (Hint& hint : found) hint.share /= total;
  std::ranges::sort(found, std::greater{}, &Hint::share);
  return found;
}

std::vector<Hint> Judge::learn(const Ballot& ballot, Token next, float rate) {
  std::vector<Hint> found = chances(ballot);
  for (const Ballot::Vote& vote : ballot.votes) {
    const float chance = std::ranges::find(found, vote.hint.token, &Hint::token)->share;
    const float error = (vote.hint.token == next ? 1.0f : 0.0f) - chance;
    const Weights terms =
        terms_of(vote, &vote == &*std::ranges::find(ballot.votes, vote.hint.token,
                                                    [](const auto& other) { return other.hint.token; }));
    // Drafters differ most in how well they can be imitated.
    const float step = (vote.source == Source::imitation ? 10 : 1) * rate * error;
    for (size_t i = 0; i < terms.size(); ++i) weights_[place_of(ballot, vote)][i] += step * terms[i];
  }
  return found;
}

}  // namespace norma::engine

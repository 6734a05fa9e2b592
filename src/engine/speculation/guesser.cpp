#include "engine/speculation/guesser.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

namespace norma::engine {

void Guesser::catch_up(std::span<const Token> tokens, int prompt_size, const Phrasebook& phrasebook) {
  for (size_t i = 0; i < chain_.size() && known_ + i < tokens.size(); ++i) {
    const bool is_hit = chain_[i].token == tokens[known_ + i];
    if (sources_[i] != nullptr) sources_[i]->record(is_hit);
    if (std::ranges::any_of(drafted_, [&](const HitRate& rate) { return &rate == sources_[i]; }))
      any_drafted_.record(is_hit);
    if (!is_hit) break;
  }
  keep(0);
  prompt_size_ = prompt_size;
  for (; known_ < std::ssize(tokens); ++known_) {
    if (known_ > 0) places_[text_.back()].push_back(known_ - 1);
    if (const auto phrase = known_ >= prompt_size ? phrasebook.after(text_) : std::nullopt)
      phrase_fit_.record(*phrase, tokens[known_]);
    text_.push_back(tokens[known_]);
  }
}

void Guesser::add(const Idea& idea) {
  chain_.push_back({idea.token, reach() * idea.chance});
  sources_.push_back(idea.rate);
  text_.push_back(idea.token);
}

void Guesser::keep(size_t count) {
  chain_.resize(std::min(count, chain_.size()));
  sources_.resize(chain_.size());
  text_.resize(known_ + chain_.size());
}

void Guesser::add_drafted(Token token, double probability) {
  constexpr std::array bounds = {0.3, 0.6, 0.9};
  HitRate& rate = drafted_[std::ranges::lower_bound(bounds, probability) - bounds.begin()];
  add({token, rate.chance(), &rate});
}

bool Guesser::add_recalled(const Phrasebook& phrasebook) {
  std::optional<Idea> best = repetition();
  if (const auto phrase = phrasebook.after(text_)) {
    const double chance = phrase_fit_.chance(*phrase);
    if (best && best->token == phrase->next) {
      const auto [low, high] = std::minmax({best->chance, chance});
      best->chance = high + (1 - high) * 0.6 * low;  // The two are not independent.
    } else if (!best || chance > best->chance) {
      best = Idea{phrase->next, chance};
    }
  }
  if (best) add(*best);
  return best.has_value();
}

/// Each earlier place where the text ended alike votes for what came next there. Long matches count most,
/// then those that match again beyond a difference, then those in the reply, then recent ones.
std::optional<Guesser::Idea> Guesser::repetition() {
  constexpr int longest_match = 16;
  constexpr int most_voters = 1024;
  const auto places = places_.find(text_.back());
  if (places == places_.end()) return std::nullopt;

  std::map<Token, double> votes;
  double total = 0;
  int longest = 0;
  for (const int place : places->second | std::views::reverse | std::views::take(most_voters)) {
    int length = 1;
    int alike_before = 0;
    for (int back = 1; back < longest_match && back <= place; ++back) {
      if (text_[place - back] == text_.end()[-1 - back]) ++(back == length ? length : alike_before);
    }
    const double weight =
        std::pow(3, length + 0.4 * alike_before) * (place >= prompt_size_ ? 2 : 1) * (known_ + place);
    votes[text_[place + 1]] += weight;
    total += weight;
    longest = std::max(longest, length);
  }
  const auto [token, weight] =
      *std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  constexpr std::array bounds = {2, 3, 5, longest_match};
  const size_t grade = std::ranges::upper_bound(bounds, longest) - bounds.begin();
  HitRate& rate = repeated_[grade][weight > 0.75 * total ? 1 : 0];
  return Idea{token, rate.chance(), &rate};
}

}  // namespace norma::engine

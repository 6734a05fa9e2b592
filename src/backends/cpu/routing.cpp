#include "backends/cpu/routing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/rounded.h"

namespace norma::cpu {
namespace {

using plan::Route;

constexpr int max_experts = Route::max_experts;
constexpr float excluded = -std::numeric_limits<float>::infinity();

void score_experts(Route::Score kind, std::span<const float> logits, std::span<float> scores) {
  switch (kind) {
    case Route::Score::SparseMixer:
    case Route::Score::SigmoidOfChosen:
      std::ranges::copy(logits, scores.begin());
      return;
    case Route::Score::Sigmoid:
      std::ranges::transform(logits, scores.begin(), [](float x) { return 1 / (1 + rounded::exp(-x)); });
      return;
    case Route::Score::RootOfSoftplus:
      std::ranges::transform(logits, scores.begin(), [](float x) {
        return std::sqrt(std::max(x, 0.0f) + rounded::log1p(rounded::exp(-std::abs(x))));
      });
      return;
    case Route::Score::Softmax:
      const float top = std::ranges::max(logits);
      float sum = 0;
      for (size_t e = 0; e < logits.size(); ++e) sum += scores[e] = rounded::exp(logits[e] - top);
      for (float& score : scores) score /= sum;
      return;
  }
}

/// The places of the highest merits, highest first. Of equal ones, the earlier wins.
void find_best(std::span<const float> merits, std::span<int> best) {
  for (size_t next = 0; next < merits.size(); ++next) {
    size_t rank = std::min(next, best.size());
    for (; rank > 0 && merits[next] > merits[best[rank - 1]]; --rank) {
      if (rank < best.size()) best[rank] = best[rank - 1];
    }
    if (rank < best.size()) best[rank] = static_cast<int>(next);
  }
}

void keep_best_groups(const Route& route, std::span<float> merits) {
  const size_t size = merits.size() / route.groups;
  std::array<float, max_experts> storage;
  const std::span group_merits(storage.data(), route.groups);
  for (int g = 0; g < route.groups; ++g) {
    float first = excluded;
    float second = size > 1 ? excluded : 0;
    for (const float merit : merits.subspan(g * size, size)) {
      second = std::max(second, std::min(first, merit));
      first = std::max(first, merit);
    }
    group_merits[g] = route.group_merit == Route::GroupMerit::Best ? first : first + second;
  }
  std::array<int, max_experts> best;
  find_best(group_merits, std::span(best).first(route.used_groups));
  for (int i = 0; i < route.used_groups; ++i) group_merits[best[i]] = excluded;
  for (int g = 0; g < route.groups; ++g) {
    if (group_merits[g] != excluded) std::ranges::fill(merits.subspan(g * size, size), excluded);
  }
}

/// The weight of the last of the `chosen`.
float sparse_mixer_weight(float jitter, std::span<const float> logits, std::span<const int> chosen) {
  const float top = logits[chosen.back()];
  float sum = 1;
  for (int e = 0; e < std::ssize(logits); ++e) {
    const bool is_far = (top - logits[e]) / std::max(std::abs(logits[e]), top) > 2 * jitter;
    if (!is_far && std::ranges::find(chosen, e) == chosen.end()) sum += rounded::exp(logits[e] - top);
  }
  return 1 / sum;
}

}  // namespace

void choose_experts(const Route& route, std::span<const float> logits, const float* given_experts,
                    float* choices) {
  std::array<float, max_experts> scores;
  std::array<float, max_experts> storage;
  const std::span merits(storage.data(), logits.size());
  score_experts(route.score, logits, {scores.data(), logits.size()});
  for (size_t e = 0; e < merits.size(); ++e) {
    merits[e] = scores[e] + (route.selection_bias.empty() ? 0 : route.selection_bias[e]);
  }
  if (route.groups > 1) keep_best_groups(route, merits);

  std::array<int, max_experts> best;
  if (route.experts_are_given) {
    for (int i = 0; i < route.used; ++i) best[i] = static_cast<int>(given_experts[i]);
  } else {
    find_best(merits, std::span(best).first(route.used));
  }
  const std::span weights(choices + route.used, route.used);
  float sum = 0;
  for (int i = 0; i < route.used; ++i) {
    const int expert = best[i];
    choices[i] = static_cast<float>(expert);
    weights[i] = route.score == Route::Score::SparseMixer
                     ? sparse_mixer_weight(route.jitter, logits, std::span(best).first(i + 1))
                     : scores[expert];
    if (route.score == Route::Score::SigmoidOfChosen) weights[i] = 1 / (1 + rounded::exp(-weights[i]));
    sum += weights[i];
  }
  const float divisor = route.divisor(sum);
  for (float& weight : weights) weight = weight / divisor * route.scale;
}

}  // namespace norma::cpu

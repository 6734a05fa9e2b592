#include "plan/routing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace norma::plan {
namespace {

constexpr float excluded = -std::numeric_limits<float>::infinity();

void score_experts(Route::Score kind, std::span<const float> logits, std::span<float> scores) {
  switch (kind) {
    case Route::Score::Sigmoid:
      std::ranges::transform(logits, scores.begin(), [](float x) { return 1 / (1 + std::exp(-x)); });
      return;
    case Route::Score::Softmax:
      const float top = std::ranges::max(logits);
      float sum = 0;
      for (size_t e = 0; e < logits.size(); ++e) sum += scores[e] = std::exp(logits[e] - top);
      for (float& score : scores) score /= sum;
      return;
  }
}

int take_best(std::span<float> merits) {
  const auto best = std::ranges::max_element(merits);
  *best = excluded;
  return static_cast<int>(best - merits.begin());
}

void keep_best_groups(const Route& route, std::span<float> merits) {
  const size_t size = merits.size() / route.groups;
  std::array<float, max_experts> storage;
  const std::span group_merits(storage.data(), route.groups);
  for (int g = 0; g < route.groups; ++g) {
    float best = excluded;
    float second = size > 1 ? excluded : 0;
    for (const float merit : merits.subspan(g * size, size)) {
      second = std::max(second, std::min(best, merit));
      best = std::max(best, merit);
    }
    group_merits[g] = best + second;
  }
  for (int i = 0; i < route.used_groups; ++i) take_best(group_merits);
  for (int g = 0; g < route.groups; ++g) {
    if (group_merits[g] != excluded) std::ranges::fill(merits.subspan(g * size, size), excluded);
  }
}

}  // namespace

void choose_experts(const Route& route, std::span<const float> logits, float* choices) {
  std::array<float, max_experts> scores;
  std::array<float, max_experts> storage;
  const std::span merits(storage.data(), logits.size());
  score_experts(route.score, logits, {scores.data(), logits.size()});
  for (size_t e = 0; e < merits.size(); ++e) {
    merits[e] = scores[e] + (route.selection_bias.empty() ? 0 : route.selection_bias[e]);
  }
  if (route.groups > 1) keep_best_groups(route, merits);

  const std::span weights(choices + route.used, route.used);
  float sum = 0;
  for (int i = 0; i < route.used; ++i) {
    const int expert = take_best(merits);
    choices[i] = static_cast<float>(expert);
    sum += weights[i] = scores[expert];
  }
  const float divisor = route.renormalise ? std::max(sum, 0x1p-14f) : 1;
  for (float& weight : weights) weight = weight / divisor * route.scale;
}

}  // namespace norma::plan

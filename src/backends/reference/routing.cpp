#include "backends/reference/routing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/reference/recurrent.h"

namespace norma::reference {
namespace {

using plan::Floats;
using plan::Route;

/// Indices, from that of the highest merit down.
std::vector<int> ranking(const Floats& merits) {
  std::vector<int> order(merits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) { return merits[a] > merits[b]; });
  return order;
}

Floats expert_scores(Route::Score kind, Floats logits) {
  if (kind == Route::Score::Sigmoid) {
    for (float& x : logits) x = 1 / (1 + std::exp(-x));
  } else if (kind == Route::Score::RootOfSoftplus) {
    for (float& x : logits) x = static_cast<float>(std::sqrt(softplus(x)));
  } else if (kind == Route::Score::Softmax) {
    const float top = std::ranges::max(logits);
    for (float& x : logits) x = std::exp(x - top);
    const float total = std::accumulate(logits.begin(), logits.end(), 0.0f);
    for (float& x : logits) x /= total;
  }
  return logits;
}

/// The experts of the best groups, from the highest merit down.
std::vector<int> eligible_experts(const Route& op, const Floats& merits) {
  const int size = static_cast<int>(merits.size()) / op.groups;
  const int counted = op.group_merit == Route::GroupMerit::Best ? 1 : 2;
  std::vector<int> experts = ranking(merits);

  Floats group_merits(op.groups);
  std::vector<int> seen(op.groups);
  for (const int expert : experts) {
    if (seen[expert / size]++ < counted) group_merits[expert / size] += merits[expert];
  }
  std::vector<int> groups = ranking(group_merits);
  groups.resize(op.used_groups);
  std::erase_if(experts, [&](int expert) { return std::ranges::count(groups, expert / size) == 0; });
  return experts;
}

/// Its softmax among the near experts that have not been `taken`, as it has.
float mixer_weight(float jitter, const Floats& logits, int expert, const std::vector<bool>& taken) {
  const float top = logits[expert];
  float total = 1;
  for (size_t other = 0; other < logits.size(); ++other) {
    const float gap = (top - logits[other]) / std::max(std::abs(logits[other]), top);
    if (!taken[other] && !(gap > 2 * jitter)) total += std::exp(logits[other] - top);
  }
  return 1 / total;
}

}  // namespace

Floats route(const Route& op, const Floats& logits, const Floats& given_experts) {
  const Floats scores = expert_scores(op.score, logits);
  Floats merits = scores;
  for (size_t e = 0; e < op.selection_bias.size(); ++e) merits[e] += op.selection_bias[e];
  std::vector<int> chosen = eligible_experts(op, merits);
  chosen.resize(op.used);
  if (op.experts_are_given) chosen.assign(given_experts.begin(), given_experts.end());

  Floats weights;
  std::vector<bool> taken(logits.size());
  for (const int expert : chosen) {
    taken[expert] = true;
    const bool mixes = op.score == Route::Score::SparseMixer;
    weights.push_back(mixes ? mixer_weight(op.jitter, logits, expert, taken) : scores[expert]);
    if (op.score == Route::Score::SigmoidOfChosen) weights.back() = 1 / (1 + std::exp(-logits[expert]));
  }
  const float total = std::accumulate(weights.begin(), weights.end(), 0.0f);
  const float divisor = op.divisor(total);

  Floats choices(chosen.begin(), chosen.end());
  for (const float weight : weights) choices.push_back(weight / divisor * op.scale);
  return choices;
}

}  // namespace norma::reference

#include "engine/speculation/step_costs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace norma::engine {
namespace {

/// The first rows hide behind the reading of the weights, and later ones do not.
double usual_cost(int row) { return std::min(0.02 * row, 0.2); }

double usual_covariance(int a, int b) {
  const auto spread = [](int row) { return 0.03 + usual_cost(row) / 2; };
  return spread(a) * spread(b) * std::exp(-std::abs(a - b) / 12.0) + (a == b ? 0.04 * 0.04 : 0);
}

}  // namespace

StepCosts::StepCosts() {
  rows_[1] = 1;
  for (int a = 2; a <= max_width; ++a) {
    rows_[a] = usual_cost(a);
    for (int b = 2; b <= max_width; ++b) covariances_[a][b] = usual_covariance(a, b);
  }
  add_up();
}

double StepCosts::cheapest_row(int width, int widest) const {
  double least = of(max_width);
  for (int wider = width + 1; wider <= widest; ++wider)
    least = std::min(least, (of(wider) - of(width)) / (wider - width));
  return least;
}

int StepCosts::widest_from(int width) const {
  // A crowd has little to gain and much to lose, so now and then it is timed with no guesses.
  if (width > 1 && widened_steps_ >= steps_between_probes_) return width;
  int known = width;
  while (known < max_width && uses_[known + 1].samples > 0) ++known;
  // New rows are measured against a narrower step, which must come first.
  const bool has_baseline = last_.width > 0 && last_.width <= known;
  return std::min(max_width, has_baseline ? std::max(2 * known - width + 1, width * 3 / 2) : known);
}

void StepCosts::record(int sequences, int width, Seconds time) {
  if (width > max_width || time <= Seconds{}) return;
  const Step step{sequences, width, time};
  if (sequences == last_.sequences && width != last_.width)
    learn(width < last_.width ? step : last_, width < last_.width ? last_ : step);
  if (width == sequences && widened_steps_ >= steps_between_probes_)
    steps_between_probes_ = std::min(steps_between_probes_ * 3 / 2 + 1, 48);
  widened_steps_ = width == sequences ? 0 : widened_steps_ + 1;
  last_ = step;

  for (int row = 2; row <= max_width; ++row) {
    Use& use = uses_[row];
    use.steps_unused = row <= width ? 0 : use.steps_unused + 1;
    if (use.samples == 0 || use.steps_unused <= use.patience || rows_[row] < 0.75 * of(row - 1) / (row - 1))
      continue;
    use = {.patience = 16 * use.patience};
    rows_[row] = usual_cost(row);
  }
  add_up();
}

/// What is measured is the logarithm of the two times' ratio.
void StepCosts::learn(const Step& narrow, const Step& wide) {
  constexpr double noise = 0.12;
  constexpr double drift = 1e-6;
  ByWidth totals;
  std::partial_sum(rows_.begin(), rows_.end(), totals.begin());
  const double surprise = std::log(wide.time / narrow.time * totals[narrow.width] / totals[wide.width]);

  ByWidth slopes{};
  for (int row = 2; row <= wide.width; ++row) {
    slopes[row] = 1 / totals[wide.width] - (row <= narrow.width ? 1 / totals[narrow.width] : 0);
    if (row <= narrow.width) continue;
    covariances_[row][row] += drift;
    // Far too slow a step with a new row may have met a cliff. With old ones, it was interrupted.
    if (++uses_[row].samples <= 2 && surprise > 3 * noise)
      covariances_[row][row] += std::pow(surprise * totals[wide.width], 2);
  }
  ByWidth shared{};
  for (int row = 2; row <= max_width; ++row)
    shared[row] = std::inner_product(slopes.begin(), slopes.end(), covariances_[row].begin(), 0.0);
  const double doubt =
      std::max(std::inner_product(slopes.begin(), slopes.end(), shared.begin(), noise * noise),
               surprise * surprise / 4);
  for (int a = 2; a <= max_width; ++a) {
    rows_[a] = std::max(0.0, rows_[a] + shared[a] * surprise / doubt);
    for (int b = 2; b <= max_width; ++b) covariances_[a][b] -= shared[a] * shared[b] / doubt;
  }
}

/// A row gets some benefit of the doubt, or it might never be tried. In a crowd, only the first few do,
/// and only once.
void StepCosts::add_up() {
  constexpr double least_row = 0.01;
  totals_[1] = 1;
  for (int row = 2; row <= max_width; ++row) {
    const double doubt = std::sqrt(std::clamp(covariances_[row][row], 0.0, 0.02));
    const bool is_new = row > last_.sequences && uses_[row].samples == 0;
    double hope = is_new ? rows_[row] / 2 : 0.3 * doubt;
    if (last_.sequences > 1 && (!is_new || row > last_.sequences * 3 / 2 + 1))
      hope = row > last_.sequences ? -0.7 * doubt : 0;
    totals_[row] = totals_[row - 1] + std::max(least_row, rows_[row] - hope);
  }
}

}  // namespace norma::engine

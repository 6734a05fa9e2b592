#include "engine/speculation/step_costs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace norma::engine {
namespace {

constexpr double least_row = 0.01;

}  // namespace

double StepCosts::cheapest_row(int width, int widest) const {
  double least = of(max_width);
  for (int wider = width + 1; wider <= widest; ++wider)
    least = std::min(least, (of(wider) - of(width)) / (wider - width));
  return least;
}

int StepCosts::widest_from(int width) const {
  int known = width;
  while (known < max_width && rows_[known + 1].samples > 0) ++known;
  // New rows are measured against a narrower step, which must come first.
  const bool has_baseline = last_.width > 0 && last_.width <= known;
  return std::min(max_width, has_baseline ? 2 * known - width + 1 : known);
}

void StepCosts::record(int sequences, int width, Seconds time) {
  if (width > max_width || time <= Seconds{}) return;
  const Step step{sequences, width, time};
  if (sequences == last_.sequences && width != last_.width)
    learn(width < last_.width ? step : last_, width < last_.width ? last_ : step);
  last_ = step;

  for (int i = 2; i <= max_width; ++i) {
    Row& row = rows_[i];
    row.steps_unused = i <= width ? 0 : row.steps_unused + 1;
    if (row.samples > 0 && row.steps_unused > row.patience && row.cost > of(i - 1) / (i - 1) / 2)
      row = {.patience = 16 * row.patience};
  }
  add_up();
}

/// Shares the error among the rows between the two steps. Those that have been measured least take most.
void StepCosts::learn(const Step& narrow, const Step& wide) {
  constexpr int memory = 64;
  constexpr double largest_surprise =
      1.3;  // Unless a row is new, more than this is taken for an interruption.
  const std::span<Row> between = std::span(rows_).subspan(narrow.width + 1, wide.width - narrow.width);
  const auto doubt_of = [](const Row& row) { return row.samples == 0 ? 4.0 : 1.0 / (row.samples + 1); };
  const bool has_new_row = std::ranges::any_of(between, [](const Row& row) { return row.samples == 0; });

  const auto measured = [this](int width) {
    return std::transform_reduce(&rows_[2], &rows_[width] + 1, 1.0, std::plus{}, std::mem_fn(&Row::cost));
  };
  const double expected = std::max(measured(wide.width), least_row);
  const double found =
      std::clamp(measured(narrow.width) * (wide.time / narrow.time), expected / largest_surprise,
                 expected * (has_new_row ? 10 : largest_surprise));
  double doubt = 1;  // That of the timing itself.
  for (const Row& row : between) doubt += doubt_of(row);
  for (Row& row : between) {
    row.cost += (found - expected) * doubt_of(row) / doubt;
    row.samples = std::min(row.samples + 1, memory);
  }
}

/// A row that has not been measured is taken to cost as much as those before it do on average. One that
/// has been measured little gets the benefit of the doubt, or bad luck would keep it from being tried again.
void StepCosts::add_up() {
  constexpr double first_estimate = 0.1;
  constexpr double timing_noise = 0.06;
  totals_[1] = 1;
  for (int width = 2; width <= max_width; ++width) {
    Row& row = rows_[width];
    if (row.samples == 0) row.cost = width == 2 ? first_estimate : (totals_[width - 1] - 1) / (width - 2);
    totals_[width] =
        totals_[width - 1] +
        std::max(least_row, row.cost - (row.samples == 0 ? 0 : timing_noise / std::sqrt(row.samples)));
  }
}

}  // namespace norma::engine

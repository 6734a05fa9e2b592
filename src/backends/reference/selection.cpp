#include "backends/reference/selection.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace norma::reference {
namespace {

bool has_no_order(std::span<const double> scores) {
  return std::ranges::any_of(scores, [](double score) { return std::isnan(score); });
}

/// The members of some groups of `size` consecutive numbers, as far as they are below `end`.
std::vector<int> members_of(const std::vector<int>& groups, int size, int end) {
  std::vector<int> members;
  for (const int group : groups) {
    for (int i = group * size; i < std::min((group + 1) * size, end); ++i) members.push_back(i);
  }
  return members;
}

plan::Floats as_columns(const std::vector<int>& numbers, int width) {
  plan::Floats columns(numbers.begin(), numbers.end());
  columns.resize(width, plan::SelectKeys::none);
  return columns;
}

}  // namespace

std::vector<int> best_indices(std::span<const double> scores, size_t count) {
  std::vector<int> best(scores.size());
  std::iota(best.begin(), best.end(), 0);
  std::ranges::stable_sort(best, std::greater{}, [&](int index) { return scores[index]; });
  best.resize(std::min(best.size(), count));
  std::ranges::sort(best);
  return best;
}

plan::Floats select_keys(const plan::SelectKeys& op, std::span<const double> scores, int position,
                         int width) {
  if (has_no_order(scores)) return plan::Floats(width, NAN);
  std::vector<int> blocks = best_indices(scores, width / op.block);
  blocks.push_back(static_cast<int>(scores.size()));  // It is unfinished.
  return as_columns(members_of(blocks, op.block, position + 1), width);
}

plan::Floats select_blocks(const plan::SelectBlocks& op, std::span<const double> scores,
                           std::span<const int> blocks, int width) {
  if (has_no_order(scores)) return plan::Floats(width, NAN);
  std::vector<double> merits((scores.size() + op.group - 1) / op.group, -HUGE_VAL);
  for (size_t i = 0; i < scores.size(); ++i) merits[i / op.group] = std::max(merits[i / op.group], scores[i]);
  if (op.keeps_newest && !merits.empty()) merits.back() = HUGE_VAL;

  std::vector<int> chosen =
      members_of(best_indices(merits, width / op.group), op.group, static_cast<int>(blocks.size()));
  for (int& block : chosen) block = blocks[block];
  return as_columns(chosen, width);
}

}  // namespace norma::reference

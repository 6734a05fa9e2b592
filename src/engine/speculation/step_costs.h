#pragma once

#include <array>

#include "engine/generation/request.h"
#include "plan/backend.h"

namespace norma::engine {

/// Tells the time since some fixed moment.
using Stopwatch = std::function<Seconds()>;

/// Learns what a decoding step of each width costs, as a multiple of a step of one row. It compares only
/// steps that follow each other, so a growing context or a busy machine does not mislead it. One row costs
/// less than a timing's noise, so this is a Kalman filter, to which neighbouring rows cost about the same.
class StepCosts {
 public:
  /// A batch of more rows is full: no guess is worth adding to it.
  static constexpr int max_width = plan::max_tree_batch;

  StepCosts();

  double of(int width) const { return totals_[width]; }

  /// The least that a row costs on average, in widening a step by any number up to `widest`.
  double cheapest_row(int width, int widest) const;

  /// How far a step of `width` may be widened. Kernels have cliffs, so the known ground at most doubles.
  int widest_from(int width) const;

  /// How long a step of one row takes at present, or 0 before any step.
  Seconds unit() const { return last_.width == 0 ? Seconds{} : last_.time / of(last_.width); }

  void record(int sequences, int width, Seconds time);

 private:
  using ByWidth = std::array<double, max_width + 1>;

  struct Step {
    int sequences = 0;
    int width = 0;
    Seconds time{};
  };

  struct Use {
    int samples = 0;
    int64_t steps_unused = 0;
    int64_t patience = 16;  // Unused for longer, a dear row is measured afresh, in case that was bad luck.
  };

  void learn(const Step& narrow, const Step& wide);
  void add_up();

  ByWidth rows_{};  // What the last row of each width adds.
  std::array<ByWidth, max_width + 1> covariances_{};
  std::array<Use, max_width + 1> uses_{};
  ByWidth totals_{};
  Step last_;
  int widened_steps_ = 0;  // In a row.
  int steps_between_probes_ = 1;
};

}  // namespace norma::engine

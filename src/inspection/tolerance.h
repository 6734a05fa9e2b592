#pragma once

#include <map>
#include <span>
#include <vector>

#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::inspection {

/// What a back end's products and attention round their operands to.
enum class Operands { Integers, Halves };

/// How far a node's values may lie from exact ones, given what a back end is allowed to round.
class Tolerances {
 public:
  Tolerances(const plan::Plan& plan, const plan::BackendOptions& options, Operands operands);

  /// One for each value of `exact`, which was computed from `values`, a row for each node of the plan. A
  /// StoreKv must be shown each token of the sequence in turn.
  std::vector<double> of(plan::NodeId id, std::span<const plan::Floats> values, const plan::Floats& exact);

 private:
  /// Of all that one head of a cache holds.
  struct Extremes {
    double longest_key = 0;
    double largest_value = 0;
  };

  void note_stored(plan::NodeId id, std::span<const float> keys, std::span<const float> values);
  void allow_for_cache(plan::NodeId store, int heads, float scale, std::span<const float> queries,
                       std::span<double> allowed) const;

  const plan::Plan& plan_;
  Operands operands_;
  bool round_halves_;
  double cache_precision_;
  std::map<plan::NodeId, std::vector<Extremes>> caches_;
};

}  // namespace norma::inspection

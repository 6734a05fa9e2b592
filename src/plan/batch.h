#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::plan {

/// One token of a batch. Every value has a row of floats for it.
struct Row {
  const Span* span;
  int position;
  int last_key;   // The last position that it sees.
  int among_all;  // Its index in Rows::All.
  bool is_wanted;
  int among_span;

  int prompt_end() const { return std::max(span->prompt, 1); }

  bool is_guess() const { return among_span > 0 && !span->parents.empty(); }

  /// Whether it follows all the rows before it in its span.
  bool is_on_trunk() const { return position == span->position + among_span; }

  /// For a guess, the index in Rows::All of the row that it follows.
  int parent() const { return among_all - among_span + span->parents[among_span - 1]; }

  Coordinates coordinates() const {
    if (span->coordinates.empty()) return {{position, position, position}, position, position};
    return span->coordinates[among_span];
  }

  /// The position by which one of its pairs turns.
  int position_for(const Rope& op, size_t pair) const {
    return (op.axes.empty() ? position : coordinates().axes[op.axes[pair]]) - op.delay;
  }

  /// The last position that it sees through a Causal mask.
  int last_seen(Causal mask) const { return mask.is_strict ? position : last_key; }

  /// Which row of the table it looks up.
  int looked_up(const Embed& op) const;

  /// Its part of what the caller gave a port.
  std::span<const float> given(const Input& op, size_t width) const {
    return {span->inputs[op.port].first + among_span * width, width};
  }
};

/// The spans that are being run, as rows.
class Batch {
 public:
  Batch(const Plan& plan, int capacity);

  /// The spans outlive their use. Up to the capacity, it allocates nothing.
  void assign(std::span<const Span> spans);

  std::span<const Row> rows(Rows which) const { return which == Rows::All ? all_ : wanted_; }
  int count(Rows which) const { return static_cast<int>(rows(which).size()); }

 private:
  bool is_encoder_;
  std::vector<Row> all_;
  std::vector<Row> wanted_;
};

}  // namespace norma::plan

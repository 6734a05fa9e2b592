#pragma once

#include <cmath>
#include <map>

#include "backends/reference/backend.h"

namespace norma::reference {

struct CacheEntry {
  plan::Floats keys;
  plan::Floats values;
};

/// What lasts from one token to the next.
struct State {
  std::map<std::pair<plan::NodeId, int>, CacheEntry> cache;        // By StoreKv node and place in the pages.
  std::map<std::pair<plan::NodeId, int>, plan::Floats> recurrent;  // By node and sequence.
};

/// One node of a plan for one token, with all that its op may read or keep.
struct NodeStep {
  const plan::Plan& plan;
  const plan::BackendOptions& options;
  State& state;
  const plan::Row& token;
  plan::NodeId id;
  SpanValues values;  // Of the nodes before this one.
  int index;          // The token's, in `values`.

  const plan::Node& node() const { return plan.nodes[id]; }
  int width() const { return node().width; }
  int position() const { return token.position; }
  const plan::Floats& input(int which) const { return values[index][node().inputs[which]]; }

  /// The row whose value i is `value_at(i)`.
  plan::Floats row(auto value_at) const {
    plan::Floats out(width());
    for (int i = 0; i < width(); ++i) out[i] = static_cast<float>(value_at(i));
    return out;
  }

  CacheEntry& cached(plan::NodeId store, int at) const {
    return state
        .cache[{store, token.span->pages[at / plan::page_size] * plan::page_size + at % plan::page_size}];
  }

  plan::Floats& recurrent_state() const {
    plan::Floats& floats = state.recurrent[{id, token.span->sequence}];
    if (position() == 0) floats.assign(node().traits().recurrent_floats, 0);
    return floats;
  }
};

/// The node's row for the token.
plan::Floats compute(const NodeStep& step);

inline double capped(double x, double cap) { return cap * std::tanh(x / cap); }

inline double dot(const float* a, const float* b, int size) {
  double sum = 0;
  for (int i = 0; i < size; ++i) sum += double{a[i]} * b[i];
  return sum;
}

}  // namespace norma::reference

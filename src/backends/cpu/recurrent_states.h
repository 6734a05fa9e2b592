#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "backends/cpu/memory.h"

namespace norma::cpu {

/// The state of every recurrent op, for every sequence.
class RecurrentStates {
 public:
  /// Room for one op. Each sequence's floats follow those of the one before.
  float* add(size_t floats, int sequences) {
    return ops_.emplace_back(Op{Memory(floats * sequences * sizeof(float)), floats}).memory.floats();
  }

  void save(int sequence, std::vector<float>& state) const {
    size_t total = 0;
    for (const Op& op : ops_) total += op.floats;
    state.clear();
    state.reserve(total);
    for (const Op& op : ops_) state.insert(state.end(), op.of(sequence), op.of(sequence + 1));
  }

  void restore(int sequence, std::span<const float> state) {
    for (const Op& op : ops_) {
      std::copy_n(state.data(), op.floats, op.of(sequence));
      state = state.subspan(op.floats);
    }
  }

 private:
  struct Op {
    Memory memory;
    size_t floats;

    float* of(int sequence) const { return memory.floats() + sequence * floats; }
  };

  std::vector<Op> ops_;
};

}  // namespace norma::cpu

#pragma once

#include <vector>

#include "backends/cpu/memory.h"
#include "plan/backend.h"
#include "plan/fusion.h"

namespace norma::cpu {

/// Where a value's rows are.
struct Place {
  float* data = nullptr;
  size_t row_stride = 0;
  size_t thread_stride = 0;

  float* row(size_t index, size_t thread = 0) const {
    return data + index * row_stride + thread * thread_stride;
  }
};

/// Memory for every value. A Constant has one row, already filled, and a value that never leaves its RowStage
/// has one for each thread. The others have rows end to end, in shared buffers.
class Places {
 public:
  Places(const plan::Plan& plan, const plan::Schedule& schedule, const plan::BackendOptions& options,
         Buffers& buffers);

  const Place& operator[](plan::NodeId id) const { return places_[id]; }

 private:
  std::vector<Place> places_;
  std::vector<Memory> constants_;
};

}  // namespace norma::cpu

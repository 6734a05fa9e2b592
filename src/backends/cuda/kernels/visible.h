#pragma once

#include "backends/cuda/kernels/teams.h"

namespace norma::cuda {

/// The keys or blocks that a row sees: `count` in a run, or those of them that a selection lists.
class Visible {
 public:
  /// `selection` may have no data.
  NORMA_DEVICE Visible(int first, int count, const Place& selection, int row)
      : first_(first), count_(count), listed_(selection.row(row)) {
    if (listed_ == nullptr) return;
    count_ = lesser(count, selection.width);
    for (int known = 0; known < count_;) {  // The columns that are left over come last.
      const int middle = (known + count_) / 2;
      if (load(listed_ + middle) >= 0) {
        known = middle + 1;
      } else {
        count_ = middle;
      }
    }
  }

  /// Whether the scores that were to select them had no order. Then there are none.
  NORMA_DEVICE bool are_unknown() const { return listed_ != nullptr && !(load(listed_) >= -1); }

  NORMA_DEVICE int count() const { return count_; }
  NORMA_DEVICE int operator[](int i) const {
    return listed_ != nullptr ? static_cast<int>(load(listed_ + i)) : first_ + i;
  }

 private:
  int first_;
  int count_;
  const float* listed_;
};

}  // namespace norma::cuda

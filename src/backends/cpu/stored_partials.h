#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/memory.h"

namespace norma::cpu {

/// Results of single segments, kept until one thread merges them. Each is its mixed values, then its top
/// score and its total.
class StoredPartials {
 public:
  /// Splitting changes no bit, so past this much room the work stays whole.
  static constexpr size_t most_bytes = 128 << 20;

  StoredPartials(std::byte* memory, int value_size) : memory_(memory), size_(value_size) {}

  static size_t bytes_each(int value_size) { return whole_lines((value_size + 2) * sizeof(float)); }

  Partial empty(size_t index) const {
    return {.mixed = reinterpret_cast<float*>(memory_ + index * bytes_each(size_))};
  }

  /// `filled` came from empty().
  void keep(const Partial& filled) const {
    filled.mixed[size_] = filled.top;
    filled.mixed[size_ + 1] = filled.total;
  }

  /// Merges `count` of them that lie `stride` apart, in order.
  void merge(const AttentionKernels& kernels, Partial& into, size_t first, size_t stride, int count) const {
    for (int i = 0; i < count; ++i) {
      float* stored = empty(first + i * stride).mixed;
      kernels.merge(into, {stored[size_], stored[size_ + 1], stored}, size_);
    }
  }

 private:
  std::byte* memory_;
  int size_;
};

}  // namespace norma::cpu

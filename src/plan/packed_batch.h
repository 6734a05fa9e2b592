#pragma once

#include <span>
#include <vector>

#include "plan/backend.h"

namespace norma::plan {

/// Appends spans with all that they point to. Inputs of width 0 keep only their count.
void pack_batch(std::span<const Span> batch, std::span<const int> input_widths,
                std::vector<std::byte>& bytes);

/// Spans that point into what pack_batch() wrote, in this process or in another of the same build.
class UnpackedBatch {
 public:
  /// `bytes` are aligned for an int, and outlive the spans.
  std::span<const Span> assign(std::span<const std::byte> bytes, std::span<const int> input_widths);

 private:
  std::vector<Span> spans_;
  std::vector<InputRows> inputs_;
};

}  // namespace norma::plan

#pragma once

#include <span>
#include <vector>

#include "plan/backend.h"

namespace norma::plan {

/// A batch cut into smaller ones. Run in order, they give its outputs end to end.
class Pieces {
 public:
  /// Into at most `most`, of about equal size. Tokens that must be computed together stay so.
  void assign(std::span<const Span> batch, int most, std::span<const int> input_widths);

  size_t size() const { return ends_.size(); }
  std::span<const Span> operator[](size_t index) const;

 private:
  void add_part(const Span& span, int first, int count, std::span<const int> input_widths);

  std::vector<Span> spans_;
  std::vector<InputRows> inputs_;
  std::vector<size_t> ends_;  // Of each piece, in `spans_`.
};

}  // namespace norma::plan

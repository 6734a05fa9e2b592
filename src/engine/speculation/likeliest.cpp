#include "engine/speculation/likeliest.h"

namespace norma::engine {

std::span<const Hint> Likeliest::of(std::span<const float> logits) {
  candidates_.select(logits, count, nullptr);
  candidates_.sort();
  candidates_.normalize();
  hints_.clear();
  for (const text::Candidates::Entry& entry : candidates_.entries()) {
    if (entry.probability > 0) hints_.push_back({entry.token, entry.probability});  // Never a NaN.
  }
  return hints_;
}

}  // namespace norma::engine

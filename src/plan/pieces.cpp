#include "plan/pieces.h"

namespace norma::plan {
namespace {

/// An encoder's spans have no pages.
bool may_be_cut(const Span& span) {
  return !span.pages.empty() && !span.wants_first && span.prompt <= span.position && span.coordinates.empty();
}

}  // namespace

void Pieces::assign(std::span<const Span> batch, int most, std::span<const int> input_widths) {
  int tokens = 0;
  size_t ports = 0;
  for (const Span& span : batch) {
    tokens += span.size();
    ports = std::max(ports, span.inputs.size());
    if (!span.parents.empty()) most = 1;  // Backend::keep() is for the last run.
  }
  spans_.clear();
  ends_.clear();
  inputs_.clear();
  inputs_.reserve(2 * ports * most);  // Spans point into it.
  const int in_piece = (tokens + most - 1) / most;
  int room = in_piece;
  for (const Span& span : batch) {
    int first = 0;
    do {
      if (room <= 0 && std::ssize(ends_) + 1 < most && span.size() > 0) {
        ends_.push_back(spans_.size());
        room = in_piece;
      }
      const bool is_cut = may_be_cut(span) && std::ssize(ends_) + 1 < most;
      const int count = is_cut ? std::clamp(room, 0, span.size() - first) : span.size() - first;
      add_part(span, first, count, input_widths);
      first += count;
      room -= count;
    } while (first < span.size());
  }
  ends_.push_back(spans_.size());
}

void Pieces::add_part(const Span& span, int first, int count, std::span<const int> input_widths) {
  Span& part = spans_.emplace_back(span);
  if (count == span.size()) return;
  part.position += first;
  if (!span.tokens.empty()) part.tokens = span.tokens.subspan(first, count);
  part.wanted = std::clamp(span.wanted - (span.size() - first - count), 0, count);
  for (size_t port = 0; port < span.inputs.size(); ++port) {
    const size_t width = port < input_widths.size() ? input_widths[port] : 0;
    inputs_.push_back({span.inputs[port].first + width * first, count});
  }
  part.inputs = std::span(inputs_).last(span.inputs.size());
}

std::span<const Span> Pieces::operator[](size_t index) const {
  return std::span(spans_).first(ends_[index]).subspan(index == 0 ? 0 : ends_[index - 1]);
}

}  // namespace norma::plan

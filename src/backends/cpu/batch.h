#pragma once

#include <span>
#include <vector>

#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::cpu {

struct Row {
  Token token;
  int position;
  const plan::Span* span;
  int among_all;  // Its index in Rows::All.
};

/// The tokens of the spans being run, as the rows of values.
class Batch {
 public:
  explicit Batch(int capacity) {
    all_.reserve(capacity);
    wanted_.reserve(capacity);
  }

  void assign(std::span<const plan::Span> spans) {
    all_.clear();
    wanted_.clear();
    for (const plan::Span& span : spans) {
      int position = span.position;
      for (const Token token : span.tokens)
        all_.push_back({token, position++, &span, static_cast<int>(all_.size())});
      const auto first_wanted = all_.end() - (span.wants_first ? std::ssize(span.tokens) : span.wanted);
      wanted_.insert(wanted_.end(), first_wanted, first_wanted + span.wanted);
    }
  }

  std::span<const Row> rows(plan::Rows which) const { return which == plan::Rows::All ? all_ : wanted_; }
  int count(plan::Rows which) const { return static_cast<int>(rows(which).size()); }

 private:
  std::vector<Row> all_;
  std::vector<Row> wanted_;
};

}  // namespace norma::cpu

#pragma once

// Ways of feeding the same tokens to a back end. Each returns one row of outputs for each token.

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::testing {

using Compile = std::unique_ptr<plan::Backend> (*)(plan::Plan, const plan::BackendOptions&);

inline plan::BackendOptions exact_options() {
  return {.batch_size = 512,
          .context = 256,
          .sequences = 3,
          .pages = 12,
          .key_type = plan::CacheType::F32,
          .value_type = plan::CacheType::F32};
}

/// Sequences take turns at pages, last page first, so that none has a plain run of them.
inline std::vector<int> pages_of(int sequence, const plan::BackendOptions& options) {
  std::vector<int> pages;
  for (int page = options.pages - 1 - sequence; page >= 0; page -= options.sequences) pages.push_back(page);
  return pages;
}

inline std::vector<float> in_chunks(plan::Backend& backend, const plan::BackendOptions& options,
                                    std::span<const Token> tokens, int chunk) {
  const std::vector<int> pages = pages_of(0, options);
  std::vector<float> rows;
  for (int at = 0; at < std::ssize(tokens); at += chunk) {
    const int count = std::min<int>(chunk, std::ssize(tokens) - at);
    const plan::Span span{0, pages, at, tokens.subspan(at, count), count};
    const auto output = backend.run({&span, 1});
    rows.insert(rows.end(), output.begin(), output.end());
  }
  return rows;
}

/// In chunks of 1, 2, 3... tokens, between two other sequences that advance at other rates.
inline std::vector<float> among_others(plan::Backend& backend, const plan::BackendOptions& options,
                                       std::span<const Token> tokens) {
  const std::vector<Token> reversed(tokens.rbegin(), tokens.rend());
  const std::vector pages{pages_of(0, options), pages_of(1, options), pages_of(2, options)};
  std::vector<float> rows;
  for (int at = 0, step = 0; at < std::ssize(tokens); at += ++step) {
    const int count = std::min<int>(step + 1, std::ssize(tokens) - at);
    const std::vector<plan::Span> batch{{2, pages[2], at, std::span(reversed).subspan(at, count), 0},
                                        {1, pages[1], at, tokens.subspan(at, count), count},
                                        {0, pages[0], step, std::span(reversed).subspan(step, 1), 1}};
    const auto output = backend.run(batch);
    rows.insert(rows.end(), output.begin(), output.end() - output.size() / (count + 1));
  }
  return rows;
}

/// Infinite if the sizes differ or a value is NaN.
inline double largest_difference(std::span<const float> a, std::span<const float> b) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (a.size() != b.size()) return infinity;
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i])
      largest = std::isnan(a[i] - b[i]) ? infinity : std::max(largest, std::abs(double{a[i]} - b[i]));
  }
  return largest;
}

}  // namespace norma::testing

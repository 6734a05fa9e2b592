#include "backends/gpu/check/check.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends/gpu/views.h"
#include "backends/reference/backend.h"
#include "base/error.h"
#include "plan/passes.h"
#include "plan/paths.h"

namespace norma::gpu {
namespace {

using plan::Floats;

/// A trial's plan, and the ways of running it. Each returns a row of outputs for each token.
class Attempt {
 public:
  Attempt(const Subject& subject, const Trial& trial)
      : path_(trial.path),
        tokens_(trial.tokens),
        options_{.batch_size = 2 * trial.tokens + 1,
                 .context = trial.tokens,
                 .sequences = 3,
                 .pages = 3 * plan::pages_for(trial.tokens),
                 .key_type = trial.cache,
                 .value_type = trial.cache},
        subject_(subject) {
    std::iota(tokens_.begin(), tokens_.end(), 0);
    const std::vector<plan::NodeId> shown = trial.make(maker_, trial.tokens);
    plan_ = shown.size() > 1 ? exposing(maker_.plan(), shown)
                             : with_outputs(maker_.plan(), {{std::string(plan::port::result), shown[0]}});
    backend_ = subject.compile(plan_, options_);
  }

  Floats on_the_reference() const {
    plan::BackendOptions exact = options_;
    exact.key_type = exact.value_type = plan::CacheType::F32;
    return in_chunks(*reference::compile(plan_, exact), exact, tokens_, options_.batch_size);
  }

  Floats as_one_prompt() {
    subject_.pretend_large(true);
    return in_chunks(*backend_, options_, tokens_, options_.batch_size);
  }

  /// What as_one_prompt() gave, if the path repeats it.
  Floats along_the_path(const Floats& prompt) {
    subject_.pretend_large(false);
    switch (path_) {
      case Trial::Path::InSteps:
        return in_steps();
      case Trial::Path::AmongOthers:
        return among_others(*backend_, options_, tokens_);
      case Trial::Path::AmongOtherTexts:
        return among_other_texts(*backend_, options_, tokens_);
      case Trial::Path::BestOnly:
        return with_the_best_again(prompt);
    }
    __builtin_unreachable();
  }

 private:
  /// The sizes are on both sides of each choice of kernel, and the last ones are past the first page.
  Floats in_steps() {
    const std::vector<int> pages = pages_of(0, options_);
    Floats rows;
    int at = 0;
    bool is_large = false;
    for (const int most : {1, 2, 9, 20, 33, 1, options_.batch_size}) {
      const int count = std::min(most, options_.context - at);
      if (count == 0) break;
      subject_.pretend_large(std::exchange(is_large, !is_large));
      const plan::Span step{0, pages, at, std::span(tokens_).subspan(at, count), count};
      plan::append_by_token(backend_->run({&step, 1}), count, count, rows);
      at += count;
    }
    return rows;
  }

  /// Replaces a token's best outputs by those that the device chooses, and any others that it gives.
  Floats with_the_best_again(Floats row) {
    const std::vector<int> pages = pages_of(0, options_);
    const plan::Span step{.pages = pages, .tokens = tokens_, .wanted = 1, .best = best_on_device};
    const std::span<const float> chosen = backend_->run({&step, 1}).front();
    Floats best(step.best);
    std::ranges::partial_sort_copy(row, best, std::greater{});
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i] >= best.back() || chosen[i] != std::numeric_limits<float>::lowest()) row[i] = chosen[i];
    }
    return row;
  }

  Trial::Path path_;
  std::vector<Token> tokens_;
  plan::BackendOptions options_;
  const Subject& subject_;
  plan::Maker maker_;
  plan::Plan plan_;
  std::unique_ptr<plan::Backend> backend_;
};

void expect_to_pass(const Subject& subject, const Trial& trial) {
  Attempt attempt(subject, trial);
  const Floats found = attempt.as_one_prompt();
  const Floats expected = attempt.on_the_reference();
  const double squares = std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0);
  const double allowed = trial.tolerance * std::sqrt(squares / static_cast<double>(expected.size()));
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!(std::abs(double{found[i]} - expected[i]) <= allowed))  // A NaN fails too.
      fail("an output is {}, but the reference has {}", found[i], expected[i]);
  }
  const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
  if (!std::ranges::equal(attempt.along_the_path(found), found, {}, bits, bits))
    fail("the bits change with the batch");
}

}  // namespace

Verdict check(const Subject& subject, std::span<const Trial> trials,
              const std::function<void(const Trial&)>& on_start) {
  for (const Trial& trial : trials) {
    if (on_start) on_start(trial);
    try {
      expect_to_pass(subject, trial);
    } catch (const plan::OutOfMemory&) {
      return {Verdict::Outcome::Undecided, "too little memory is free"};
    } catch (const Error& error) {
      return {Verdict::Outcome::Failed, fmt::format("{}: {}", trial.name, error.what())};
    }
  }
  return {Verdict::Outcome::Passed};
}

void rehearse(const Subject& subject, const Trial& trial) {
  Attempt attempt(subject, trial);
  attempt.along_the_path(attempt.as_one_prompt());
}

}  // namespace norma::gpu

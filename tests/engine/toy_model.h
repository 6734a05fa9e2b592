#pragma once

// A model simple enough to work out with no cache, and a back end that gets it right only if every page and
// state that it is given holds what it should.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <set>

#include "engine/generation/scheduler.h"

namespace norma::engine {

struct ToyModel {
  int window = 0;
  bool is_recurrent = false;
  int vocabulary_size = 12;
  /// The token that is favoured after some others. Unset, it mostly follows from the last, so texts repeat.
  std::function<Token(std::span<const Token>)> favourite = {};
  int original_context = INT_MAX;
  bool is_prefix_lm = false;
  bool takes_trees = false;

  static uint32_t mixed(uint32_t digest, int value) {
    return (digest ^ digest >> 15) * 0x9E3779B1 + value + 1;
  }

  /// Small enough for a float.
  static int next_state(int state, Token token) { return static_cast<int>(mixed(state, token) >> 10); }

  int first_seen(int length) const { return window == 0 ? length : std::max(0, length - window); }

  /// What a key owes to the length of its sequence, and to the tokens that it sees in both directions.
  int tint(int length, std::span<const Token> seen) const {
    return std::accumulate(seen.begin(), seen.end(), int{length > original_context}, next_state) % 1000;
  }

  std::vector<float> logits(std::span<const Token> all, std::span<const Token> recent, int state,
                            int tints) const {
    uint32_t digest = tints + (is_recurrent ? state : 0);
    for (const Token token : all) digest = mixed(digest, token);
    for (const Token token : recent) digest = mixed(digest, token);
    std::vector<float> row(vocabulary_size);
    for (float& logit : row) logit = static_cast<float>((digest = mixed(digest, 0)) >> 24) / 128;
    const Token usual = (all.back() * 5 + (digest % 7 == 0 ? 2 : 1)) % vocabulary_size;
    row[favourite ? favourite(all) : usual] += favourite ? 30 : 4;
    return row;
  }

  std::vector<float> logits(std::span<const Token> tokens, const Request& request) const {
    const int size = static_cast<int>(tokens.size());
    const int length = std::max(size, static_cast<int>(request.prompt.size()));
    const int mutual = is_prefix_lm && !request.prompt_logprobs ? static_cast<int>(request.prompt.size()) : 0;
    return logits(tokens, tokens.subspan(first_seen(size)),
                  std::accumulate(tokens.begin(), tokens.end(), 0, next_state),
                  mutual * tint(length, request.prompt) + (size - mutual) * tint(length, {}));
  }

  plan::Footprint footprint() const {
    return {.weights = 0,
            .page = 1000,
            .sequence = is_recurrent ? 100U : 0,
            .windowed = window > 0 ? 800U : 0,
            .window = window};
  }
};

class ToyBackend final : public plan::Backend {
 public:
  ToyBackend(ToyModel model, const plan::BackendOptions& options)
      : model_(std::move(model)), options_(options), pages_(options.pages), states_(options.sequences) {}

  plan::Outputs run(std::span<const plan::Span> batch) override {
    if (before_batch) before_batch();
    outputs_.clear();
    batch_ = batch;
    std::set<int> sequences;
    int size = 0;
    for (const plan::Span& span : batch) {
      EXPECT_TRUE(sequences.insert(span.sequence).second && !span.tokens.empty());
      EXPECT_LE(span.position + std::ssize(span.tokens), options_.context);
      span.parents.empty() ? run_span(span) : run_tree(span);
      size += static_cast<int>(span.tokens.size());
    }
    EXPECT_LE(size, options_.batch_size);
    batch_sizes.push_back(size);
    computed += size;
    *clock += Seconds(cost(size));
    result_ = outputs_;
    return {&result_, 1};
  }

  bool takes_trees() const override { return model_.takes_trees; }

  void keep(std::span<const int> last) override {
    for (size_t i = 0; i < last.size(); ++i) {
      if (!batch_[i].parents.empty()) run_path(batch_[i], last[i], 0);
    }
  }

  void copy_page(int from, int to) override { pages_.at(to) = pages_.at(from); }

  void release_page(int page, plan::PagePart part) override {
    pages_.at(page).windowed.clear();
    if (part == plan::PagePart::Whole) pages_.at(page).full.clear();
  }

  void save_state(int sequence, std::vector<float>& state) const override {
    state = {static_cast<float>(states_.at(sequence))};
  }

  void restore_state(int sequence, std::span<const float> state) override {
    states_.at(sequence) = static_cast<int>(state[0]);
  }

  int resident_pages() const {
    return static_cast<int>(
        std::ranges::count_if(pages_, [](const Page& page) { return !page.full.empty(); }));
  }

  int resident_windows() const {
    return static_cast<int>(
        std::ranges::count_if(pages_, [](const Page& page) { return !page.windowed.empty(); }));
  }

  std::function<double(int)> cost = [](int width) { return 1 + 0.02 * width; };
  std::shared_ptr<Seconds> clock = std::make_shared<Seconds>();  ///< Goes on by the cost of each batch.
  int computed = 0;
  int branched = 0;  ///< Spans that were no chain.
  std::vector<int> batch_sizes;
  std::function<void()> before_batch;
  Token poison = -1;  ///< After it, the logits are NaN.

 private:
  struct Page {
    std::vector<Token> full;
    std::vector<Token> windowed;
    std::vector<int> tints;
  };

  void run_span(const plan::Span& span) {
    const auto entry = [&](std::vector<Token> Page::* part, int position) -> Token& {
      std::vector<Token>& entries = pages_.at(span.pages[position / plan::page_size]).*part;
      if (entries.empty()) entries.assign(plan::page_size, 99);
      return entries[position % plan::page_size];
    };
    int& state = states_.at(span.sequence);
    if (span.position == 0) state = 0;
    const int tint =
        model_.tint(span.length, span.position < span.prompt ? span.tokens : std::span<const Token>());
    int length = span.position;
    for (const Token token : span.tokens) {
      entry(&Page::full, length) = token;
      entry(&Page::tints, length) = tint;
      if (model_.window > 0) entry(&Page::windowed, length) = token;
      state = ToyModel::next_state(state, token);
      if (++length <= span.position + std::ssize(span.tokens) - span.wanted) continue;
      std::vector<Token> all(length);
      std::vector<Token> recent;
      int tints = 0;
      for (int at = 0; at < length; ++at) {
        all[at] = entry(&Page::full, at);
        tints += entry(&Page::tints, at);
      }
      for (int at = model_.first_seen(length); at < length; ++at)
        recent.push_back(entry(&Page::windowed, at));
      for (const float logit : model_.logits(all, recent, state, tints))
        outputs_.push_back(token == poison ? NAN : logit);
    }
  }

  void run_path(plan::Span span, int last, int wanted) {
    std::vector<Token> path = {span.tokens[last]};
    while (last > 0) path.insert(path.begin(), span.tokens[last = span.parents[last - 1]]);
    span.tokens = path;
    span.wanted = wanted;
    run_span(span);
  }

  /// The state stays before the root until keep().
  void run_tree(const plan::Span& span) {
    EXPECT_TRUE(model_.takes_trees);
    const int state = states_.at(span.sequence);
    for (int row = 0; row < span.size(); ++row) {
      run_path(span, row, 1);
      states_.at(span.sequence) = state;
    }
    branched += span.position_of(span.size() - 1) + 1 < span.end() ? 1 : 0;
  }

  std::span<const plan::Span> batch_;
  ToyModel model_;
  plan::BackendOptions options_;
  std::vector<Page> pages_;
  std::vector<int> states_;
  std::vector<float> outputs_;
  std::span<const float> result_;
};

}  // namespace norma::engine

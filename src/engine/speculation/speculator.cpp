#include "engine/speculation/speculator.h"

#include <algorithm>
#include <cmath>

namespace norma::engine {
namespace {

/// No row is cheap enough for a guess that is less likely.
constexpr double least_reach = 0.02;
/// What it costs, in steps, to save recurrent state and perhaps restore it.
constexpr double snapshot_cost = 0.15;
/// A wider step must promise this much more speed, as the estimates are rough.
constexpr double least_gain = 1.02;
/// A right guess is worth this many tokens, with those that it leads to.
constexpr double worth_of_a_hit = 1.5;

void ignoring_errors(auto work) {
  try {
    work();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): only guesses are lost.
  }
}

}  // namespace

/// Grows one stream's tree while its guesses could repay their rows. The drafter follows one path through it.
class Speculator::Growth {
 public:
  Growth(Speculator& speculator, const Stream& stream, Shape shape, int streams, int width, int most)
      : speculator_(speculator),
        drafter_(speculator.options_.drafter.get()),
        stream_(stream),
        tree_(stream.guesser.tree()),
        forced_(stream.completion.forced(most)),
        branches_(shape == Shape::Trees),
        width_(width),
        most_(most),
        tokens_(streams) {}

  void run() {
    expand(stream_.guesser.text_to_newest());
    while (tree_.guesses() < most_ && tree_.grow(least())) {
      const std::span<const Token> text = stream_.guesser.text_to_newest();
      if (stream_.completion.allows(text.last(newest().depth))) {
        tokens_ += newest().reach;
        if (tree_.guesses() < most_) expand(text);
      } else {
        tree_.drop_newest();
      }
    }
  }

 private:
  const GuessTree::Node& newest() const { return tree_.nodes().back(); }

  /// In tokens for the time of a plain step.
  double speed() const { return tokens_ / speculator_.costs_.of(width_ + tree_.guesses()); }

  double least() const {
    return std::max(least_reach,
                    speed() * speculator_.costs_.cheapest_row(width_ + tree_.guesses(), width_ + most_));
  }

  void expand(std::span<const Token> text) {
    const int depth = newest().depth;
    Ballot ballot = stream_.guesser.recall(speculator_.options_.phrasebook);
    ballot.takes_likeliest = stream_.completion.takes_likeliest(text.size());
    if (depth < std::ssize(forced_) && std::ranges::equal(text.last(depth), std::span(forced_).first(depth)))
      ballot.add(Source::grammar, 0, {forced_[depth], 1});
    std::vector<Hint> chances = stream_.guesser.chances(ballot);
    if (drafter_ != nullptr && newest().parent == drafted_to_ &&
        ask_drafter(text, chances.empty() ? 0 : chances.front().share, ballot))
      chances = stream_.guesser.chances(ballot);
    if (!branches_ && !chances.empty()) chances.resize(1);
    tree_.offer(std::move(ballot), chances, least_reach);
  }

  /// Only if it is likely to repay its time, given the `chance` of the best guess without it.
  bool ask_drafter(std::span<const Token> text, double chance, Ballot& ballot) {
    const Seconds unit = speculator_.costs_.unit();
    const double cost = unit > Seconds{} ? drafter_->step_time() / unit : 0;
    const double reach = newest().reach * stream_.guesser.drafter_rate();
    const int depth = newest().depth;
    if (reach < least() || reach * (1 - chance) * worth_of_a_hit < speed() * cost) {
      if (depth == 0) stream_.guesser.forgive_drafter();
      return false;
    }
    const std::span<const float> logits =
        depth == 0 ? drafter_->follow(stream_.text, most_) : drafter_->look_ahead(text.back());
    if (logits.empty()) {
      drafter_ = nullptr;
      return false;
    }
    drafted_to_ = tree_.guesses();
    const Token imitated = stream_.completion.imitate(logits, text);
    for (const Hint& hint : speculator_.likeliest_.of(logits)) {
      ballot.add(Source::drafter, depth, hint);
      if (hint.token == imitated) ballot.add(Source::imitation, depth, hint);
    }
    return true;
  }

  Speculator& speculator_;
  Drafter* drafter_;
  const Stream& stream_;
  GuessTree& tree_;
  std::vector<Token> forced_;
  bool branches_;
  int width_;
  int most_;
  double tokens_;        // That the step can expect.
  int drafted_to_ = -1;  // The last node that the drafter has read.
};

void Speculator::draft(std::span<Stream> streams, Shape shape, int width, int limit) {
  limit = std::min(limit, costs_.widest_from(width));
  if (width >= limit) return;
  for (const Stream& stream : streams) {
    stream.guesser.catch_up(stream.completion.tokens(), options_.on_outcome);
    const int most = std::min(stream.room, limit - width);
    bool is_whole = false;
    const auto grow = [&] {
      Growth(*this, stream, shape, static_cast<int>(streams.size()), width, most).run();
    };
    if (most > 0) ignoring_errors([&] { is_whole = stream.allowance.covers(std::ref(grow)); });
    if (!is_whole) stream.guesser.tree().plant(stream.completion.tokens().back());
  }
  choose(streams, shape, width, limit);
}

/// Takes the likeliest guesses of all, as many as give the most tokens for the time.
void Speculator::choose(std::span<Stream> streams, Shape shape, int width, int limit) const {
  struct Offer {
    Stream* stream;
    double reach;
  };
  std::vector<Offer> offers;
  for (Stream& stream : streams) {
    for (const GuessTree::Node& guess : stream.guesser.tree().nodes().subspan(1))
      offers.push_back({&stream, guess.reach});
  }
  std::ranges::sort(offers, std::greater{}, &Offer::reach);

  auto tokens = static_cast<double>(streams.size());
  double best_speed = least_gain * tokens / costs_.of(width);
  int best_count = 0;
  for (int count = 1; count <= std::min<int>(offers.size(), limit - width); ++count) {
    const double reach = offers[count - 1].reach;
    tokens += reach;
    double cost = costs_.of(width + count);
    if (shape == Shape::RewoundChains) cost += snapshot_cost + (1 - reach) * (cost - costs_.of(width));
    if (tokens / cost > best_speed) {
      best_speed = tokens / cost;
      best_count = count;
    }
  }
  for (const Offer& offer : std::span(offers).first(best_count)) ++offer.stream->drafted;
}

void Speculator::learn(Guesser& guesser, std::span<const Token> before, const GuessTree::Rows& rows, int last,
                       std::span<const float> logits) {
  constexpr size_t ending = 2;  // With the row's own token, the most that Successors reads.
  const size_t row_size = logits.size() / rows.tokens.size();
  std::vector<Token> text;
  for (int row = 0; row < std::ssize(rows.tokens); ++row) {
    text.assign(before.end() - std::min(ending, before.size()), before.end());
    const auto root = std::ssize(text);
    text.push_back(rows.tokens.front());
    for (int at = row; at > 0; at = rows.parents[at - 1])
      text.insert(text.begin() + root + 1, rows.tokens[at]);
    ignoring_errors([&] {  // A wrong guess may have logits that are not finite.
      const std::span<const Hint> likeliest = likeliest_.of(logits.subspan(row * row_size, row_size));
      guesser.learn(text, likeliest);
      if (row == last) guesser.note_last_choice(likeliest);
    });
  }
}

void Speculator::begin(int slot) {
  if (options_.drafter) options_.drafter->begin(slot);
}

void Speculator::observe(const Drafter::Text& text, std::span<const float> features, int position) {
  if (options_.drafter) ignoring_errors([&] { options_.drafter->observe(text, features, position); });
}

void Speculator::settle(const Drafter::Text& text) {
  if (options_.drafter) ignoring_errors([&] { options_.drafter->settle(text); });
}

}  // namespace norma::engine

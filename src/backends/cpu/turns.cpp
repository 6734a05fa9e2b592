#include "backends/cpu/turns.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace norma::cpu {
namespace {

using Clock = std::chrono::steady_clock;

/// What the steps of a run share. Only one of them is partly done at a time.
struct Turn {
  static constexpr int most_pieces = 4096;

  Clock::duration length;
  Clock::time_point asked = {};
  std::optional<Clock::time_point> end = {};
  std::atomic<bool> is_over = false;
  std::array<bool, most_pieces> are_done = {};

  void ask() {
    asked = Clock::now();
    end.reset();
    is_over = false;
  }

  void begin() {
    const Clock::time_point now = Clock::now();
    end = now + std::clamp(now - asked, length, 10 * length);
  }
};

/// A task is a piece of another step's tasks. Those that a turn leaves are found again in the next, mostly by
/// the same threads.
class ResumableStep final : public Step {
 public:
  ResumableStep(Step& step, Turn& turn) : step_(step), turn_(turn) {}

  bool is_done() const { return pieces_left_ == 0; }

  int prepare() override {
    if (turn_.is_over) return 0;
    if (!turn_.end) turn_.begin();
    if (pieces_left_ > 0) return pieces();
    tasks_ = step_.prepare();
    piece_size_ = step_.grain() * (tasks_ / (step_.grain() * Turn::most_pieces) + 1);
    std::fill_n(turn_.are_done.begin(), pieces(), false);
    return pieces_left_ = pieces();
  }

  void run(int first_piece, int end_piece, int thread) override {
    for (int piece = first_piece; piece < end_piece && !turn_.is_over; ++piece) {
      if (std::exchange(turn_.are_done[piece], true)) continue;
      step_.run(piece * piece_size_, std::min(tasks_, (piece + 1) * piece_size_), thread);
      --pieces_left_;
      if (Clock::now() >= turn_.end) turn_.is_over = true;
    }
  }

 private:
  int pieces() const { return (tasks_ + piece_size_ - 1) / piece_size_; }

  Step& step_;
  Turn& turn_;
  int tasks_ = 0;
  int piece_size_ = 1;
  std::atomic<int> pieces_left_ = -1;  // Until it is prepared.
};

}  // namespace

void run_in_turns(ThreadPool& pool, std::span<const std::unique_ptr<Step>> steps,
                  const std::function<void()>& between, std::chrono::nanoseconds length) {
  Turn turn{length};
  std::vector<std::unique_ptr<Step>> resumable;
  resumable.reserve(steps.size());
  for (const std::unique_ptr<Step>& step : steps)
    resumable.push_back(std::make_unique<ResumableStep>(*step, turn));

  for (std::span left(resumable); !left.empty();) {
    between();
    turn.ask();
    pool.run(left);
    while (!left.empty() && static_cast<ResumableStep&>(*left.front()).is_done()) left = left.subspan(1);
  }
}

}  // namespace norma::cpu

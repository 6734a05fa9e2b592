#pragma once

#include <array>
#include <span>

#include "engine/speculation/ballot.h"

namespace norma::engine {

/// What the model found likeliest after each run of one, two and three tokens. Wrong guesses teach it as much
/// as the text does. Once it is full, runs that are rare make way.
class Successors {
 public:
  static constexpr size_t most_bytes = 8 << 20;

  void learn(std::span<const Token> text, std::span<const Hint> likeliest);
  void vote(std::span<const Token> text, Ballot& ballot) const;

  size_t bytes() const { return sets_.size() * sizeof(Set); }

 private:
  struct Successor {
    uint32_t token : 24;
    uint32_t share : 8;  // In 255ths.
  };

  struct Entry {
    uint32_t key;
    uint32_t count;  // 0 if it is free.
    std::array<Successor, 6> successors;

    void blend(std::span<const Hint> likeliest);
  };

  /// The entries whose keys end in the same bits.
  struct alignas(64) Set {
    std::array<Entry, 2> entries;
  };

  Entry& entry_for(uint32_t key);
  void grow();

  std::vector<Set> sets_ = std::vector<Set>(256);
  size_t used_ = 0;
};

}  // namespace norma::engine

#pragma once

#include <array>
#include <span>

#include "engine/speculation/ballot.h"

namespace norma::engine {

/// Corrects a Judge's chances by how they have lately fared in one text, which shows within a few tokens.
class Calibration {
 public:
  /// The likeliest stays first.
  void correct(std::span<Hint> chances) const;

  /// `chances` are the judge's own.
  void record(std::span<const Hint> chances, Token next);

 private:
  /// Chances of about one size.
  struct Band {
    float tries = 0;
    float hits = 0;
    float promised = 0;
  };

  static size_t band_of(float chance);

  std::array<Band, 4> bands_;
};

}  // namespace norma::engine

#include "engine/speculation/calibration.h"

namespace norma::engine {
namespace {

constexpr float least_chance = 0.02f;

}  // namespace

size_t Calibration::band_of(float chance) {
  constexpr std::array bounds = {0.12f, 0.35f, 0.7f};
  return std::ranges::upper_bound(bounds, chance) - bounds.begin();
}

/// The odds grow by the hits over those promised, and shrink by the misses over those promised.
void Calibration::correct(std::span<Hint> chances) const {
  constexpr float doubt = 1.5f;
  float left = 1;
  float ceiling = 1;
  for (Hint& hint : chances) {
    const auto [tries, hits, promised] = bands_[band_of(hint.share)];
    const float right = hint.share * (hits + doubt) / (promised + doubt);
    const float wrong = (1 - hint.share) * (tries - hits + doubt) / (tries - promised + doubt);
    ceiling = hint.share = std::min({right / (right + wrong), ceiling, left});
    left -= hint.share;
  }
}

void Calibration::record(std::span<const Hint> chances, Token next) {
  constexpr float kept = 0.99f;
  for (Band& band : bands_) band = {kept * band.tries, kept * band.hits, kept * band.promised};
  for (const auto [token, chance] : chances) {
    if (chance < least_chance) break;
    Band& band = bands_[band_of(chance)];
    band = {band.tries + 1, band.hits + (token == next ? 1.0f : 0.0f), band.promised + chance};
  }
}

}  // namespace norma::engine

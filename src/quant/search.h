#pragma once

// The search for the scales and codes that bring blocks closest to their values.

#include <cstdint>

namespace norma::quant {

/// The search works on this many values at a time.
constexpr int run_values = 256;

/// The whole numbers from `low` to `high`.
struct Range {
  int low;
  int high;
};

enum class Grid {
  Plain,  // The offset is 0.
  Offset,
  Iq4,  // The offset is 0, and the only levels are iq4_levels.
};

/// What a format can represent. In each group, value = scale * level + offset.
struct Format {
  int group_values;  // 16 or 32.
  Range levels;
  Grid grid = Grid::Plain;

  /// If this is empty, a group's scale and offset are halves. Otherwise they are multiples, in this range, of
  /// two halves that a run shares, and no offset is above 0.
  Range multiples = {0, 0};
};

struct Fit {
  uint8_t codes[run_values];  // Levels, counted from the lowest.
  float scales[16];           // For each group: the value, or the multiple.
  float offsets[16];
  float scale_unit;
  float offset_unit;  // At most 0.
};

/// Minimises a weighted squared error. `importance` is null, or a positive weight for each value. The
/// result has the same bits on any processor.
Fit fit_run(const Format& format, const float* values, const float* importance);

}  // namespace norma::quant

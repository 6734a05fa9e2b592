// Each lane of a vector is one group, so eight groups try a candidate at once and nothing is summed across
// lanes.

#include "quant/search.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "quant/blocks.h"
#include "quant/halves.h"

namespace norma::quant {
namespace {

constexpr int lane_count = 8;
using Lanes = float __attribute__((vector_size(lane_count * sizeof(float))));

Lanes in_all_lanes(float value) { return value - Lanes{}; }
Lanes lesser(Lanes a, Lanes b) { return a < b ? a : b; }
Lanes greater(Lanes a, Lanes b) { return a > b ? a : b; }
Lanes magnitude(Lanes a) { return greater(a, -a); }

/// 0 where the divisor is too small to divide by.
Lanes quotient(Lanes a, Lanes b) { return magnitude(b) > 1e-30F ? a / b : Lanes{}; }

float as_half(float value) { return to_float(to_half(value)); }

struct WholeNumbers {
  Lanes low;
  Lanes high;

  explicit WholeNumbers(Range range) : low(in_all_lanes(range.low)), high(in_all_lanes(range.high)) {}

  Lanes nearest(Lanes value) const {
    constexpr float no_fraction = 0x1.8p23F;  // Adding it rounds.
    return lesser(greater(value, low), high) + no_fraction - no_fraction;
  }
  Lanes code(Lanes value) const { return nearest(value) - low; }
};

struct Iq4Levels {
  static Lanes nearest(Lanes value) {
    return pick<0, 16>(value, [](int code) { return iq4_levels[code]; });
  }
  static Lanes code(Lanes value) {
    return pick<0, 16>(value, [](int code) { return code; });
  }

  template <int first, int count>
  static Lanes pick(Lanes value, auto result_of) {
    if constexpr (count == 1) {
      return in_all_lanes(result_of(first));
    } else {
      constexpr int middle = first + count / 2;
      constexpr float boundary = (iq4_levels[middle - 1] + iq4_levels[middle]) / 2.0F;
      const Lanes above = pick<middle, count / 2>(value, result_of);
      const Lanes below = pick<first, count / 2>(value, result_of);
      return value > boundary ? above : below;
    }
  }
};

/// Eight groups, side by side.
struct Groups {
  int size;
  Lanes values[32];
  Lanes weights[32];
  Lanes total_weight;
  Lanes lowest;
  Lanes highest;

  void load(int group_values, const float* first_value, const float* importance) {
    size = group_values;
    transpose(first_value, values);
    lowest = highest = values[0];
    Lanes sum{};
    for (int i = 0; i < size; ++i) {
      lowest = lesser(lowest, values[i]);
      highest = greater(highest, values[i]);
      sum += magnitude(values[i]);
    }
    if (importance) {
      transpose(importance, weights);
    } else {  // Large values weigh more, since plain least squares would clip them.
      const Lanes per_mean = quotient(in_all_lanes(size), sum);
      for (int i = 0; i < size; ++i) weights[i] = 1 + magnitude(values[i]) * per_mean;
    }
    total_weight = Lanes{};
    for (int i = 0; i < size; ++i) total_weight += weights[i];
  }

  void transpose(const float* from, Lanes* to) const {
    for (int lane = 0; lane < lane_count; ++lane) {
      for (int i = 0; i < size; ++i) to[i][lane] = from[lane * size + i];
    }
  }
};

/// A scale and an offset for each group, with the error that they leave.
struct Candidate {
  Lanes scale{};
  Lanes offset{};
  Lanes error = in_all_lanes(std::numeric_limits<float>::infinity());

  void keep_better(const Candidate& other) {
    scale = other.error < error ? other.scale : scale;
    offset = other.error < error ? other.offset : offset;
    error = lesser(other.error, error);
  }
};

/// Weighted sums over a group, where q is a value's level and r is what is left of the value.
struct Moments {
  Lanes rr, rq, qq, r, q;
};

template <class Levels, bool has_offset>
class RunSearch {
 public:
  RunSearch(const Format& format, Levels levels) : format_(format), levels_(levels) {}

  Fit run(const float* values, const float* importance) const {
    const int part_values = lane_count * format_.group_values;
    const int parts = run_values / part_values;
    Groups groups[2];
    Candidate best[2];
    for (int part = 0; part < parts; ++part) {
      groups[part].load(format_.group_values, values + part * part_values,
                        importance ? importance + part * part_values : nullptr);
      best[part] = has_offset ? search_ends(groups[part]) : search_peak(groups[part]);
    }

    Fit fit{.scale_unit = 1, .offset_unit = 1};
    if (shares_units()) choose_units(best, parts, fit);
    for (int part = 0; part < parts; ++part) {
      const Candidate stored =
          shares_units() ? search_multiples(groups[part], best[part], fit) : as_halves(best[part]);
      for (int lane = 0; lane < lane_count; ++lane) {
        fit.scales[part * lane_count + lane] = stored.scale[lane];
        fit.offsets[part * lane_count + lane] = stored.offset[lane];
      }
      write_codes(groups[part], stored.scale * fit.scale_unit, stored.offset * fit.offset_unit,
                  fit.codes + part * part_values);
    }
    return fit;
  }

 private:
  bool shares_units() const { return format_.multiples.high > 0; }

  Moments moments(const Groups& groups, Lanes scale, Lanes offset) const {
    const Lanes inverse = quotient(in_all_lanes(1), scale);
    Moments sums{};
    for (int i = 0; i < groups.size; ++i) {
      const Lanes value = has_offset ? groups.values[i] - offset : groups.values[i];
      const Lanes q = levels_.nearest(value * inverse);
      const Lanes r = value - scale * q;
      const Lanes wr = groups.weights[i] * r;
      const Lanes wq = groups.weights[i] * q;
      sums = {sums.rr + wr * r, sums.rq + wr * q, sums.qq + wq * q, sums.r + wr, sums.q + wq};
    }
    return sums;
  }

  /// Gives each value its nearest level, and then fits the scale and offset to those levels by least squares.
  Candidate refitted(const Groups& groups, Lanes scale, Lanes offset) const {
    const Moments m = moments(groups, scale, offset);
    if constexpr (!has_offset) {
      const Lanes growth = quotient(m.rq, m.qq);
      return {scale + growth, offset, m.rr - growth * m.rq};
    } else {
      const Lanes product = groups.total_weight * m.qq;
      const Lanes determinant = product - m.q * m.q;
      Lanes shift = determinant > product * 1e-4F ? (m.qq * m.r - m.q * m.rq) / determinant : Lanes{};
      if (shares_units()) shift = lesser(shift, -offset);
      const Lanes remaining = m.rq - shift * m.q;
      const Lanes growth = quotient(remaining, m.qq);
      return {scale + growth, offset + shift,
              m.rr - shift * (2 * m.r - shift * groups.total_weight) - growth * remaining};
    }
  }

  /// Tries scales that put a group's largest value near the end of the levels.
  Candidate search_peak(const Groups& groups) const {
    const Lanes peak = groups.highest > -groups.lowest ? groups.highest : groups.lowest;
    Candidate best;
    const auto try_reaches = [&](float shortest, float longest, int count) {
      for (int i = 0; i < count; ++i) {
        best.keep_better(
            refitted(groups, peak / (shortest + (longest - shortest) * i / (count - 1)), Lanes{}));
      }
    };
    const auto [low, high] = format_.levels;
    if (format_.grid == Grid::Iq4) {  // Its two ends differ, so either may suit.
      try_reaches(low * 0.84F, low * 1.12F, 10);
      try_reaches(high * 0.88F, high * 1.2F, 10);
    } else {
      try_reaches(low * 0.8F, low - 1.2F, 20);
    }
    return refitted(groups, best.scale, best.offset);
  }

  /// Tries lines that put a group's lowest and highest values near the ends of the levels.
  Candidate search_ends(const Groups& groups) const {
    const Lanes lowest = shares_units() ? lesser(groups.lowest, Lanes{}) : groups.lowest;
    constexpr float insets[] = {-0.6F, -0.25F, 0, 0.3F};
    Candidate best;
    for (const float bottom : insets) {
      for (const float top : insets) {
        const Lanes scale = (groups.highest - lowest) / (format_.levels.high - top - bottom);
        best.keep_better(refitted(groups, scale, lowest - bottom * scale));
      }
    }
    for (int round = 0; round < 2; ++round) best = refitted(groups, best.scale, best.offset);
    return best;
  }

  static Candidate as_halves(Candidate candidate) {
    for (int lane = 0; lane < lane_count; ++lane) {
      candidate.scale[lane] = as_half(candidate.scale[lane]);
      candidate.offset[lane] = as_half(candidate.offset[lane]);
    }
    return candidate;
  }

  /// The units that let the multiples just reach the largest scale and offset.
  void choose_units(const Candidate* best, int parts, Fit& fit) const {
    float scale = 0;
    float offset = 0;
    for (int part = 0; part < parts; ++part) {
      for (int lane = 0; lane < lane_count; ++lane) {
        if (std::abs(best[part].scale[lane]) > std::abs(scale)) scale = best[part].scale[lane];
        offset = std::min(offset, float{best[part].offset[lane]});
      }
    }
    const auto unit = [](float largest, int multiple) {
      constexpr float least_half = 0x1p-24F;
      const float rounded = as_half(largest / multiple);  // Among the smallest halves, it may fall far short.
      const bool is_short = std::abs(rounded) * (std::abs(multiple) + 0.5F) < std::abs(largest);
      return is_short ? as_half(rounded + std::copysign(least_half, rounded)) : rounded;
    };
    fit.scale_unit = unit(scale, has_offset ? format_.multiples.high : format_.multiples.low);
    fit.offset_unit = unit(offset, format_.multiples.high);
  }

  /// Tries the multiples around the ideal scale. With each, the offset moves to keep the middle level in
  /// place.
  Candidate search_multiples(const Groups& groups, const Candidate& ideal, const Fit& fit) const {
    const WholeNumbers multiples(format_.multiples);
    Candidate best;
    const int reach = has_offset ? 1 : 2;
    for (int step = -reach; step <= reach; ++step) {
      const Lanes multiple =
          multiples.nearest(quotient(ideal.scale, in_all_lanes(fit.scale_unit)) + float(step));
      const Lanes scale = multiple * fit.scale_unit;
      const Lanes offset = ideal.offset + (ideal.scale - scale) * (format_.levels.high / 2.0F);
      for (int nudge = -int{has_offset}; nudge <= int{has_offset}; ++nudge) {
        const Lanes offset_multiple =
            multiples.nearest(quotient(offset, in_all_lanes(fit.offset_unit)) + float(nudge));
        best.keep_better(
            {multiple, offset_multiple, moments(groups, scale, offset_multiple * fit.offset_unit).rr});
      }
    }
    return best;
  }

  void write_codes(const Groups& groups, Lanes scale, Lanes offset, uint8_t* codes) const {
    using WholeLanes = int32_t __attribute__((vector_size(sizeof(Lanes))));
    const Lanes inverse = quotient(in_all_lanes(1), scale);
    const int size = groups.size;
    for (int i = 0; i < size; ++i) {
      const auto code =
          __builtin_convertvector(levels_.code((groups.values[i] - offset) * inverse), WholeLanes);
      for (int lane = 0; lane < lane_count; ++lane) codes[lane * size + i] = static_cast<uint8_t>(code[lane]);
    }
  }

  Format format_;
  Levels levels_;
};

Fit search_grid(const Format& format, const float* values, const float* importance) {
  if (format.grid == Grid::Iq4) return RunSearch<Iq4Levels, false>(format, {}).run(values, importance);
  const WholeNumbers levels(format.levels);
  return format.grid == Grid::Offset ? RunSearch<WholeNumbers, true>(format, levels).run(values, importance)
                                     : RunSearch<WholeNumbers, false>(format, levels).run(values, importance);
}

#if defined(__x86_64__) && !defined(__clang__)
[[gnu::target("avx2"), gnu::flatten]] Fit search_with_avx2(const Format& format, const float* values,
                                                           const float* importance) {
  return search_grid(format, values, importance);
}
#endif

Fit search_run(const Format& format, const float* values, const float* importance) {
#if defined(__x86_64__) && !defined(__clang__)
  if (__builtin_cpu_supports("avx2")) return search_with_avx2(format, values, importance);
#endif
  return search_grid(format, values, importance);
}

}  // namespace

Fit fit_run(const Format& format, const float* values, const float* importance) {
  return search_run(format, values, importance);
}

}  // namespace norma::quant

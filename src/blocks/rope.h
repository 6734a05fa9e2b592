#pragma once

#include <optional>

#include "blocks/linear.h"

namespace norma::blocks {

using RopeLayout = plan::Rope::Layout;

/// The keys that hold what the user chose. They are apart from the file's own, which some layers keep.
namespace chosen_rope {
inline constexpr std::string_view scaling = "rope.chosen.scaling";
inline constexpr std::string_view factor = "rope.chosen.factor";
inline constexpr std::string_view base = "rope.chosen.freq_base";
inline constexpr std::string_view original_context = "rope.chosen.original_context_length";
}  // namespace chosen_rope

/// How positions turn queries and keys. An architecture may change any field before using it.
struct RopeStyle {
  enum class Scaling { None, Linear, Yarn, LongRope };

  RopeLayout layout;
  int rotated;  // How many values of a head turn.
  float base;
  Scaling scaling;
  float factor;
  int original_context;
  float gain;             // On cosine and sine, besides YaRN's own 1 + 0.1 ln(factor).
  plan::Floats divisors;  // Empty, or one for each pair's angle.
  float yarn_fast_beta = 32;
  float yarn_slow_beta = 1;
  bool yarn_rounds_ramp = true;  // Its ends, outwards to whole pairs.

  /// What LongRoPE changes in a sequence that is longer than the original context.
  struct Long {
    int original_context;
    plan::Floats divisors;
    float gain;
  };
  std::optional<Long> when_long = {};

  // As in plan::Rope.
  std::vector<int> axes = {};
  int delay = 0;

  /// With a factor of 1. `gain` stays.
  RopeStyle unscaled() const;

  plan::Rotation rotation() const;

  Value operator()(Value x, int head_size, int first = 0) const;
};

/// Reads the "rope." keys. It binds no tensor.
RopeStyle rope_style(Builder b, RopeLayout layout);

/// The same, for architectures that have their own rule for YaRN's gain.
RopeStyle rope_style_before_yarn_gain(Builder b, RopeLayout layout);

/// YaRN's gain on cosine and sine: 1 + 0.1 weight ln(factor).
float usual_yarn_gain(float factor, float weight = 1);

/// With the ends of YaRN's ramp that the file states, which llama.cpp reads for only some architectures.
RopeStyle with_stated_yarn_betas(Builder b, RopeStyle style);

/// Mistral's, in which "rope.scaling.yarn_log_multiplier" is the weight of a gain that divides YaRN's.
RopeStyle mistral_rope(Builder b);

/// How M-RoPE shares out the pairs among the axes of "rope.dimension_sections".
enum class RopeAxes { InRuns, Interleaved };

/// For the architectures in which M-RoPE is optional.
bool has_rope_axes(Builder b);

/// M-RoPE. Text has the same position on every axis, so without a tower it is plain RoPE.
RopeStyle multimodal_rope(Builder b, RopeAxes axes);

/// For the architectures in which the last of every four layers is not rotated, unless the file lists them.
bool is_rotated(Builder layer);

/// The style of the layers that have a window, which may rotate another number of values.
RopeStyle local_rope(Builder b, RopeStyle global);

/// "rope.freq_base", whatever the user chose.
float trained_rope_base(Builder b);

/// The context before any scaling, whatever the user chose.
int trained_original_context(Builder b);

/// As above, for architectures that give those layers a base of their own: "rope.freq_base_swa". As in
/// llama.cpp, the user's choice of a base or a factor does not reach them.
RopeStyle local_rope(Builder b, RopeStyle global, float usual_base);

/// "rope_freqs", or nothing when it is absent.
plan::Floats rope_freqs(Builder b, const RopeStyle& style);

/// With LongRoPE's short and long divisors, if the file has them.
RopeStyle with_long_rope(Builder b, RopeStyle style);

/// With whichever of those two the scaling type calls for.
RopeStyle with_divisors(Builder b, RopeStyle style);

}  // namespace norma::blocks

#include "blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "base/error.h"
#include "base/rounded.h"
#include "blocks/attention.h"

namespace norma::blocks {
namespace {

RopeStyle::Scaling rope_scaling_named(std::string_view name) {
  if (name == "none") return RopeStyle::Scaling::None;
  if (name == "linear") return RopeStyle::Scaling::Linear;
  if (name == "yarn") return RopeStyle::Scaling::Yarn;
  if (name == "longrope") return RopeStyle::Scaling::LongRope;
  fail("unknown RoPE scaling '{}'", name);
}

RopeStyle::Scaling trained_scaling(Builder b) {
  return rope_scaling_named(b.get<std::string_view>("rope.scaling.type", "linear"));
}

float trained_factor(Builder b) {
  const float factor = b.get("rope.scaling.factor", b.get("rope.scale_linear", 0.0f));
  if (factor < 0) fail("the model's RoPE scaling factor is {}, but must be positive", factor);
  return factor == 0 ? 1 : factor;
}

int rotated_values(Builder b, std::string_view key, int fallback) {
  const int count = b.size(key, fallback);
  if (count % 2 != 0) fail("RoPE turns pairs, but the model rotates {} values", count);
  return count;
}

/// The share of a pair's angle that YaRN divides: 0 for fast pairs, 1 for slow ones.
double yarn_ramp(const RopeStyle& style, int pair) {
  const auto pair_that_turns = [&](double times) {
    return style.rotated * std::log(style.original_context / (times * 2 * std::numbers::pi)) /
           (2 * rounded::log(style.base));
  };
  const double first = pair_that_turns(style.yarn_fast_beta);
  const double last = pair_that_turns(style.yarn_slow_beta);
  const double low = std::max(0.0, style.yarn_rounds_ramp ? std::floor(first) : first);
  const double high = std::min(style.rotated - 1.0, style.yarn_rounds_ramp ? std::ceil(last) : last);
  return std::clamp((pair - low) / std::max(0.001, high - low), 0.0, 1.0);
}

/// What the file asks for on top of YaRN's usual gain. Converters have stored two things under each key: the
/// whole gain (transformers' "attention_factor") and a multiplier of the usual one (vLLM's "attn_factor").
float extra_yarn_gain(Builder b) {
  const float usual = usual_yarn_gain(trained_factor(b));
  const auto whole_or_multiplier = b.find<float>("rope.scaling.yarn_attn_factor");
  if (const auto multiplier = b.find<float>("rope.scaling.attn_factor"))
    return std::abs(*multiplier - usual) < 1e-5f ? 1 : *multiplier;
  if (whole_or_multiplier == 1.0f) {
    fail(
        "key '{}' is 1, which stands for either YaRN's usual gain or none; say which with --override-kv "
        "{}=float:X, where X is 1 or {:.7}",
        b.full_key("rope.scaling.yarn_attn_factor"), b.full_key("rope.scaling.attn_factor"), 1 / usual);
  }
  const float stated = whole_or_multiplier.value_or(1);
  return stated > 1 ? stated / usual : stated;
}

/// Time, height or width. Time takes the pairs that the other two leave.
int axis_of(int64_t pair, const std::vector<int>& shares, RopeAxes axes) {
  if (axes == RopeAxes::Interleaved) return pair / 3 < shares[pair % 3] ? static_cast<int>(pair % 3) : 0;
  pair -= shares[0];
  return pair < 0 ? 0 : pair < shares[1] ? 1 : pair - shares[1] < shares[2] ? 2 : 0;
}

}  // namespace

float usual_yarn_gain(float factor, float weight) { return 1 + 0.1f * weight * rounded::log(factor); }

Value RopeStyle::operator()(Value x, int head_size, int first) const {
  plan::Rope op{layout, rotation(), head_size, first};
  op.axes = axes;
  op.delay = delay;
  if (when_long) {
    RopeStyle stretched = *this;
    stretched.divisors = when_long->divisors;
    stretched.gain = when_long->gain;
    op.when_long = plan::LongRotation{when_long->original_context, stretched.rotation()};
    if (op.when_long->rotation == op.rotation) op.when_long.reset();
  }
  return rope(std::move(op), x);
}

plan::Rotation RopeStyle::rotation() const {
  if (!divisors.empty() && std::ssize(divisors) < rotated / 2) {
    fail("the model has {} RoPE factors for {} pairs", divisors.size(), rotated / 2);
  }
  plan::Rotation result{.gain = gain};
  for (int pair = 0; pair < rotated / 2; ++pair) {
    const double plain =
        std::pow(double{base}, -2.0 * pair / rotated) / (divisors.empty() ? 1 : divisors[pair]);
    const double divided_share = scaling == Scaling::None   ? 0
                                 : scaling == Scaling::Yarn ? yarn_ramp(*this, pair)
                                                            : 1;
    result.frequencies.push_back(std::lerp(plain, plain / factor, divided_share));
  }
  if (scaling == Scaling::Yarn && factor > 1) result.gain *= usual_yarn_gain(factor);
  return result;
}

float trained_rope_base(Builder b) { return b.get("rope.freq_base", 10000.0f); }

int trained_original_context(Builder b) {
  const int stated = b.count("rope.scaling.original_context_length");
  return stated > 0 ? stated : b.size("context_length");
}

RopeStyle rope_style_before_yarn_gain(Builder b, RopeLayout layout) {
  const auto scaling = b.find<std::string_view>(chosen_rope::scaling);
  RopeStyle style{.layout = layout,
                  .rotated = rotated_values(b, "rope.dimension_count", key_size_of(b)),
                  .base = b.get(chosen_rope::base, trained_rope_base(b)),
                  .scaling = scaling ? rope_scaling_named(*scaling) : trained_scaling(b),
                  .factor = b.get(chosen_rope::factor, trained_factor(b)),
                  .original_context = b.size(chosen_rope::original_context, trained_original_context(b)),
                  .gain = b.get("rope.scaling.attn_factor", 1.0f)};
  if (!b.follows_llama_cpp()) {
    style = with_stated_yarn_betas(b, std::move(style));
    style.yarn_rounds_ramp = b.get("rope.scaling.yarn_truncate", true);
  }
  if (style.scaling == RopeStyle::Scaling::Yarn && style.factor < 1 && style.factor != trained_factor(b))
    fail("the RoPE scale (--rope-scale, --rope-freq-scale) is {}, but YaRN needs 1 or more", style.factor);
  return style;
}

RopeStyle rope_style(Builder b, RopeLayout layout) {
  RopeStyle style = rope_style_before_yarn_gain(b, layout);
  const bool trained_with_yarn = trained_scaling(b) == RopeStyle::Scaling::Yarn && trained_factor(b) > 1;
  if (trained_with_yarn && !b.follows_llama_cpp()) style.gain = extra_yarn_gain(b);
  return style;
}

RopeStyle with_stated_yarn_betas(Builder b, RopeStyle style) {
  style.yarn_fast_beta = b.get("rope.scaling.yarn_beta_fast", style.yarn_fast_beta);
  style.yarn_slow_beta = b.get("rope.scaling.yarn_beta_slow", style.yarn_slow_beta);
  return style;
}

RopeStyle mistral_rope(Builder b) {
  RopeStyle style = rope_style(b, RopeLayout::Adjacent);
  const float weight = b.get("rope.scaling.yarn_log_multiplier", 0.0f);
  if (style.scaling == RopeStyle::Scaling::Yarn && style.factor > 1)
    style.gain /= usual_yarn_gain(style.factor, weight);
  return style;
}

bool has_rope_axes(Builder b) {
  const auto shares = b.get<std::vector<int>>("rope.dimension_sections", {});
  return shares.size() >= 2 && shares[0] > 0 && shares[1] > 0;
}

RopeStyle multimodal_rope(Builder b, RopeAxes axes) {
  const auto shares = b.get<std::vector<int>>("rope.dimension_sections");
  const int64_t period = std::reduce(shares.begin(), shares.end(), int64_t{0});
  if (shares.size() != 4 || period <= 0) {
    fail("key '{}' must hold 4 sizes, not all 0", b.full_key("rope.dimension_sections"));
  }
  RopeStyle style = rope_style(b, RopeLayout::Halves);
  for (int pair = 0; b.image_width() > 0 && pair < style.rotated / 2; ++pair)
    style.axes.push_back(axis_of(pair % period, shares, axes));
  if (!b.follows_llama_cpp()) return style;

  // There text is at 0 on the fourth axis, which gets the pairs that the others leave.
  for (int pair = 0; pair < style.rotated / 2; ++pair) {
    const int64_t turn = pair % period;
    const bool is_left = axes == RopeAxes::InRuns ? turn >= period - shares[3] : turn / 3 >= shares[turn % 3];
    style.divisors.push_back(is_left ? std::numeric_limits<float>::infinity() : 1);
  }
  return style;
}

bool is_rotated(Builder layer) {
  const bool usually = layer.index() % 4 != 3;
  return layer.follows_llama_cpp() ? usually : layer.flag("attention.rope_pattern").value_or(usually);
}

RopeStyle RopeStyle::unscaled() const {
  RopeStyle style = *this;
  style.factor = 1;
  return style;
}

RopeStyle local_rope(Builder b, RopeStyle global) {
  global.rotated = rotated_values(b, "rope.dimension_count_swa", global.rotated);
  return global;
}

RopeStyle local_rope(Builder b, RopeStyle global, float usual_base) {
  global.base = b.get("rope.freq_base_swa", usual_base);
  global.factor = trained_factor(b);
  // In llama.cpp, the scaling type "none" reaches only the layers that use the main base.
  if (global.scaling == RopeStyle::Scaling::None) global.scaling = RopeStyle::Scaling::Linear;
  return local_rope(b, std::move(global));
}

plan::Floats rope_freqs(Builder b, const RopeStyle& style) {
  return b.root().floats_if_present("rope_freqs.weight", {style.rotated / 2});
}

RopeStyle with_long_rope(Builder b, RopeStyle style) {
  style.divisors = b.root().floats_if_present("rope_factors_short.weight", {style.rotated / 2});
  plan::Floats long_factors = b.root().floats_if_present("rope_factors_long.weight", {style.rotated / 2});
  const int original_context = trained_original_context(b);
  if (b.follows_llama_cpp()) {  // There the context, rounded up, chooses for every sequence.
    if ((b.context() + 255) / 256 * 256 > original_context) style.divisors = std::move(long_factors);
  } else {
    style.when_long = RopeStyle::Long{original_context, std::move(long_factors), style.gain};
  }
  return style;
}

RopeStyle with_divisors(Builder b, RopeStyle style) {
  if (trained_scaling(b) == RopeStyle::Scaling::LongRope) return with_long_rope(b, std::move(style));
  style.divisors = rope_freqs(b, style);
  return style;
}

}  // namespace norma::blocks

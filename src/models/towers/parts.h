#pragma once

// What towers are built from.

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "models/towers/kind.h"

namespace norma::models {

using blocks::Builder;
using blocks::Value;

/// A tower's ports.
class Patches {
 public:
  Patches(Builder b, const Processor& processor, std::optional<LearnedPositions>& positions)
      : root(b),
        v(b.part("v.")),
        width(b.size("embedding_length")),
        processor_(processor),
        positions_(positions) {}

  Builder root;
  Builder v;  // For the encoder's tensors.
  int width;

  Value pixels() const;

  /// Through "patch_embd". A kernel for a second frame sees the same pixels.
  Value embedded(Value pixels) const;

  /// "position_embd" as a square of positions. How many are on a side.
  int side_of_positions() const;

  /// The weighted rows of that tensor, which is a stack of `tables`.
  Value positions(decltype(LearnedPositions::taps) taps, int tables = 1) const;

  /// Each group's rows end to end. What is computed from here on is the projector.
  Value joined(Value x, std::string_view name = "features") const;

  /// The same, ordered by channel and then by patch.
  Value joined_by_channel(Value x) const;

  /// The mean of each group's rows.
  Value pooled(Value x) const;

 private:
  int group() const { return processor_.merge * processor_.merge; }

  const Processor& processor_;
  std::optional<LearnedPositions>& positions_;
};

/// The axes of a patch's Coordinates.
inline constexpr int patch_y = 0;
inline constexpr int patch_x = 1;

/// 2-D RoPE over a whole head. Half of its pairs turn with `first_axis`, and the others as fast with the
/// other.
plan::Rope axial_rope(Builder b, blocks::RopeLayout layout, float base, int first_axis);

/// A vision transformer's layer, with a norm before each branch. The file says whether its FFN has a gate.
struct VitLayer {
  blocks::NormStyle norm;
  blocks::Activation activation;
  std::optional<plan::Rope> rope = {};

  Value operator()(Builder layer, Value x, bool is_in_windows = false) const;
};

/// With a weight, and the one epsilon that a tower's file has.
blocks::NormStyle tower_rms_norm(Builder b);

/// Two matrices with the exact GELU between them.
Value gelu_projector(Builder b, std::string_view first, std::string_view second, Value x, int inner);

/// The matrix `name`, whose outputs are as many as the file has.
Value projection(Builder b, std::string_view name, Value x);

/// Where a square table of `side` positions is read at a fractional place. It is 0 outside.
LearnedPositions::Taps bilinear_taps(int side, double x, double y);

/// One run of rows, from an image of `grid` units that is cut to `most` by its longer side if need be.
Layout single_view(Size grid, int unit, int most, std::string opening, std::string closing);

/// The sizes that every tower's file states.
void map_tower_sizes(Mapping& m, int image_size, int outputs, double epsilon);

/// Rules for a layer's tensors: the two norms, the FFN's two matrices, and attention's output.
void map_vit_layer(Mapping& m, std::string_view list, const std::array<std::string_view, 5>& names);

/// Reorders the rows of the queries and keys in `module`, as Mapping::pair_adjacent() does.
void map_adjacent_pairs(Mapping& m, std::string_view module);

/// A setting of the language model.
inline Field text_setting(const TowerSources& sources, std::string_view name) {
  return sources.config["text_config"].otherwise(sources.config)[name];
}

}  // namespace norma::models

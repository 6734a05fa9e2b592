#pragma once

// An image tower turns a picture into rows, which a decoder reads in place of tokens' embeddings.
//
//   pixels -> views -> patches -> encoder -> groups of patches, joined -> projector -> rows

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "image/resize.h"
#include "plan/plan.h"

namespace norma::models {

using image::Size;

/// How one image is shown to a model.
struct Layout {
  /// Rows of the tower that follow one another in the prompt.
  struct Run {
    std::string markup;  // Before it.
    Size grid;
  };

  std::vector<Size> sizes;  // It is resized to each in turn.
  std::vector<Run> runs;
  std::string closing;

  /// If not 0, the views are squares of this side: each tile, and then the whole. Otherwise there is one
  /// view.
  int tile = 0;
};

/// The user's bounds on an image's tokens, of which 0 leaves the tower's own.
struct TokenLimits {
  int least = 0;
  int most = 0;
};

/// What a publisher's processor does with an image, and writes for it in a prompt.
struct Processor {
  std::string_view mark;         // What its chat template writes for an image.
  std::string_view placeholder;  // The token that stands where a row does.
  image::Filter filter;
  int patch;        // The side of one, in pixels.
  int merge;        // The side of a group of patches that makes one row.
  int most_tokens;  // In a view.
  std::function<Layout(Size)> layout;
  int window = 0;  // If not 0, the side in groups of the squares that some layers attend within.
  int origin = 0;  // The coordinate of the first row and column of patches.

  /// Of each colour, from 0 to 1.
  std::array<float, 3> mean = {};
  std::array<float, 3> deviation = {};
};

/// A patch's learned position is a weighted sum of the rows of a table or two.
struct LearnedPositions {
  struct Tap {
    int row;
    float weight = 1;
    int table = 0;
  };
  using Taps = std::vector<Tap>;

  plan::Matrix tables;
  std::function<Taps(Size grid, int x, int y)> taps;
};

/// The inputs of a tower's encoder.
namespace tower_port {
inline constexpr std::string_view pixels = "pixels";  // A patch's reds, greens and blues, each row after row.
inline constexpr std::string_view positions = "positions";
}  // namespace tower_port

struct TowerPlans {
  /// It has a row for each patch. Their Coordinates are y and x, and those of a group follow one another.
  plan::Plan encoder;

  /// It has a row for each group. An input is the encoder's output of the same name, with a group's rows end
  /// to end.
  plan::Plan projector;

  std::optional<LearnedPositions> positions;
};

struct TowerKind;

/// A tower's file, which llama.cpp calls an mmproj. It has been checked, but none of its weights are held.
class Tower {
 public:
  /// It may be sound, but norma does not run it.
  struct Unsupported : Error {
    using Error::Error;
  };

  Tower(const gguf::File& stored, TokenLimits limits);

  std::string_view type() const;
  const gguf::File& file() const { return *file_; }
  const Processor& processor() const { return processor_; }

  /// Of a row.
  int width() const { return width_; }

  TowerPlans plans() const;

 private:
  const TowerKind& kind_;
  std::shared_ptr<const gguf::File> file_;
  Processor processor_;
  int width_;
};

}  // namespace norma::models

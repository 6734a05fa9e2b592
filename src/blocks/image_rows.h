#pragma once

#include <optional>

#include "blocks/linear.h"

namespace norma::blocks {

/// How a tower's rows enter a decoder. In a model that is loaded with no tower, it changes nothing.
class ImageRows {
 public:
  /// With `has_deepstack`, a row may go on with what the first layers each add to their result.
  explicit ImageRows(Builder b, bool has_deepstack = false);

  /// The embeddings, with the images' rows in place of their placeholders'.
  Value among(Value embeddings) const;

  /// A layer's result, with what it adds.
  Value after(Builder layer, Value x) const;

 private:
  struct Ports {
    Value rows;
    Value is_text;
  };

  std::optional<Ports> ports_;
};

}  // namespace norma::blocks

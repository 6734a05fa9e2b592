#pragma once

#include <string_view>

#include "image/pixels.h"

namespace norma::image {

/// How stored pixels are turned to be seen, as a camera notes it in a file's EXIF data.
class Orientation {
 public:
  Orientation() = default;

  /// Data that says nothing of it, or is damaged, leaves the pixels as they are.
  explicit Orientation(std::string_view exif);

  Size upright(Size stored) const { return swaps_axes() ? Size{stored.height, stored.width} : stored; }
  Pixels upright(Pixels stored) const;

 private:
  bool swaps_axes() const { return code_ >= 5; }

  unsigned code_ = 1;  // EXIF's, from 1 to 8.
};

/// What EXIF data starts with in a JPEG file, and sometimes in others.
inline constexpr std::string_view exif_signature{"Exif\0\0", 6};

}  // namespace norma::image

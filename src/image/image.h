#pragma once

// What stands behind an Image.

#include "base/digest.h"
#include "image/orientation.h"
#include "norma/image.h"

namespace norma {
namespace image {

struct Format;

}  // namespace image

struct [[gnu::visibility("hidden")]] Image::Parts {
  std::string name;
  const image::Format* format;  // Null if the bytes are Pixels.
  std::string bytes;
  image::Size size;  // As it is seen.
  image::Orientation orientation = {};
  Digest digest = digest_of(bytes);

  /// As it is seen. An Error names the image.
  image::Pixels decode() const;
};

}  // namespace norma

#include "image/pixels.h"

#include <algorithm>

namespace norma::image {

Pixels over_white(Size size, std::vector<uint8_t> rgba) {
  uint8_t* out = rgba.data();
  for (size_t at = 0; at < rgba.size(); at += 4) {
    const int alpha = rgba[at + 3];
    for (size_t i = at; i < at + 3; ++i) *out++ = (rgba[i] * alpha + 255 * (255 - alpha) + 127) / 255;
  }
  rgba.resize(size.area() * Pixels::channels);
  return {size, std::move(rgba)};
}

Pixels cropped(const Pixels& pixels, int left, int top, Size size) {
  Pixels part{size};
  for (int y = 0; y < size.height; ++y)
    std::copy_n(pixels.at(left, top + y), size.width * Pixels::channels, part.at(0, y));
  return part;
}

}  // namespace norma::image

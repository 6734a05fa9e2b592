#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace norma::image {

struct Size {
  int width;
  int height;

  int64_t area() const { return int64_t{width} * height; }
  Size operator*(int factor) const { return {width * factor, height * factor}; }
  Size operator/(int divisor) const { return {width / divisor, height / divisor}; }
  bool operator==(const Size&) const = default;
};

/// Red, green and blue for each pixel, row after row from the top.
struct Pixels {
  static constexpr ptrdiff_t channels = 3;

  Size size;
  std::vector<uint8_t> values = std::vector<uint8_t>(size.area() * channels);

  uint8_t* at(int x, int y) { return &values[(ptrdiff_t{y} * size.width + x) * channels]; }
  const uint8_t* at(int x, int y) const { return &values[(ptrdiff_t{y} * size.width + x) * channels]; }
};

/// RGBA as it looks on a white page.
Pixels over_white(Size size, std::vector<uint8_t> rgba);

Pixels cropped(const Pixels& pixels, int left, int top, Size size);

}  // namespace norma::image

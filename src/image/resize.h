#pragma once

#include "image/pixels.h"

namespace norma::image {

enum class Filter { Bilinear, Bicubic, Lanczos };

/// The same bytes as Pillow 13's resize() gives, with which publishers prepare their models' images.
Pixels resized(Pixels pixels, Size size, Filter filter);

}  // namespace norma::image

// Along one axis and then the other, each time in fixed point and rounded to bytes. A filter widens as an
// image shrinks.

#include "image/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace norma::image {
namespace {

constexpr int fraction_bits = 22;
constexpr int32_t one_half = 1 << (fraction_bits - 1);

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

int radius_of(Filter filter) { return filter == Filter::Bilinear ? 1 : filter == Filter::Bicubic ? 2 : 3; }

double weight_at(Filter filter, double x) {
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::Bilinear) return 1 - x;
  if (filter == Filter::Lanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4);
}

/// The pixels of a line that make one of the resized line.
struct Taps {
  int first;
  std::vector<int32_t> weights = {};
};

std::vector<Taps> taps_for(int from, int to, Filter filter) {
  const double scale = static_cast<double>(from) / to;
  const double stretch = std::max(scale, 1.0);
  const double reach = radius_of(filter) * stretch;
  std::vector<Taps> all;
  for (int i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * scale;
    Taps& taps = all.emplace_back(Taps{std::max(0, static_cast<int>(std::floor(centre - reach + 0.5)))});
    const int end = std::min(from, static_cast<int>(std::floor(centre + reach + 0.5)));
    std::vector<double> exact;
    for (int at = taps.first; at < end; ++at)
      exact.push_back(weight_at(filter, std::abs(at - centre + 0.5) * (1 / stretch)));
    const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
    for (const double weight : exact)
      taps.weights.push_back(static_cast<int32_t>(std::lround(weight / total * (1 << fraction_bits))));
  }
  return all;
}

uint8_t to_byte(int32_t sum) { return std::clamp(sum >> fraction_bits, 0, 255); }

Pixels with_width(const Pixels& pixels, int width, Filter filter) {
  const std::vector<Taps> columns = taps_for(pixels.size.width, width, filter);
  Pixels result{{width, pixels.size.height}};
  uint8_t* out = result.values.data();
  for (int y = 0; y < pixels.size.height; ++y) {
    for (const Taps& taps : columns) {
      int32_t sums[Pixels::channels] = {one_half, one_half, one_half};
      const uint8_t* in = pixels.at(taps.first, y);
      for (const int32_t weight : taps.weights) {
        for (int32_t& sum : sums) sum += weight * *in++;
      }
      out = std::ranges::transform(sums, out, to_byte).out;
    }
  }
  return result;
}

Pixels with_height(const Pixels& pixels, int height, Filter filter) {
  Pixels result{{pixels.size.width, height}};
  uint8_t* out = result.values.data();
  std::vector<int32_t> sums(pixels.size.width * Pixels::channels);
  for (const Taps& taps : taps_for(pixels.size.height, height, filter)) {
    std::ranges::fill(sums, one_half);
    const uint8_t* in = pixels.at(0, taps.first);
    for (const int32_t weight : taps.weights) {
      for (int32_t& sum : sums) sum += weight * *in++;
    }
    out = std::ranges::transform(sums, out, to_byte).out;
  }
  return result;
}

}  // namespace

Pixels resized(Pixels pixels, Size size, Filter filter) {
  // The order shows in the bytes. Pillow starts with the height if that loses far more than the width.
  const int lines_lost = pixels.size.height - size.height;
  if (lines_lost > std::max(0, 2 * (pixels.size.width - size.width)))
    pixels = with_height(pixels, size.height, filter);
  if (size.width != pixels.size.width) pixels = with_width(pixels, size.width, filter);
  if (size.height != pixels.size.height) pixels = with_height(pixels, size.height, filter);
  return pixels;
}

}  // namespace norma::image

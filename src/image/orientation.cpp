#include "image/orientation.h"

#include <algorithm>

namespace norma::image {

Orientation::Orientation(std::string_view exif) {
  if (exif.starts_with(exif_signature)) exif.remove_prefix(exif_signature.size());
  const auto number = [exif, is_big_endian = exif.starts_with("MM")](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= exif.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(exif[at + (is_big_endian ? i : bytes - 1 - i)]);
    return value;
  };

  // TIFF's header points to a count of entries, each of a tag, a type, a count and a value.
  constexpr size_t orientation_tag = 0x0112;
  constexpr size_t entry_bytes = 12;
  const size_t directory = number(4, 4);
  for (size_t left = number(directory, 2), entry = directory + 2; left > 0; --left, entry += entry_bytes) {
    const size_t value = number(entry + 8, 2);
    if (number(entry, 2) == orientation_tag && value >= 1 && value <= 8) code_ = value;
  }
}

Pixels Orientation::upright(Pixels stored) const {
  if (code_ == 1) return stored;
  const bool reads_from_right = code_ == 2 || code_ == 3 || code_ == 7 || code_ == 8;
  const bool reads_from_bottom = code_ == 3 || code_ == 4 || code_ == 6 || code_ == 7;
  Pixels seen{upright(stored.size)};
  for (int y = 0; y < stored.size.height; ++y) {
    const int down = reads_from_bottom ? stored.size.height - 1 - y : y;
    for (int x = 0; x < stored.size.width; ++x) {
      const int across = reads_from_right ? stored.size.width - 1 - x : x;
      std::copy_n(stored.at(x, y), Pixels::channels,
                  swaps_axes() ? seen.at(down, across) : seen.at(across, down));
    }
  }
  return seen;
}

}  // namespace norma::image

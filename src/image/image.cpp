#include "image/image.h"

#include <algorithm>

#include "base/mapped_file.h"
#include "base/number.h"
#include "base/os/machine.h"
#include "base/printable.h"
#include "image/formats/codec.h"

namespace norma {
namespace image {

struct Format {
  std::string_view name;
  std::string_view signature;
  size_t signature_at;
  const Codec* codec = nullptr;  // Null if this build lacks it.
};

namespace {

constexpr Format formats[] = {
#ifdef NORMA_READS_JPEG
    {"JPEG", "\xFF\xD8\xFF", 0, &jpeg_codec},
#endif
#ifdef NORMA_READS_PNG
    {"PNG", "\x89PNG", 0, &png_codec},
#endif
#ifdef NORMA_READS_WEBP
    {"WebP", "WEBP", 8, &webp_codec},
#endif
#ifdef NORMA_READS_GIF
    {"GIF", "GIF8", 0, &gif_codec},
#endif
    {"JPEG", "\xFF\xD8\xFF", 0},
    {"PNG", "\x89PNG", 0},
    {"WebP", "WEBP", 8},
    {"GIF", "GIF8", 0},
};

const Format& format_of(std::string_view file, std::string_view name) {
  for (const Format& format : formats) {
    if (!file.substr(std::min(file.size(), format.signature_at)).starts_with(format.signature)) continue;
    if (format.codec == nullptr)
      fail("{} is a {} file, but norma was built without the library for those", name, format.name);
    return format;
  }
  fail("{} is not a JPEG, PNG, WebP or GIF file", name);
}

auto naming_damage(std::string_view name, const Format& format, auto read) {
  try {
    return read();
  } catch (const Error& error) {
    fail("{} is a damaged {} file: {}", name, format.name, printable(error.what(), 200));
  }
}

void check_size(Size size, std::string_view name) {
  if (size.width < 1 || size.height < 1) fail("{} has no pixels", name);
  if (size.area() > Image::max_pixels || std::max(size.width, size.height) > Image::max_side) {
    fail("{} has {} by {} pixels; the limit is {} in all and {} on a side", name, size.width, size.height,
         Image::max_pixels, Image::max_side);
  }
}

void check_file_size(size_t bytes, std::string_view name) {
  if (bytes > Image::max_file_bytes)
    fail("{} has {} MiB; the limit is {}", name, mebibytes(bytes), mebibytes(Image::max_file_bytes));
}

}  // namespace
}  // namespace image

image::Pixels Image::Parts::decode() const {
  if (format == nullptr) return {size, {bytes.begin(), bytes.end()}};
  constexpr int most_bytes_for_pixel = 12;  // With a decoder's own copies.
  if (const uint64_t needed = most_bytes_for_pixel * size.area(); needed > os::usable_memory())
    fail("{} needs {} MiB to be decoded, which is more than is free", name, mebibytes(needed));
  return orientation.upright(
      image::naming_damage(name, *format, [&] { return format->codec->decode(bytes); }));
}

Image Image::from_file(const std::string& path) {
  const std::string name = fmt::format("'{}'", printable(path, 1000));
  const MappedFile file(path);
  image::check_file_size(file.text().size(), name);
  return from_bytes(while_unchanged(file, [&] { return std::string(file.text()); }), name);
}

Image Image::from_bytes(std::string bytes, std::string name) {
  image::check_file_size(bytes.size(), name);
  const image::Format& format = image::format_of(bytes, name);
  const auto [size, orientation] =
      image::naming_damage(name, format, [&] { return format.codec->read_header(bytes); });
  image::check_size(size, name);
  return Image(std::make_shared<Parts>(
      Parts{std::move(name), &format, std::move(bytes), orientation.upright(size), orientation}));
}

Image Image::from_pixels(std::span<const uint8_t> pixels, int width, int height, int channels) {
  const image::Size size{width, height};
  const std::string name = "the image";
  image::check_size(size, name);
  if (channels != 1 && channels != 3 && channels != 4)
    fail("{} has {} channels, but must have 1, 3 or 4", name, channels);
  if (std::ssize(pixels) != size.area() * channels)
    fail("{} has {} values, but {} by {} pixels of {} need {}", name, pixels.size(), width, height, channels,
         size.area() * channels);

  std::string rgb;
  if (channels == 1) {
    for (const uint8_t grey : pixels) rgb.append(image::Pixels::channels, static_cast<char>(grey));
  } else if (channels == 3) {
    rgb.assign(pixels.begin(), pixels.end());
  } else {
    const image::Pixels opaque = image::over_white(size, {pixels.begin(), pixels.end()});
    rgb.assign(opaque.values.begin(), opaque.values.end());
  }
  return Image(std::make_shared<Parts>(Parts{name, nullptr, std::move(rgb), size}));
}

int Image::width() const { return parts_->size.width; }
int Image::height() const { return parts_->size.height; }

bool Image::operator==(const Image& other) const {
  return parts_->digest == other.parts_->digest && parts_->size == other.parts_->size;
}

}  // namespace norma

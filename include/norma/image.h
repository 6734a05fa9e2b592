#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "norma/basics.h"

namespace norma {

/// A picture for a model to look at: a JPEG, PNG, WebP or GIF file, or pixels. It is cheap to copy.
///
/// Only a file's header is read at once. Damage further on is an Error of the request that shows it.
class NORMA_EXPORT Image {
 public:
  static constexpr int64_t max_pixels = 1 << 28;
  static constexpr int max_side = 65535;
  static constexpr size_t max_file_bytes = 1 << 28;

  static Image from_file(const std::string& path);

  /// The contents of a file. Errors call it `name`.
  static Image from_bytes(std::string bytes, std::string name = "the image");

  /// Row after row from the top. A pixel's `channels` are grey (1), RGB (3) or RGBA (4).
  static Image from_pixels(std::span<const uint8_t> pixels, int width, int height, int channels = 3);

  // With no moves, so that no Image is ever empty.
  Image(const Image&) = default;
  Image& operator=(const Image&) = default;

  // As it is seen, once it has been turned as its EXIF data says.
  int width() const;
  int height() const;

  /// Whether both were made from the same bytes.
  bool operator==(const Image& other) const;

  /// For the library's own layers.
  struct Parts;
  const Parts& parts() const { return *parts_; }

 private:
  explicit Image(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

}  // namespace norma

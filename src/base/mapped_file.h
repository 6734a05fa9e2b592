#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

#include "base/descriptor.h"

namespace norma {

/// A regular file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }

  /// Drops the pages that lie within both `part` and this file from resident memory. They can still be read.
  void release(std::span<const std::byte> part) const;

  /// Copies `part` without making its pages resident. False if it is not within this file, or cannot be read.
  bool read(std::span<const std::byte> part, std::byte* to) const;

 private:
  Descriptor file_;
  std::span<const std::byte> bytes_;
};

}  // namespace norma

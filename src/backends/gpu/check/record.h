#pragma once

#include <filesystem>

#include "backends/gpu/check/verdict.h"

namespace norma::gpu {

/// The file in norma's cache that keeps the verdict on one GPU, driver and build. It only saves time, so
/// nothing about it is an error.
class Record {
 public:
  /// `program` is any bytes that differ between builds.
  Record(const Identity& gpu, std::string_view program);

  /// Empty if there is no folder for the cache.
  const std::filesystem::path& path() const { return path_; }

  /// All that the verdict depends on, as the file starts with it.
  const std::string& key() const { return key_; }

  /// Nothing if the file is missing or damaged.
  std::optional<Verdict> read() const;

  void write(const Verdict& verdict) const;

 private:
  std::string key_;
  std::filesystem::path path_;
};

}  // namespace norma::gpu

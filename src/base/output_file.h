#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

#include "base/descriptor.h"

namespace norma {

/// A file that takes its name only when it is complete. Without a commit, nothing is left behind and an
/// earlier file of that name is untouched. Writes are not buffered.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  ~OutputFile();

  void write(std::span<const std::byte> bytes) { file_.write(bytes); }
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

  /// Where the file is until it is committed.
  const std::filesystem::path& temporary_path() const { return temporary_; }

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Descriptor file_;
};

}  // namespace norma

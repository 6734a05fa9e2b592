#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/mapped_file.h"

namespace norma::testing {

/// A new, empty folder that is deleted with all in it.
class Scratch {
 public:
  Scratch() {
    std::string name = ::testing::TempDir() + "norma-XXXXXX";
    if (!::mkdtemp(name.data())) fail("cannot make '{}'", name);
    folder_ = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder_); }

  std::filesystem::path operator/(std::string_view name) const { return folder_ / name; }

  std::filesystem::path write(std::string_view name, std::string_view bytes) const {
    const Descriptor file(folder_ / name, O_WRONLY | O_CREAT | O_TRUNC);
    file.write(std::as_bytes(std::span(bytes)));
    return folder_ / name;
  }

  std::string read(std::string_view name) const { return std::string(MappedFile(folder_ / name).text()); }

  auto file_count() const { return std::distance(std::filesystem::directory_iterator(folder_), {}); }

 private:
  std::filesystem::path folder_;
};

}  // namespace norma::testing

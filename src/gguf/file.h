#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "gguf/metadata.h"
#include "gguf/tensor.h"

namespace norma::gguf {

/// A GGUF file of version 2 or 3, mapped into memory. Opening the first shard of a split file opens all.
class File {
 public:
  explicit File(const std::filesystem::path& path);

  const Metadata& metadata() const;
  std::span<const Tensor> tensors() const;

  /// Null when the file has no such tensor.
  const Tensor* find(std::string_view name) const;

  /// Drops part of a tensor's data from this process's resident memory. It can still be read.
  void release(std::span<const std::byte> data) const;
};

}  // namespace norma::gguf

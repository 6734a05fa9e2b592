#pragma once

// One file on disk: a whole model, or a part of a split one.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "gguf/metadata.h"
#include "gguf/tensor.h"

namespace norma::gguf {

inline constexpr std::string_view magic = "GGUF";

/// What the start of every tensor is a multiple of.
size_t alignment(const Metadata& metadata);

inline size_t padding_after(size_t size, size_t alignment) { return -size & (alignment - 1); }

struct Shard {
  std::shared_ptr<const MappedFile> mapping;
  Metadata metadata;
  std::vector<Tensor> tensors;
};

Shard read_shard(const std::filesystem::path& path);

/// A name such as "model-00002-of-00003.gguf".
struct ShardName {
  std::string stem;
  int number;  // From 1.
  int count;

  static std::optional<ShardName> parse(std::string_view name);

  /// The name of another shard of the same model.
  std::string sibling(int sibling_number) const;
};

/// An Error if `output` is one of these files, or another shard of one.
void check_is_no_input(const std::filesystem::path& output, const std::vector<std::filesystem::path>& inputs);

}  // namespace norma::gguf

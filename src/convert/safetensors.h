#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "gguf/tensor.h"

namespace norma::convert {

struct SourceTensor {
  std::string name;
  std::string dtype;           // Such as "BF16".
  std::vector<int64_t> shape;  // Outermost first.
  std::span<const std::byte> data;
  std::shared_ptr<const MappedFile> file;  // Null for data in memory.

  /// For MXFP4, which is stored as a tensor of codes and one of scales, the second of those. `shape` then
  /// counts values.
  std::shared_ptr<const SourceTensor> exponents = {};

  /// For BitNet's matrices. A packed one has four weights in a byte, and `shape` counts weights.
  struct Ternary {
    bool is_packed;
    float scale;
  };
  std::optional<Ternary> ternary = {};

  /// For a matrix of 8-bit floats: a scale for each block, and a block's size along each axis.
  struct Fp8 {
    std::shared_ptr<const SourceTensor> scales;
    std::vector<int64_t> block;
  };
  std::shared_ptr<const Fp8> fp8 = {};

  bool is_packed_ternary() const { return ternary && ternary->is_packed; }

  /// An Error unless the data is a whole tensor of F32, F16, BF16, FP8 or MXFP4. Packed ternary reads as F32.
  gguf::TensorType checked_type() const;

  /// An Error unless the data is a whole tensor of I32 or I64.
  void check_holds_indices() const;

  /// Drops the data from resident memory. It can still be read.
  void release() const;
};

/// The files that a checkpoint's index names, if it has one.
std::set<std::string> indexed_shards(const std::filesystem::path& folder);

/// The tensors of a checkpoint, whether in one file or in shards.
std::vector<SourceTensor> read_safetensors(const std::filesystem::path& folder);

}  // namespace norma::convert

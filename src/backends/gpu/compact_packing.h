#pragma once

#include <optional>
#include <vector>

#include "backends/gpu/compact_formats.h"
#include "plan/matrix.h"

namespace norma::gpu {

/// The index of a type's CompactFormat, if it has one.
std::optional<int> compact_format_for(gguf::TensorType type);

/// Lays a type out in that format.
class CompactPacker {
 public:
  /// Null for a type that has no such format.
  static const CompactPacker* of(gguf::TensorType type);

  explicit CompactPacker(gguf::TensorType type);

  const CompactFormat& format() const { return format_; }

  /// Empty if its codes are not points.
  const std::vector<uint32_t>& codebook() const { return codebook_; }

  /// With no codebook yet.
  CompactCodes codes() const;

  /// Adds a matrix's row to the chunks of its tile, which start as zeros, as their row `g + 8 * half`.
  /// Returns its unit. Any thread may call it.
  float put_row(const std::byte* row, int inputs, int g, int half, std::byte* chunks) const;

 private:
  struct Record;
  class Row;

  gguf::TensorType type_;
  int index_;
  CompactFormat format_;
  std::vector<int8_t> levels_;
  std::vector<uint8_t> code_of_level_;  // By the level as a byte.
  std::vector<uint32_t> codebook_;
  std::vector<uint16_t> number_of_point_;  // By its key.
};

}  // namespace norma::gpu

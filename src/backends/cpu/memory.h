#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "base/os/memory.h"

namespace norma::cpu {

/// Zeroed memory, aligned to a page, that takes up none until it is touched. Large blocks get huge pages.
class Memory {
 public:
  /// Holes in a huge page do not stay empty. What is soon to be Filled may take up all its memory at once.
  enum class Use { Filled, Dense, WithHoles };

  Memory() = default;
  explicit Memory(size_t bytes, Use use = Use::Dense);

  /// Gives a range back to the system, which leaves its contents unspecified.
  void release(size_t offset, size_t bytes) const;

  std::byte* data() const { return data_; }
  float* floats() const { return reinterpret_cast<float*>(data_); }

 private:
  os::Mapping mapping_;
  std::byte* data_ = nullptr;
};

/// Memory that holds nothing from one run to the next, so that back ends which take turns can share it.
class Buffers {
 public:
  /// One that has not been taken since the last start_again().
  std::byte* take(size_t bytes);
  void start_again();

 private:
  struct OfOneSize {
    std::vector<Memory> all;
    size_t taken = 0;
  };

  std::map<size_t, OfOneSize> by_size_;
};

constexpr size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
constexpr size_t whole_lines(size_t bytes) { return round_up(bytes, 64); }

}  // namespace norma::cpu

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "norma/basics.h"

namespace norma {

/// Where computed prefixes outlive their Model. It is given no token but through chained(). Several threads
/// and models may use it at once, and no member may throw but for want of memory.
class NORMA_EXPORT PrefixStore {
 public:
  /// Only one who knows the model, the scope and all of a prefix can work out its key.
  using Key = std::array<std::byte, 32>;

  virtual ~PrefixStore() = default;

  /// A cryptographic hash of both. It must also differ between builds of norma, whose results may.
  virtual Key chained(const Key& before, std::span<const std::byte> more) const = 0;

  /// About how many bytes it can hold.
  virtual uint64_t capacity() const = 0;

  /// The model waits for this, unlike the next two.
  virtual bool contains(const Key& key) const = 0;

  /// False unless `to` now holds exactly what was kept.
  virtual bool read(const Key& key, std::span<std::byte> to) = 0;

  /// Stores the bytes unless it has them, and counts them as used. It may fail in silence.
  virtual void keep(const Key& key, std::span<const std::byte> bytes) = 0;
};

}  // namespace norma

#pragma once

// The caches in the device's memory. Only kernels follow their pointers.

#include <cstddef>

#include "backends/cuda/formats.h"
#include "backends/gpu/views.h"
#include "plan/backend.h"

namespace norma::cuda {

/// Keys or values. Here and in kernels' arguments, the host works out what every thread would need.
struct CachePart {
  std::byte* data;
  int size;

  /// Of floats, halves or codes. Codes are by band, and their factors follow them. All but floats end in the
  /// units: one for each position.
  int bits;

  bool in_floats = bits == 32;
  int padded_size = parts_in(size, 32) * 32;
  size_t units_offset = factors_offset() + (is_quantized() ? 2 * band_of(0, padded_size) : 0);
  size_t head_bytes = units_offset + (in_floats || size == 0 ? 0 : 4 * plan::page_size);

  constexpr bool is_quantized() const { return bits < 16; }
  constexpr size_t factors_offset() const { return size_t{plan::page_size} / 8 * padded_size * bits; }

  /// Of a page's entries as halves, without their units.
  constexpr int halves_bytes() const { return 2 * plan::page_size * padded_size; }

  /// A band is 32 columns of one position.
  static constexpr int band_of(int slot, int column) { return column / 32 * plan::page_size + slot; }

  constexpr std::byte* head_at(int page, int heads, int head) const {
    return data + (static_cast<size_t>(page) * heads + head) * head_bytes;
  }
};

struct Cache {
  CachePart keys;
  CachePart values;
  int heads;
  bool is_in_slots = false;  // Of a WindowPool, in place of pages.

  constexpr std::byte* head_of(const CachePart& part, int page, int head) const {
    return part.head_at(page, heads, head);
  }

  /// For each 32 columns, each key has four pieces of 8, swizzled so that 8 keys use all banks.
  static constexpr int index_of(unsigned slot, unsigned column) {
    return column / 32 * 2048 + slot * 32 + (column % 32 ^ slot / 2 % 4 * 8);
  }

  /// Lane 4g + t has the 16 units of keys 2t and 2t + 1 in each 8.
  static constexpr int unit_index(unsigned slot) { return slot % 8 / 2 * 16 + slot / 8 * 2 + slot % 2; }
};

static_assert(plan::page_size == 64);

/// A plan::StoreBlocks. Each block's row is in the page of its last position.
struct BlockCache {
  float* data;
  int size;  // Of a block.
  int width;
  int in_page;  // How many rows a page has room for.

  constexpr float* row(int place) const { return data + static_cast<size_t>(place) * width; }
  constexpr size_t page_bytes() const { return sizeof(float) * in_page * width; }
};

}  // namespace norma::cuda

#pragma once

// Plain descriptions of what is in the device's memory. Only kernels follow their pointers.

#include <cstddef>

#include "backends/cuda/formats.h"
#include "plan/backend.h"

namespace norma::cuda {

/// A value's rows. A constant has a stride of 0.
struct Place {
  float* data = nullptr;
  int stride = 0;
  int width = 0;

  constexpr float* row(int index) const { return data + static_cast<size_t>(index) * stride; }
};

struct alignas(16) Row {
  int position;
  int among_all;  // Its index in Rows::All.
  int pages;      // Where its sequence's pages start in BatchView::pages.
  int span_end;   // The position after its span.
};

/// A span's rows, which are consecutive.
struct alignas(16) Run {
  int first;
  int count;
  int sequence;
};

/// All of a batch's tokens, or the wanted ones. Whatever changes from step to step is behind these pointers,
/// so that a captured graph stays right.
struct BatchView {
  const Row* rows;
  const Run* runs;
  const int* pages;
};

/// Keys or values. A head's entries in a page are in the order in which an mma takes them.
struct CachePart {
  std::byte* data;
  int size;
  bool in_floats;  // If not, in halves, and after them come the units: one for each position.

  constexpr int padded_size() const { return parts_in(size, 32) * 32; }
  constexpr int element_bytes() const { return in_floats ? 4 : 2; }
  constexpr size_t units_offset() const { return size_t{plan::page_size} * padded_size() * element_bytes(); }
  constexpr int units_bytes() const { return in_floats || size == 0 ? 0 : 4 * plan::page_size; }
  constexpr size_t head_bytes() const { return units_offset() + units_bytes(); }
};

struct Cache {
  CachePart keys;
  CachePart values;
  int heads;

  constexpr std::byte* head_of(const CachePart& part, int page, int head) const {
    return part.data + (static_cast<size_t>(page) * heads + head) * part.head_bytes();
  }

  /// For each 32 columns and then each 8 keys, lane 4g + t has columns 8t to 8t + 7 of key g.
  static constexpr int key_index(int slot, int column) {
    return column / 32 * 2048 + slot * 32 + column % 32;
  }

  /// For each 8 columns and then each 32 keys, lane 4g + t has column g of keys 2t and 2t + 1 in each 8.
  static constexpr int value_index(int slot, int column) {
    const int lane = column % 8 * 4 + slot % 8 / 2;
    return ((column / 8 * 2 + slot / 32) * warp_size + lane) * 8 + slot % 32 / 8 * 2 + slot % 2;
  }

  /// Lane 4g + t has the 16 units of keys 2t and 2t + 1 in each 8.
  static constexpr int unit_index(int slot) { return slot % 8 / 2 * 16 + slot / 8 * 2 + slot % 2; }
};

static_assert(plan::page_size == 64);

/// Matrices in a Format.
struct PackedMatrix {
  const std::byte* chunks;  // By matrix, tile and chunk.
  const float* units;       // By matrix and output, in whole tiles.
  Format format;
  int chunk_bytes;
};

}  // namespace norma::cuda

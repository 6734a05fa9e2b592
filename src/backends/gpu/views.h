#pragma once

// Plain descriptions of what is in the device's memory. Only kernels follow their pointers.

#include <cstddef>

#include "backends/gpu/compact_formats.h"

namespace norma::gpu {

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
  int last_key;   // The last position that it sees.
};

/// Of plan::Coordinates.
inline constexpr int axes_in_row = 3;

/// A span's rows, which are consecutive.
struct alignas(16) Run {
  int first;
  int count;
  int sequence;
  int length;  // As in plan::Span.
};

/// All of a batch's tokens, or the wanted ones. Whatever changes from step to step is behind these pointers,
/// so that a recorded step stays right.
struct BatchView {
  const Row* rows;
  const Run* runs;
  const int* pages;
};

/// A back end may choose this many of a row's best values on the device, in parts of that size.
inline constexpr int best_on_device = 64;
inline constexpr int best_part_size = 4096;

/// Matrices in a Format, or else in a CompactFormat.
struct PackedMatrix {
  const std::byte* chunks;  // By matrix, tile and chunk.
  const float* units;       // By matrix and output, in whole tiles.
  Format format;
  int chunk_bytes;
  CompactCodes compact = {};

  constexpr bool is_compact() const { return compact.format >= 0; }
};

}  // namespace norma::gpu

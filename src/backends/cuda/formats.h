#pragma once

// How activations are laid out for the tensor cores.

#include "backends/gpu/formats.h"

namespace norma::cuda {

using namespace gpu;

/// Of one plane of a chunk of activations, which are halves.
constexpr int activation_chunk_bytes = 2 * chunk_inputs;

/// Where a narrow product finds an input: each lane's first 8 come first, then each lane's second 8, and so
/// on.
constexpr int offset_by_lanes(int input) {
  return 2 * (input % lane_inputs / 8 * 32 + input / lane_inputs * 8 + input % 8);
}

/// Where a product in slabs finds it: the 16 of each mma step are together, in the order of the step's rows.
constexpr int offset_by_steps(int input) {
  return 2 * (input % lane_inputs / 4 * 16 + input % 4 / 2 * 8 + input / lane_inputs * 2 + input % 2);
}

/// Four mma steps of 64 vectors in shared memory, at a multiple of 1,024 bytes. Each vector's pieces of 16
/// bytes are swizzled, so that the same piece of 8 vectors is in 8 sets of banks.
struct Slab {
  static constexpr int columns = 64;
  static constexpr int column_bytes = 128;
  static constexpr int bytes = columns * column_bytes;

  static constexpr int offset_of(int column, int piece) {
    return column * column_bytes + (piece ^ column % 8) * 16;
  }
};

}  // namespace norma::cuda

#pragma once

// Turns vectors of floats into halves for a product, with the norm that is fused into it.

#include "backends/cuda/kernels/norm.h"

namespace norma::cuda {

NORMA_DEVICE_CALL int part_in_row(int width, int size, int index) { return index % (width / size); }

/// Counts through the rows' parts of `size` values, of which each expert of a token has one.
NORMA_DEVICE float* part_of(const Place& place, int size, int index) {
  if (place.stride == 0) index = part_in_row(place.width, size, index);
  return place.data + static_cast<size_t>(index) * size;
}

/// Where a vector is staged for a narrow product.
struct ByLanes {
  std::byte* vector;
  float* unit;

  /// `piece` counts chunks and their planes.
  NORMA_DEVICE void put(int piece, Vector<uint32_t, 2> halves) const {
    store(as<Vector<uint32_t, 2>>(vector + piece * activation_chunk_bytes + offset_by_lanes(4 * lane())),
          halves);
  }
};

/// The same for a product in slabs.
struct InSlabs {
  std::byte* first;  // The vector's bytes in the first slab.
  float* unit;
  int stride;
  int column;

  /// Lanes 8 apart exchange a word, so that each writes two that are neighbours.
  NORMA_DEVICE void put(int piece, Vector<uint32_t, 2> halves) const {
    const bool is_second = lane() / 8 % 2 == 1;
    const uint32_t other = shuffle_xor(halves[is_second ? 0 : 1], 8);
    const int offset = offset_by_steps(4 * (lane() & ~8) + (is_second ? 2 : 0));
    const int in_column = Slab::offset_of(column, offset / 16 % 8) % Slab::column_bytes + offset % 16;
    store(as<Vector<uint32_t, 2>>(first + (2 * piece + offset / Slab::column_bytes) * int64_t{stride} +
                                  in_column),
          {is_second ? other : halves[0], is_second ? halves[1] : other});
  }
};

/// A block stages the quads that it holds. Each warp's are the chunks of one slice.
template <class HeldQuads, class Target>
NORMA_DEVICE void stage_quads(const HeldQuads& y, int planes, const Target& target) {
  const uint32_t largest = y.team.top(y.own_largest_bits());
  if (thread() == 0) store(target.unit, float_of(unit_bits(largest)));
  const float inverse = float_of(inverse_unit_bits(largest));
  y.each([&](unsigned at, Quad quad) {
    const auto rounded = to_halves(quad, inverse);
    target.put(at / chunk_inputs * planes, rounded);
    if (planes == 1) return;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
      quad[i] = quad[i] * inverse - from_half(static_cast<uint16_t>(rounded[i / 2] >> (i % 2 * 16)));
    }
    target.put(at / chunk_inputs * planes + 1, to_halves(quad, 1));
  });
}

template <class Target>
NORMA_DEVICE_CALL void stage_any(const ProductInput& input, const float* from, Target target) {
  const Quads<false> quads{input.size};
  const auto x =
      hold<1>(Team::of_quads(), input.chunks * chunk_inputs, [&](int at) { return quads.read(from, at); });
  if (!input.normalized) return stage_quads(x, input.planes, target);
  const AnyNorm norm(input.norm, x, input.size);
  stage_quads(
      x.mapped([&](int at, Quad quad) { return norm.apply(quad, parameters_at(input.norm, quads, 0, at)); }),
      input.planes, target);
}

/// A block normalises the input's vector at `from` if need be, and stages it. The quick way takes vectors
/// that fit in registers, or `any_size`.
template <bool any_size, class Target>
NORMA_DEVICE void stage_vector(const ProductInput& input, const float* from, const Target& target) {
  struct Operands {
    Quad x;
    NormParameters parameters;
  };
  if (input.planes == 1 && are_whole_quads(input.size, from) && (any_size || input.fits_registers())) {
    const Team team = Team::of_quads();
    const int end = input.chunks * chunk_inputs;
    const Quads<true> quads{input.size};
    const auto read = [&](int at) { return quads.read(from, at); };
    if (!input.normalized)
      return stage_quads(hold<ProductInput::held_quads, any_size>(team, end, read), 1, target);
    const auto operands = hold<ProductInput::held_normalized_quads, any_size>(
        team, end, [&](int at) { return Operands{read(at), parameters_at(input.norm, quads, 0, at)}; });
    const FloatNorm norm(input.norm, operands.mapped([](int, const Operands& own) { return own.x; }),
                         input.size);
    if (norm.suits)
      return stage_quads(
          operands.mapped([&](int, const Operands& own) { return norm.apply(own.x, own.parameters); }), 1,
          target);
  }
  stage_any(input, from, target);
}

NORMA_DEVICE void prefetch_floats(const float* values, int count) {
  if (values != nullptr && count >= 4) prefetch(reinterpret_cast<const std::byte*>(values), count / 4 * 16);
}

NORMA_DEVICE void prefetch_norm(const ProductInput& input) {
  if (block_x() != 0 || block_y() != 0 || warp() != 0) return;
  prefetch_floats(input.norm.weight, input.size);
  prefetch_floats(input.norm.bias, input.size);
}

NORMA_DEVICE void run(const StageVectors& job) {
  prefetch_norm(job.input);
  take_turn();
  float* unit = job.out.units + block_x();
  const Sorted own = job.sorted != nullptr ? load(job.sorted + block_x()) : Sorted{block_x(), block_x()};
  const float* from =
      part_of(job.input.x, job.input.size, job.sorted != nullptr ? own.entry / job.sharers : own.entry);
  if (!job.in_slabs) return stage_vector<true>(job.input, from, ByLanes{job.out.at(block_x()), unit});
  stage_vector<true>(
      job.input, from,
      InSlabs{job.out.data + block_x() * Slab::column_bytes, unit, job.out.stride, own.column});
}

}  // namespace norma::cuda

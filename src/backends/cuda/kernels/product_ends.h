#pragma once

// What is fused into a product: the norm before it, and the bias, clamp, GLU and residual after it.

#include "backends/cuda/kernels/functions.h"
#include "backends/cuda/kernels/norm.h"

namespace norma::cuda {

NORMA_DEVICE void store_staged(const ProductInput& input, std::byte* vector, int at, Quad y) {
  using Pairs = Vector<uint32_t, 2>;
  std::byte* to = vector + at / chunk_inputs * input.planes * activation_chunk_bytes +
                  activation_offset(at % chunk_inputs);
  const Pairs rounded{to_halves(y[0], y[1]), to_halves(y[2], y[3])};
  store(as<Pairs>(to), rounded);
  if (input.planes == 1) return;
  NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
    y[i] -= from_half(static_cast<uint16_t>(rounded[i / 2] >> (i % 2 * 16)));
  }
  store(as<Pairs>(to + activation_chunk_bytes), Pairs{to_halves(y[0], y[1]), to_halves(y[2], y[3])});
}

/// A block turns vector `index` of the input into vector `place` of `out`.
NORMA_DEVICE void stage_vector(const ProductInput& input, int index, const Staged& out, int place) {
  const Team team = Team::of_block();
  const int in_row = input.x.width / input.size;
  RunNorm norm(input.norm, input.x.row(index / in_row) + index % in_row * input.size, input.size, 0);
  if (input.normalized) norm.measure(input.norm, team);

  uint32_t largest = 0;
  for (int pass = 0; pass < 2; ++pass) {
    const float inverse = float_of(inverse_unit_bits(largest));
    team.sweep<4>(
        input.chunks() * chunk_inputs, [&](int at) { return norm.read(at); },
        [&](int at, const RunNorm::Operands& operands) {
          const Quad y = input.normalized ? norm.apply(at, operands) : operands.x;
          if (pass == 0) {
            largest = largest_bits(largest, y);
          } else {
            store_staged(input, out.vector(place), at,
                         {y[0] * inverse, y[1] * inverse, y[2] * inverse, y[3] * inverse});
          }
        });
    if (pass == 0) largest = team.top(largest);
  }
  if (thread() == 0) store(out.units + place, float_of(unit_bits(largest)));
}

NORMA_DEVICE void run(const StageVectors& job) {
  await_turn();
  stage_vector(job.input, block_x(), job.out, block_x());
}

NORMA_DEVICE const std::byte* chunks_of(const Product& product, const ProductOutput& output, int linear,
                                        int matrix, int tile) {
  const PackedMatrix& weights = output.linears[linear].weights;
  return weights.chunks +
         (static_cast<size_t>(matrix) * output.tiles() + tile) * product.input.chunks() * weights.chunk_bytes;
}

NORMA_DEVICE const float* units_of(const ProductOutput& output, int linear, int matrix) {
  return output.linears[linear].weights.units + matrix * output.tiles() * tile_outputs;
}

/// Turns the sums for one output of one matrix into results. Its steps are those of the unfused ops.
class Finisher {
 public:
  NORMA_DEVICE Finisher(const Product& product, const ProductOutput& output, int matrix, int index)
      : output_(output), used_(product.used), index_(index) {
    NORMA_DEVICE_UNROLL for (int i = 0; i < 2; ++i) {
      if (i == 1 && !output.gated) break;
      const Linear& linear = output.linears[i];
      terms_[i] = {load(units_of(output, i, matrix) + index),
                   linear.scales != nullptr ? load(linear.scales + matrix) : linear.scale,
                   linear.bias != nullptr ? load(linear.bias + matrix * output.outputs + index) : 0};
    }
  }

  NORMA_DEVICE float addend(int entry) const {
    return output_.addend.data != nullptr ? load(column(output_.addend, entry)) : -0.0f;
  }

  NORMA_DEVICE void write(int entry, float unit, float first, float second, float addend) const {
    float y = clamped(terms_[0](first, unit), output_.clamp.low, output_.clamp.high);
    if (output_.activated) y = activated(output_.function, y);
    if (output_.gated) y *= terms_[1](second, unit);
    store(column(output_.out, entry), y + addend);
  }

 private:
  struct Terms {
    float unit;
    float scale;
    float bias;

    NORMA_DEVICE float operator()(float sum, float other_unit) const {
      return fmaf(sum * lesser(unit, other_unit) * greater(unit, other_unit), scale, bias);
    }
  };

  NORMA_DEVICE float* column(const Place& place, int entry) const {
    if (used_ == 1) return place.row(entry) + index_;
    return place.row(entry / used_) + entry % used_ * output_.outputs + index_;
  }

  const ProductOutput& output_;
  int used_;
  int index_;
  Terms terms_[2] = {};
};

}  // namespace norma::cuda

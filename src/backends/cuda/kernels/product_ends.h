#pragma once

// Where a product's block finds its weights, and the bias, clamp, GLU and residual that are fused after it.

#include "backends/cuda/kernels/functions.h"
#include "backends/cuda/kernels/staging.h"

namespace norma::cuda {

/// The output that a block works on, and the block's place among those that do.
struct Share {
  const ProductOutput& output;
  int index;
  int block;
  int blocks;

  NORMA_DEVICE static Share of(const Product& product) {
    int index = 0;
    int first = 0;
    NORMA_DEVICE_ROLLED for (; block_y() >= product.block_ends[index]; ++index) first =
        product.block_ends[index];
    return {product.outputs[index], index, block_y() - first, product.block_ends[index] - first};
  }
};

/// The chunks of the first or second tile of a pair.
NORMA_DEVICE const std::byte* chunks_of(const Product& product, const ProductOutput& output, int matrix,
                                        int pair, int which) {
  const PackedMatrix& weights = output.linears[output.gated ? which : 0].weights;
  const size_t tile = static_cast<size_t>(matrix) * output.tiles() + (output.gated ? pair : 2 * pair + which);
  return weights.chunks + tile * product.input.chunks * weights.chunk_bytes;
}

/// Turns the sums for one or four neighbouring outputs of one matrix into results. Its steps are those of the
/// unfused ops.
template <int count>
class Finisher {
 public:
  using Values = Vector<float, count>;

  /// `index` is of an output that exists. It needs no turn.
  NORMA_DEVICE Finisher(const ProductOutput& output, int matrix, int index)
      : output_(&output), index_(index) {
    const auto read = [&](const float* row) {
      return load_constant(reinterpret_cast<const Values*>(row + index));
    };
    NORMA_DEVICE_UNROLL for (int i = 0; i < 2; ++i) {
      if (i == 1 && !output.gated) break;
      const Linear& linear = output.linears[i];
      terms_[i] = {read(linear.weights.units + matrix * output.tiles() * tile_outputs),
                   linear.scales != nullptr ? load_constant(linear.scales + matrix) : linear.scale,
                   linear.bias != nullptr ? read(linear.bias + matrix * output.outputs) : Values{}};
    }
  }

  NORMA_DEVICE Values addend(int entry) const {
    if (output_->addend.data == nullptr) return {};
    return load(reinterpret_cast<const Values*>(part_of(output_->addend, output_->outputs, entry) + index_));
  }

  NORMA_DEVICE void write(int entry, float unit, Values first, Values second, Values addend) const {
    Values y = terms_[0](first, unit);
    NORMA_DEVICE_UNROLL for (int i = 0; i < count; ++i) y[i] =
        clamped(y[i], output_->clamp.low, output_->clamp.high);
    if (output_->activated) y = activated(output_->function, y);
    if (output_->gated) {
      const Values factors = terms_[1](second, unit);
      NORMA_DEVICE_UNROLL for (int i = 0; i < count; ++i) y[i] *= factors[i];
    }
    if (output_->addend.data != nullptr) {
      NORMA_DEVICE_UNROLL for (int i = 0; i < count; ++i) y[i] += addend[i];
    }
    store(reinterpret_cast<Values*>(part_of(output_->out, output_->outputs, entry) + index_), y);
  }

 private:
  struct Terms {
    Values units;
    float scale;
    Values biases;

    NORMA_DEVICE Values operator()(Values sums, float unit) const {
      NORMA_DEVICE_UNROLL for (int i = 0; i < count; ++i) {
        sums[i] = fmaf(sums[i] * fminf(units[i], unit) * fmaxf(units[i], unit), scale, biases[i]);
      }
      return sums;
    }
  };

  const ProductOutput* output_;
  int index_;
  Terms terms_[2] = {};
};

}  // namespace norma::cuda

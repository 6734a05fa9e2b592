#pragma once

// Products for a few tokens, where the time goes on reading weights. They go from memory straight into
// registers, 512 consecutive bytes to a load, and up to 8 tokens share each mma.

#include "backends/cuda/kernels/chunks.h"
#include "backends/cuda/kernels/product_ends.h"
#include "backends/cuda/kernels/routing.h"

namespace norma::cuda {

/// What a warp asks for before it uses any of it.
constexpr int bytes_in_flight = 5 << 10;

/// Adds the product of `count` chunks. A lane whose g has no vector gives a null one.
template <class Chunk>
NORMA_DEVICE void accumulate_slice(float (&sums)[4], const std::byte* weights, const std::byte* vector,
                                   int vector_chunk_bytes, int count) {
  constexpr int ahead = bytes_in_flight > Chunk::bytes ? bytes_in_flight / Chunk::bytes : 1;
  for (int first = 0; first < count; first += ahead) {
    Chunk chunks[ahead] = {};
    NORMA_DEVICE_UNROLL for (int i = 0; i < ahead; ++i) {
      if (first + i < count) chunks[i].template read<true>(weights + (first + i) * Chunk::bytes);
    }
    if (first + ahead < count)
      prefetch(weights + (first + ahead) * Chunk::bytes, lesser(ahead, count - first - ahead) * Chunk::bytes);
    NORMA_DEVICE_UNROLL for (int i = 0; i < ahead; ++i) {
      if (first + i >= count) break;
      NORMA_DEVICE_UNROLL for (int quarter = 0; quarter < 4; ++quarter) {
        ActivationQuarter<Chunk::planes> activations{};
        if (vector != nullptr) activations.read(vector + (first + i) * vector_chunk_bytes, quarter);
        accumulate(sums, chunks[i].quarter(quarter), activations);
      }
    }
  }
}

class NarrowBlock {
 public:
  NORMA_DEVICE explicit NarrowBlock(const NarrowProduct& product)
      : product_(product),
        has_experts_(product.choices.data != nullptr),
        first_entry_(has_experts_ ? block_x() : block_x() * columns),
        entries_(has_experts_ ? 1 : lesser(columns, product.entries - first_entry_)),
        first_chunk_(product.input.slice_start(warp())),
        chunks_(product.input.slice_start(warp() + 1) - first_chunk_) {}

  NORMA_DEVICE void run() {
    // Weights do not depend on the kernel before, so memory is kept busy while that one ends.
    if (!has_experts_) prefetch_slice(locate(block_y()), 0);
    if (block_x() == 0 && block_y() == 0 && warp() == 0) {
      prefetch_floats(product_.input.norm.weight, product_.input.size);
      prefetch_floats(product_.input.norm.bias, product_.input.size);
    }
    await_turn();
    if (has_experts_) {
      matrix_ = expert_of(product_.choices, first_entry_);
      prefetch_slice(locate(block_y()), 0);
    }
    find_vectors();

    for (int index = block_y(), turn = 0;; index += blocks_y(), turn ^= 1) {
      const Tile tile = locate(index);
      if (tile.output == product_.output_count) return;
      const ProductOutput& output = product_.outputs[tile.output];
      for (int linear = 0; linear < (output.gated ? 2 : 1); ++linear) {
        const bool has_second = output.gated && linear == 0;
        prefetch_slice(has_second ? tile : locate(index + blocks_y()), has_second ? 1 : 0);
        sum_slice(tile, linear, sums_of(turn, linear, warp()));
      }
      sync_block();
      finish(output, tile.index, turn);
    }
  }

 private:
  static constexpr int columns = NarrowProduct::columns;

  struct Tile {
    int output;  // `output_count` past the last tile.
    int index;
  };

  NORMA_DEVICE Tile locate(int index) const {
    int output = 0;
    for (; output < product_.output_count && index >= product_.outputs[output].tiles(); ++output)
      index -= product_.outputs[output].tiles();
    return {output, index};
  }

  NORMA_DEVICE const PackedMatrix& weights_of(Tile tile, int linear) const {
    return product_.outputs[tile.output].linears[linear].weights;
  }

  NORMA_DEVICE const std::byte* slice_of(Tile tile, int linear) const {
    return chunks_of(product_, product_.outputs[tile.output], linear, matrix_, tile.index) +
           first_chunk_ * weights_of(tile, linear).chunk_bytes;
  }

  NORMA_DEVICE void prefetch_slice(Tile tile, int linear) const {
    if (tile.output == product_.output_count) return;
    prefetch(slice_of(tile, linear), lesser(chunks_ * weights_of(tile, linear).chunk_bytes, bytes_in_flight));
    if (warp() == 0)
      prefetch_floats(units_of(product_.outputs[tile.output], linear, matrix_) + tile.index * tile_outputs,
                      tile_outputs);
  }

  NORMA_DEVICE static void prefetch_floats(const float* values, int count) {
    if (values != nullptr && count >= 4) prefetch(reinterpret_cast<const std::byte*>(values), count / 4 * 16);
  }

  NORMA_DEVICE void find_vectors() {
    Staged staged = product_.staged;
    int first = product_.vector_of(first_entry_);
    if (staged.data == nullptr) {
      staged = {shared_memory() + product_.vectors_offset(), as<float>(shared_memory() + reduction_bytes),
                product_.vector_stride()};
      for (int i = 0; i < entries_; ++i) stage_vector(product_.input, first + i, staged, i);
      first = 0;
      sync_block();
    }
    units_ = staged.units + first;
    if (lane() / 4 < entries_)
      vector_ = staged.vector(first + lane() / 4) + first_chunk_ * vector_chunk_bytes();
  }

  NORMA_DEVICE int vector_chunk_bytes() const { return product_.input.planes * activation_chunk_bytes; }

  /// By entry and output.
  NORMA_DEVICE float* sums_of(int turn, int linear, int slice) const {
    return as<float>(shared_memory() + product_.sums_offset()) +
           ((2 * turn + linear) * warps() + slice) * NarrowProduct::sums_in_tile;
  }

  NORMA_DEVICE void sum_slice(Tile tile, int linear, float* out) const {
    float sums[4] = {};
    const std::byte* weights = slice_of(tile, linear);
    with_chunk_type(weights_of(tile, linear).format, [&]<class Chunk>(std::type_identity<Chunk>) {
      accumulate_slice<Chunk>(sums, weights, vector_, vector_chunk_bytes(), chunks_);
    });
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
      const int entry = lane() % 4 * 2 + i % 2;
      if (entry < entries_) store(out + entry * tile_outputs + lane() / 4 + i / 2 * 8, sums[i]);
    }
  }

  NORMA_DEVICE void finish(const ProductOutput& output, int tile, int turn) const {
    for (int at = thread(); at < entries_ * tile_outputs; at += threads()) {
      const int index = tile * tile_outputs + at % tile_outputs;
      if (index >= output.outputs) continue;
      const int entry = first_entry_ + at / tile_outputs;
      const Finisher finisher(product_, output, matrix_, index);
      const float addend = finisher.addend(entry);
      float first = 0;
      float second = 0;
      for (int slice = 0; slice < warps(); ++slice) {
        first += load(sums_of(turn, 0, slice) + at);
        if (output.gated) second += load(sums_of(turn, 1, slice) + at);
      }
      finisher.write(entry, load(units_ + at / tile_outputs), first, second, addend);
    }
  }

  const NarrowProduct& product_;
  bool has_experts_;
  int first_entry_;
  int entries_;
  int first_chunk_;  // Of this warp's slice.
  int chunks_;
  int matrix_ = 0;
  const float* units_ = nullptr;
  const std::byte* vector_ = nullptr;
};

NORMA_DEVICE void run(const NarrowProduct& product) { NarrowBlock(product).run(); }

}  // namespace norma::cuda

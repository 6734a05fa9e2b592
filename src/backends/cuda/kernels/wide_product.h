#pragma once

// Products for many tokens, where the time goes on the tensor cores. Chunks of weights, still packed, and of
// activations are copied into shared memory ahead of their use. Each weight is unpacked once for 64 tokens.

#include "backends/cuda/kernels/chunks.h"
#include "backends/cuda/kernels/product_ends.h"

namespace norma::cuda {

/// By tile, and by each 8 entries.
using WideSums = float[2][WideProduct::columns / 8][4];

/// `vectors` is the chunk of this lane's g among the first 8 entries.
template <class Chunk>
NORMA_DEVICE void accumulate_chunk(WideSums& sums, const std::byte* weights, const std::byte* vectors,
                                   int vector_stride, int entries) {
  Chunk chunks[2];
  NORMA_DEVICE_UNROLL for (int tile = 0; tile < 2; ++tile) {
    chunks[tile].template read<false>(weights + tile * Chunk::bytes);
  }
  NORMA_DEVICE_UNROLL for (int quarter = 0; quarter < 4; ++quarter) {
    const WeightQuarter<Chunk::planes> unpacked[2] = {chunks[0].quarter(quarter), chunks[1].quarter(quarter)};
    NORMA_DEVICE_UNROLL for (int eight = 0; eight < WideProduct::columns / 8; ++eight) {
      if (eight == 4 && entries <= 32) break;
      ActivationQuarter<Chunk::planes> activations;
      activations.read(vectors + 8 * eight * vector_stride, quarter);
      accumulate(sums[0][eight], unpacked[0], activations);
      accumulate(sums[1][eight], unpacked[1], activations);
    }
  }
}

class WideBlock {
 public:
  /// Each output starts a block of its own.
  NORMA_DEVICE static void run(const WideProduct& product) {
    await_turn();
    const int first = block_x() * columns;
    const Group group = product.groups != nullptr ? load(product.groups + block_x())
                                                  : Group{0, first, lesser(columns, product.entries - first)};
    if (group.count == 0) return;
    int output = 0;
    int block = block_y();
    for (; block >= parts_in(product.outputs[output].tile_pairs(), warps()); ++output)
      block -= parts_in(product.outputs[output].tile_pairs(), warps());

    const WideBlock self(product, product.outputs[output], group, block * warps() + warp());
    WideSums totals = {};
    self.list_entries();
    self.multiply(totals);
    self.finish(totals);
  }

 private:
  static constexpr int columns = WideProduct::columns;

  NORMA_DEVICE WideBlock(const WideProduct& product, const ProductOutput& output, Group group, int pair)
      : product_(product),
        output_(output),
        group_(group),
        pair_(pair),
        chunk_bytes_(output.linears[0].weights.chunk_bytes) {
    NORMA_DEVICE_UNROLL for (int i = 0; i < 2; ++i) {
      const int tile = lesser(output.gated ? pair : 2 * pair + i, output.tiles() - 1);
      tiles_[i] = chunks_of(product, output, output.gated ? i : 0, group.matrix, tile);
    }
  }

  NORMA_DEVICE static int* entries() { return as<int>(shared_memory()); }
  NORMA_DEVICE static int* vector_numbers() { return entries() + columns; }
  NORMA_DEVICE static float* units() { return as<float>(shared_memory()) + 2 * columns; }

  /// A warp that has no tiles still copies activations.
  NORMA_DEVICE bool has_tiles() const { return pair_ < output_.tile_pairs(); }
  NORMA_DEVICE Format format() const { return output_.linears[0].weights.format; }

  NORMA_DEVICE std::byte* vectors_in(int buffer) const {
    return shared_memory() + WideProduct::lists_bytes + buffer * product_.buffer_bytes(warps(), chunk_bytes_);
  }

  NORMA_DEVICE std::byte* weights_in(int buffer) const {
    return vectors_in(buffer) + product_.buffer_bytes(warp(), chunk_bytes_);
  }

  /// The last entry also fills the places left over.
  NORMA_DEVICE void list_entries() const {
    for (int i = thread(); i < columns; i += threads()) {
      const int place = group_.first + lesser(i, group_.count - 1);
      const int entry = product_.groups != nullptr ? load(product_.sorted + place) : place;
      store(entries() + i, entry);
      store(vector_numbers() + i, product_.vector_of(entry));
      store(units() + i, load(product_.staged.units + product_.vector_of(entry)));
    }
    sync_block();
  }

  /// Each 16 threads copy a vector's chunk, and each warp its own weights.
  NORMA_DEVICE void start_copy(int chunk, int buffer) const {
    const int planes = product_.input.planes;
    const std::byte* vectors =
        product_.staged.data + chunk * planes * activation_chunk_bytes + thread() % 16 * 16;
    std::byte* to = vectors_in(buffer) + thread() % 16 * 16;
    NORMA_DEVICE_ROLLED for (int i = thread() / 16; i < (group_.count <= 32 ? 32 : columns);
                             i += threads() / 16) {
      const std::byte* from =
          vectors + static_cast<size_t>(load(vector_numbers() + i)) * product_.staged.stride;
      std::byte* own = to + i * product_.vector_stride();
      copy_async(own, from);
      if (planes == 2) copy_async(own + activation_chunk_bytes, from + activation_chunk_bytes);
    }
    if (!has_tiles()) return;
    NORMA_DEVICE_ROLLED for (int at = 16 * lane(); at < chunk_bytes_; at += 16 * warp_size) {
      copy_async(weights_in(buffer) + at, tiles_[0] + chunk * chunk_bytes_ + at);
      copy_async(weights_in(buffer) + chunk_bytes_ + at, tiles_[1] + chunk * chunk_bytes_ + at);
    }
  }

  NORMA_DEVICE void multiply(WideSums& totals) const {
    const ProductInput& input = product_.input;
    const int ahead = product_.depth - 1;
    WideSums sums = {};
    int slice = 1;
    int slice_end = input.slice_start(slice);
    // A copy goes into the buffer that was used last, which the barrier shows that every warp has left.
    for (int chunk = -ahead, filled = 0; chunk < input.chunks(); ++chunk) {
      ahead == 1 ? await_copies<0>() : await_copies<1>();
      if (chunk >= 0) sync_block();
      if (chunk + ahead < input.chunks()) start_copy(chunk + ahead, filled);
      commit_copies();
      filled = filled == ahead ? 0 : filled + 1;
      if (chunk < 0 || !has_tiles()) continue;

      const std::byte* weights = weights_in(filled);
      const std::byte* vectors = vectors_in(filled) + lane() / 4 * product_.vector_stride();
      with_chunk_type(format(), [&]<class Chunk>(std::type_identity<Chunk>) {
        accumulate_chunk<Chunk>(sums, weights, vectors, product_.vector_stride(), group_.count);
      });
      if (chunk + 1 < slice_end) continue;
      slice_end = input.slice_start(++slice);
      NORMA_DEVICE_UNROLL for (int i = 0; i < columns; ++i) {
        totals[i / 32][i / 4 % 8][i % 4] += sums[i / 32][i / 4 % 8][i % 4];
        sums[i / 32][i / 4 % 8][i % 4] = 0;
      }
    }
  }

  /// The totals go through shared memory, so that neighbouring lanes write neighbouring outputs.
  NORMA_DEVICE void finish(const WideSums& totals) const {
    constexpr int stride = WideProduct::sums_stride;
    sync_block();
    if (!has_tiles()) return;
    float* sums = as<float>(shared_memory() + WideProduct::lists_bytes) + warp() * columns * stride;
    NORMA_DEVICE_UNROLL for (int i = 0; i < columns; ++i) {
      const int entry = i / 4 % 8 * 8 + lane() % 4 * 2 + i % 2;
      const int row = i / 32 * tile_outputs + i % 4 / 2 * 8 + lane() / 4;
      store(sums + entry * stride + row, totals[i / 32][i / 4 % 8][i % 4]);
    }
    sync_warp();

    const int rows = output_.gated ? tile_outputs : 2 * tile_outputs;
    const int row = lane() % rows;
    if (pair_ * rows + row >= output_.outputs) return;
    const Finisher finisher(product_, output_, group_.matrix, pair_ * rows + row);
    Team{lane() / rows, warp_size / rows}.sweep<1, 8>(
        group_.count, [&](int i) { return finisher.addend(load(entries() + i)); },
        [&](int i, float addend) {
          const float* own = sums + i * stride + row;
          finisher.write(load(entries() + i), load(units() + i), load(own),
                         output_.gated ? load(own + tile_outputs) : 0, addend);
        });
  }

  const WideProduct& product_;
  const ProductOutput& output_;
  Group group_;
  int pair_;  // A tile of the gate with one of the up, or else two neighbours.
  int chunk_bytes_;
  const std::byte* tiles_[2];
};

NORMA_DEVICE void run(const WideProduct& product) { WideBlock::run(product); }

}  // namespace norma::cuda

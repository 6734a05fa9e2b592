#pragma once

// Products for many tokens, where the time goes on the tensor cores. Chunks of weights, still packed, and of
// activations are fetched into shared memory ahead of their use. Each weight is unpacked once for 64 or 128
// tokens.

#include "backends/cuda/kernels/compact_chunks.h"
#include "backends/cuda/kernels/product_ends.h"

namespace norma::cuda {

template <int planes>
struct Unpacked {
  WeightQuarter<planes> quarters[4];

  NORMA_DEVICE void pin_all() {
    NORMA_DEVICE_UNROLL for (int i = 0; i < 32 * planes; ++i)
        pin(quarters[i % 4].steps[i / 32][i / 4 % 2][i / 8 % 4]);
  }
};

/// A warp's sums for one tile, by slab and by each 8 entries.
template <int slabs>
struct SlabSums {
  static constexpr int count = slabs * 32;
  float values[slabs][8][4] = {};

  NORMA_DEVICE float& operator[](int i) { return values[i / 32][i / 4 % 8][i % 4]; }

  /// A buffer holds a chunk of activations: by plane, by half of the chunk, and by slab.
  NORMA_DEVICE static int offset_of(int plane, int half, int slab) {
    return ((2 * plane + half) * slabs + slab) * Slab::bytes;
  }

  /// Starts to add a chunk's products, in the order of accumulate().
  template <int planes>
  NORMA_DEVICE void start(const Unpacked<planes>& weights, const std::byte* buffer) {
    if (!has_group_mma()) return add(weights, buffer);
    begin_group_mmas();
    NORMA_DEVICE_UNROLL for (int i = 0; i < 8 * slabs; ++i) {
      const int step = i / slabs;
      const int slab = i % slabs;
      const auto start = [&](int weights_plane, int plane) {
        start_group_mma(values[slab], weights.quarters[step / 2].steps[weights_plane][step % 2], buffer,
                        offset_of(plane, step / 4, slab) + step % 4 * 32);
      };
      start(0, 0);
      if constexpr (planes == 2) start(0, 1), start(1, 0);
    }
    commit_group_mmas();
  }

  template <int planes>
  NORMA_DEVICE void add(const Unpacked<planes>& weights, const std::byte* buffer) {
    NORMA_DEVICE_UNROLL for (int i = 0; i < 32 * slabs; ++i) {
      const int quarter = i / (8 * slabs);
      const int slab = i / 8 % slabs;
      const int row =
          Slab::offset_of(lane() % 8, quarter % 2 * 4 + lane() / 8) + i % 8 * 8 * Slab::column_bytes;
      ActivationQuarter<planes> activations;
      NORMA_DEVICE_UNROLL for (int plane = 0; plane < planes; ++plane) {
        load_matrices<false>(activations.words[plane].values,
                             buffer + offset_of(plane, quarter / 2, slab) + row);
      }
      accumulate(values[slab][i % 8], weights.quarters[quarter], activations);
    }
  }

  /// Starts again from 0.
  NORMA_DEVICE void move_to(SlabSums& totals) {
    NORMA_DEVICE_UNROLL for (int i = 0; i < count; ++i) {
      pin((*this)[i]);
      totals[i] += (*this)[i];
      pin((*this)[i] = 0);
    }
  }
};

/// Counts through a product's chunks, slice by slice.
struct ChunkOrder {
  int chunks;
  int slices;
  int end;  // The slice after the last.
  int slice;
  int chunk = slice;

  NORMA_DEVICE bool has_ended() const { return slice >= end; }

  NORMA_DEVICE void advance() {
    chunk += slices;
    if (chunk >= chunks) chunk = ++slice;
  }
};

/// `medium` is for a MediumProduct, and `compact` for a CompactMediumProduct.
template <bool medium, bool compact = false>
class SlabBlock {
 public:
  NORMA_DEVICE static void run(const SlabProduct& product) {
    let_next_start();
    const int first = block_x() * product.columns;
    Group group{0, first, lesser(product.columns, product.entries - first)};
    if (product.groups != nullptr) {
      await_turn();
      group = load(product.groups + block_x());
      if (group.count == 0) return;
    }
    const SlabBlock self(product, group);
    self.prefetch_first_weights();
    make_signals(signal_of(0), product.depth, warps() + 2 * product.input.planes);
    await_turn();
    self.list_entries();
    if constexpr (medium) {
      self.template make_sums<1>();
    } else {
      product.columns > Slab::columns ? self.template make_sums<2>() : self.template make_sums<1>();
    }
    sync_block();
    if (product.slice_sums != nullptr) return self.write_slice_sums();
    self.output_.outputs % 4 == 0 ? self.template finish<4>() : self.template finish<1>();
  }

 private:
  NORMA_DEVICE SlabBlock(const SlabProduct& product, Group group)
      : product_(product),
        output_(Share::of(product).output),
        group_(group),
        first_pair_(Share::of(product).block * warps() / 2),
        tile_(chunks_of(product, output_, group.matrix, lesser(first_pair_ + warp() / 2, output_.pairs() - 1),
                        warp() % 2)) {}

  NORMA_DEVICE static int* entries() { return as<int>(shared_memory()); }
  NORMA_DEVICE static float* units() { return as<float>(shared_memory()) + SlabProduct::most_columns; }
  NORMA_DEVICE static std::byte* buffers() { return shared_memory() + SlabProduct::buffers_offset; }
  NORMA_DEVICE static std::byte* signal_of(int buffer) {
    return shared_memory() + SlabProduct::signals_offset + 16 * buffer;
  }
  NORMA_DEVICE static float* sums_of(int column) {
    return as<float>(buffers()) + column * SlabProduct::sums_stride;
  }

  NORMA_DEVICE ChunkOrder own_order() const {
    const int slices = product_.input.slices();
    return {product_.input.chunks, slices, product_.slice_sums != nullptr ? block_z() + 1 : slices,
            block_z()};
  }

  NORMA_DEVICE void prefetch_first_weights() const {
    const int chunk_bytes = matrix().chunk_bytes;
    ChunkOrder order = own_order();
    NORMA_DEVICE_ROLLED for (int i = 1; i < product_.depth && !order.has_ended(); ++i, order.advance())
        prefetch(tile_ + order.chunk * chunk_bytes, chunk_bytes);
  }

  NORMA_DEVICE void list_entries() const {
    if (thread() >= group_.count) return;
    const int place = group_.first + thread();
    store(entries() + thread(), product_.sorted != nullptr ? load(product_.sorted + place).entry : place);
    store(units() + thread(), load(product_.staged.units + place));
  }

  NORMA_DEVICE const PackedMatrix& matrix() const { return output_.linears[0].weights; }

  NORMA_DEVICE std::byte* buffer_at(int slot) const { return buffers() + slot * product_.buffer_bytes; }

  template <class Chunk>
  NORMA_DEVICE std::byte* weights_at(int slot) const {
    return buffer_at(slot) + product_.weights_offset + warp() * Chunk::bytes(matrix());
  }

  /// Each warp fetches its weights, and each of the first ones half a plane. Columns with no entry keep what
  /// they held, and go unused.
  template <class Chunk, int slabs>
  NORMA_DEVICE void fetch_chunk(int chunk, int slot) const {
    if (!is_fetching_lane()) return;
    const int bytes = Chunk::bytes(matrix());
    fetch<false>(weights_at<Chunk>(slot), tile_ + chunk * bytes, bytes, signal_of(slot));
    const int halves = 2 * product_.input.planes;
    if (warp() >= halves) return;
    fetch<false>(buffer_at(slot) + SlabSums<slabs>::offset_of(0, warp(), 0),
                 product_.staged.at(chunk * halves + warp()) + group_.first * Slab::column_bytes,
                 group_.count * Slab::column_bytes, signal_of(slot));
  }

  template <class Chunk, int slabs>
  NORMA_DEVICE void multiply(SlabSums<slabs>& totals) const {
    ChunkOrder order = own_order();
    ChunkOrder fetching = order;
    Ring filled{product_.depth};
    const auto fetch_next = [&] {
      if (fetching.has_ended()) return;
      fetch_chunk<Chunk, slabs>(fetching.chunk, filled.slot);
      fetching.advance();
      filled.advance();
    };
    // With two slabs the second four warps run half a turn behind, so that they unpack while the first
    // multiply. Past a chunk's barrier they may still be using the last one's buffer.
    const bool is_behind = slabs == 2 && warp() >= 4;
    NORMA_DEVICE_ROLLED for (int i = slabs; i < product_.depth; ++i) fetch_next();
    const auto meet = [] { slabs == 2 ? sync_block_apart() : sync_block(); };
    if (is_behind) meet();

    SlabSums<slabs> sums;
    Ring used{product_.depth};
    NORMA_DEVICE_ROLLED for (int slice = order.slice; slice < order.end; ++slice) {
      NORMA_DEVICE_ROLLED do {
        await_signal(signal_of(used.slot), used.parity);
        const Chunk chunk(weights_at<Chunk>(used.slot), matrix());
        Unpacked<Chunk::planes> weights{
            {chunk.quarter(0), chunk.quarter(1), chunk.quarter(2), chunk.quarter(3)}};
        weights.pin_all();
        if (!is_behind) meet();
        // Group mmas would be made to wait for one another in a kernel that has calls.
        compact ? sums.add(weights, buffer_at(used.slot)) : sums.start(weights, buffer_at(used.slot));
        fetch_next();
        order.advance();
        used.advance();
        if (is_behind && !order.has_ended()) meet();
        if constexpr (!compact) await_group_mmas();
        weights.pin_all();
      }
      while (order.slice == slice);
      sums.move_to(totals);
    }
  }

  /// The totals go through shared memory, so that neighbouring lanes write neighbouring outputs.
  template <int slabs>
  NORMA_DEVICE void make_sums() const {
    SlabSums<slabs> totals;
    with_chunks_of<compact>(matrix(), [&]<class Chunk>(std::type_identity<Chunk>) {
      if constexpr (Chunk::planes * slabs == (medium ? 1 : 2)) multiply<Chunk>(totals);
    });
    sync_block();
    NORMA_DEVICE_UNROLL for (int i = 0; i < SlabSums<slabs>::count; ++i) {
      store(sums_of(i / 4 * 8 + lane() % 4 * 2 + i % 2) + warp() * tile_outputs + i % 4 / 2 * 8 + lane() / 4,
            totals[i]);
    }
  }

  NORMA_DEVICE void write_slice_sums() const {
    const int across = warps() * tile_outputs / 4;
    const int own = thread() % across * 4;
    if (first_pair_ + own / (2 * tile_outputs) >= output_.pairs()) return;
    for (int i = thread() / across; i < group_.count; i += threads() / across) {
      float* to = product_.slice_sums_of(block_z(), group_.first + i) + first_pair_ * 2 * tile_outputs + own;
      store(reinterpret_cast<Quad*>(to), load(reinterpret_cast<const Quad*>(sums_of(i) + own)));
    }
  }

  /// A thread finishes `count` outputs for every so many entries.
  template <int count>
  NORMA_DEVICE void finish() const {
    using Values = Vector<float, count>;
    const int in_pair = output_.pair_outputs();
    const int across = warps() / 2 * in_pair / count;
    const int own = thread() % across * count;
    const int index = first_pair_ * in_pair + own;
    if (index >= output_.outputs) return;
    const int place = own / in_pair * 2 * tile_outputs + own % in_pair;
    const Finisher<count> finisher(output_, group_.matrix, index);
    Team{thread() / across, threads() / across}.sweep<1, 8>(
        group_.count, [&](int i) { return finisher.addend(load(entries() + i)); },
        [&](int i, Values addend) {
          const auto sums = [&](int at) { return load(reinterpret_cast<const Values*>(sums_of(i) + at)); };
          finisher.write(load(entries() + i), load(units() + i), sums(place),
                         output_.gated ? sums(place + tile_outputs) : Values{}, addend);
        });
  }

  const SlabProduct& product_;
  const ProductOutput& output_;
  Group group_;
  int first_pair_;
  const std::byte* tile_;  // A warp past the last pair repeats it, since a group mma needs all four.
};

NORMA_DEVICE void run(const MediumProduct& product) { SlabBlock<true>::run(product); }
NORMA_DEVICE void run(const CompactMediumProduct& product) { SlabBlock<true, true>::run(product); }
NORMA_DEVICE void run(const WideProduct& product) { SlabBlock<false>::run(product); }

NORMA_DEVICE void run(const AddSlices& product) {
  const ProductOutput& output = product.outputs[0];
  const int index = block_y() * threads() + thread();
  const Finisher<1> finisher(output, 0, lesser(index, output.outputs - 1));
  take_turn();
  if (index >= output.outputs) return;
  const int place = output.gated ? 2 * index - index % tile_outputs : index;
  const Vector<float, 1> addend = finisher.addend(block_x());
  const float unit = load(product.staged.units + block_x());
  float sums[2] = {};
  NORMA_DEVICE_UNROLL for (int i = 0; i < 2 * max_warps; ++i) {
    if (i / 2 < product.input.slices() && (i % 2 == 0 || output.gated))
      sums[i % 2] += load(product.slice_sums_of(i / 2, block_x()) + place + i % 2 * tile_outputs);
  }
  finisher.write(block_x(), unit, {sums[0]}, {sums[1]}, addend);
}

}  // namespace norma::cuda

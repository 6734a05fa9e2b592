#pragma once

// Products for a few tokens, where the time goes on reading weights. A block's fetcher keeps a ring in shared
// memory full of them, and starts to before the last kernel has ended. Up to 8 tokens share each mma.

#include "backends/cuda/kernels/compact_chunks.h"
#include "backends/cuda/kernels/product_ends.h"
#include "backends/cuda/kernels/routing.h"

namespace norma::cuda {

struct RingPlace : Ring {
  NORMA_DEVICE std::byte* filled() const {
    return shared_memory() + NarrowProduct::signals_offset + 16 * slot;
  }
  NORMA_DEVICE std::byte* emptied() const { return filled() + 8; }

  /// Those of a slot's first or second tile.
  NORMA_DEVICE std::byte* chunks(int tile, int chunk_bytes) const {
    return shared_memory() + NarrowProduct::ring_offset +
           (slot * NarrowProduct::tiles_in_slot(chunk_bytes) + tile) * warps() * chunk_bytes;
  }
};

class NarrowBlock {
 public:
  NORMA_DEVICE explicit NarrowBlock(const NarrowProduct& product)
      : product_(product),
        share_(Share::of(product)),
        first_entry_(block_x() * product.entries_in_block),
        entries_(lesser(product.entries_in_block, product.entries - first_entry_)),
        pairs_(pace().pairs + (share_.block < pace().extra ? 1 : 0)),
        place_{{pace().slots}} {}

  template <bool compact>
  NORMA_DEVICE void run() {
    make_signals(shared_memory() + NarrowProduct::signals_offset, place_.slots,
                 NarrowProduct::tiles_in_slot(weights().chunk_bytes));
    if (product_.choices.data != nullptr) {
      await_turn();
      matrix_ = expert_of(product_.choices, first_entry_);
    }
    if (thread() >= threads()) {  // They must not await their turn, which would hold up their whole warp.
      if (is_fetching_lane()) fetch_weights();
      return;
    }
    prefetch_norm(product_.input);
    Ending ending = ending_of(0);
    await_turn();
    Vector<float, 1> addend = addend_of(ending);
    find_vectors();
    NORMA_DEVICE_ROLLED for (int done = 0;;) {
      const int pairs = lesser(1 << product_.round_shift, pairs_ - done);
      with_chunks_of<compact>(weights(),
                              [&]<class Chunk>(std::type_identity<Chunk>) { multiply<Chunk>(pairs); });
      sync_block();
      finish(ending, addend);
      done += pairs;
      if (done == pairs_) break;
      ending = ending_of(done);
      addend = addend_of(ending);
      sync_block();
    }
  }

 private:
  static constexpr int sums_in_pair = 2 * tile_outputs;

  NORMA_DEVICE const PackedMatrix& weights() const { return share_.output.linears[0].weights; }
  NORMA_DEVICE const NarrowProduct::Pace& pace() const { return product_.paces[share_.index]; }
  NORMA_DEVICE int pair_at(int index) const { return share_.block + index * share_.blocks; }

  /// Little is asked for at a time, since all other loads would queue behind more. The next kernel starts
  /// when this one has asked for all its weights, so that its own come right after.
  NORMA_DEVICE void fetch_weights() const {
    const int chunk_bytes = weights().chunk_bytes;
    const int chunks = product_.input.chunks;
    const int tiles = NarrowProduct::tiles_in_slot(chunk_bytes);
    int fetched = 0;
    RingPlace next = place_;
    RingPlace oldest = place_;
    NORMA_DEVICE_ROLLED for (int index = 0; index < pairs_; ++index) {
      const std::byte* first = chunks_of(product_, share_.output, matrix_, pair_at(index), 0);
      const std::byte* second = chunks_of(product_, share_.output, matrix_, pair_at(index), 1);
      NORMA_DEVICE_ROLLED for (int step = 0; step / 2 * warps() < chunks; step += tiles, next.advance()) {
        const int chunk = step / 2 * warps();
        const int bytes = lesser(warps(), chunks - chunk) * chunk_bytes;
        if (++fetched > pace().slots_in_flight) {
          await_signal(oldest.filled(), oldest.parity);
          oldest.advance();
        }
        await_signal(next.emptied(), next.parity ^ 1);
        fetch<true>(next.chunks(0, chunk_bytes), (step % 2 == 0 ? first : second) + chunk * chunk_bytes,
                    bytes, next.filled());
        if (tiles == 2)
          fetch<true>(next.chunks(1, chunk_bytes), second + chunk * chunk_bytes, bytes, next.filled());
      }
    }
    let_next_start();
    for (int left = lesser(fetched, pace().slots_in_flight); left > 0; --left, oldest.advance())
      await_signal(oldest.filled(), oldest.parity);  // A copy must not outlive its thread.
  }

  NORMA_DEVICE void find_vectors() {
    Staged staged = product_.staged;
    int first = product_.sharers > 1 ? first_entry_ / product_.sharers : first_entry_;
    if (staged.data == nullptr) {
      staged = {shared_memory() + product_.vectors_offset, as<float>(shared_memory() + reduction_bytes),
                product_.vector_stride()};
      NORMA_DEVICE_ROLLED for (int i = 0; i < entries_; ++i)
          stage_vector<false>(product_.input, part_of(product_.input.x, product_.input.size, first + i),
                              ByLanes{staged.at(i), staged.units + i});
      first = 0;
      sync_warp();  // Each warp has staged its own slice.
    }
    units_ = staged.units + first;
    vector_ = staged.at(first + lesser(lane() / 4, entries_ - 1)) + offset_by_lanes(lane() % 4 * lane_inputs);
  }

  template <int planes>
  NORMA_DEVICE void read_activations(ActivationQuarter<planes> (&quarters)[4], int chunk) const {
    const std::byte* from = vector_ + chunk * planes * activation_chunk_bytes;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4 * planes; ++i) {
      quarters[i % 4].words[i / 4] =
          load(as<Words>(from + i / 4 * activation_chunk_bytes + offset_by_lanes(i % 4 * 8)));
    }
  }

  NORMA_DEVICE float* sums_of(int pair, int entry, int slice) const {
    return as<float>(shared_memory() + product_.sums_offset) +
           ((pair * entries_ + entry) * warps() + slice) * sums_in_pair;
  }

  /// Adds this warp's chunks of the next slot's tiles, if it `has` any. Two chains of mmas hide each other's
  /// waits.
  template <class Chunk, int count>
  NORMA_DEVICE void add_slot(float (*sums)[4], const ActivationQuarter<Chunk::planes> (&activations)[4],
                             bool has) {
    await_signal(place_.filled(), place_.parity);
    const auto own = [&](int tile) {
      const int bytes = Chunk::bytes(weights());
      return Chunk(place_.chunks(tile, bytes) + warp() * bytes, weights());
    };
    if constexpr (is_compact<Chunk>) {  // There are no registers for both.
      NORMA_DEVICE_UNROLL for (int tile = 0; tile < count; ++tile) {
        if (!has) break;
        const Chunk chunk = own(tile);
        NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i)
            accumulate(sums[tile], chunk.quarter(i), activations[i]);
      }
    } else if (has) {
      const Chunk chunks[2] = {own(0), own(count - 1)};
      NORMA_DEVICE_UNROLL for (int i = 0; i < 4 * count; ++i) {
        accumulate(sums[i % count], chunks[i % count].quarter(i / count), activations[i / count]);
      }
    }
    // No sooner: a signal can overtake loads whose values have not been used.
    raise_signal(place_.emptied());
    place_.advance();
  }

  template <class Chunk>
  NORMA_DEVICE void multiply(int pairs) {
    constexpr int together = Chunk::tiles_in_slot;
    const int chunks = product_.input.chunks;
    NORMA_DEVICE_ROLLED for (int pair = 0; pair < pairs; ++pair) {
      float sums[2][4] = {};
      NORMA_DEVICE_ROLLED for (int chunk = warp(); chunk - warp() < chunks; chunk += warps()) {
        ActivationQuarter<Chunk::planes> activations[4];
        read_activations(activations, chunk < chunks ? chunk : warp());
        if (product_.staged.data != nullptr) {
          const std::byte* next = vector_ + (chunk + warps() < chunks ? chunk + warps() : warp()) *
                                                Chunk::planes * activation_chunk_bytes;
          prefetch_near(next + lane() % 2 * 128);
        }
        NORMA_DEVICE_UNROLL for (int tile = 0; tile < 2; tile += together) {
          add_slot<Chunk, together>(sums + tile, activations, chunk < chunks);
        }
      }
      NORMA_DEVICE_UNROLL for (int i = 0; i < 8; ++i) {
        const int entry = lane() % 4 * 2 + i % 2;
        if (entry < entries_)
          store(sums_of(pair, entry, warp()) + i / 2 * 8 + lane() / 4, sums[i / 4][i % 4]);
      }
    }
  }

  /// A lane finishes one output of one of a round's pairs, for every so many entries.
  struct Ending {
    Finisher<1> finisher;
    int entry;  // `entries_` if it has none.
  };

  NORMA_DEVICE int own_pair() const { return warp() & ((1 << product_.round_shift) - 1); }
  NORMA_DEVICE int entry_step() const { return warps() >> product_.round_shift; }

  NORMA_DEVICE Ending ending_of(int first_pair) const {
    const ProductOutput& output = share_.output;
    const int index = pair_at(first_pair + own_pair()) * output.pair_outputs() + lane();
    const int entry = warp() >> product_.round_shift;
    const bool has_any = entry < entry_step() && lane() < output.pair_outputs() && index < output.outputs;
    return {{output, matrix_, lesser(index, output.outputs - 1)}, has_any ? entry : entries_};
  }

  NORMA_DEVICE Vector<float, 1> addend_of(const Ending& ending) const {
    return ending.entry < entries_ ? ending.finisher.addend(first_entry_ + ending.entry) : Vector<float, 1>{};
  }

  NORMA_DEVICE void finish(Ending ending, Vector<float, 1> addend) const {
    NORMA_DEVICE_ROLLED while (ending.entry < entries_) {
      const int entry = ending.entry;
      ending.entry += entry_step();
      const Vector<float, 1> next_addend = addend_of(ending);
      const float* own = sums_of(own_pair(), entry, 0);
      float sum = 0;
      float second = 0;  // Unused without a gate.
      NORMA_DEVICE_UNROLL for (int slice = 0; slice < max_warps; ++slice) {
        if (slice < warps()) sum += load(own + slice * sums_in_pair + lane());
        if (slice < warps()) second += load(own + slice * sums_in_pair + (lane() | tile_outputs));
      }
      ending.finisher.write(first_entry_ + entry, load(units_ + entry), {sum}, {second}, addend);
      addend = next_addend;
    }
  }

  const NarrowProduct& product_;
  Share share_;
  int first_entry_;
  int entries_;
  int pairs_;  // Of this block.
  RingPlace place_;
  int matrix_ = 0;
  const float* units_ = nullptr;
  const std::byte* vector_ = nullptr;  // This lane's first inputs.
};

NORMA_DEVICE void run(const NarrowProduct& product) { NarrowBlock(product).run<false>(); }
NORMA_DEVICE void run(const CompactNarrowProduct& product) { NarrowBlock(product).run<true>(); }

}  // namespace norma::cuda

#pragma once

// Attention without tensor cores: for a cache of floats, for selected keys, and for compressed blocks.

#include "backends/cuda/kernels/cache.h"
#include "backends/cuda/kernels/softmax.h"
#include "backends/cuda/kernels/visible.h"

namespace norma::cuda {

/// One head of a paged cache. A place counts entries from the start of the cache.
struct CachedEntries {
  const AttentionArguments& attention;
  Row row;
  int head;

  NORMA_DEVICE int place_of(int position) const {
    const Slot slot = slot_of(attention.batch, row, position);
    return slot.page * plan::page_size + slot.index;
  }
  NORMA_DEVICE float product(const float* query, int place) const {
    return dot_with_key(query, attention.cache, head, {place / plan::page_size, place % plan::page_size});
  }
  NORMA_DEVICE float value(int place, int column) const {
    const Cache& cache = attention.cache;
    const std::byte* values = cache.head_of(cache.values, place / plan::page_size, head);
    return load_cached(cache.values, values, place % plan::page_size, column);
  }
};

/// The same for blocks, whose rows are both keys and values.
struct BlockEntries {
  const BlockAttention& attention;
  Row row;

  NORMA_DEVICE int place_of(int block) const {
    return place_of_block(attention.of_blocks, row, attention.blocks, block);
  }
  NORMA_DEVICE float product(const float* query, int place) const {
    return dot_with_block(query, attention.blocks, place);
  }
  NORMA_DEVICE float value(int place, int column) const { return load(attention.blocks.row(place) + column); }
};

/// The query of block (row, head). In each round a thread scores one key, and then mixes its own columns.
class PlainQuery {
 public:
  NORMA_DEVICE PlainQuery(const AttentionArguments& attention, bool is_unknown)
      : attention_(attention),
        columns_(attention.cache.values.size),
        query_(attention.queries.row(block_x()) + block_y() * attention.cache.keys.size),
        out_(attention.out.row(block_x()) + block_y() * columns_) {
    softmax_.start(attention, block_y());
    for (int column = thread(); column < columns_; column += threads())
      store(out_ + column, is_unknown ? float_of(nan_bits) : 0);
  }

  template <class Entries>
  NORMA_DEVICE void attend(const Entries& entries, const Visible& visible) {
    for (int first = 0; first < visible.count(); first += threads()) {
      const int count = lesser(threads(), visible.count() - first);
      if (thread() < count) {
        const int place = entries.place_of(visible[first + thread()]);
        const float score = entries.product(query_, place) * attention_.scale;
        store(scores() + thread(), attention_.cap != 0 ? soft_capped(score, attention_.cap) : score);
        store(places() + thread(), place);
      }
      const Softmax::Shares shares = weigh(count);
      for (int column = thread(); column < columns_; column += threads()) {
        float mixed = 0;
        for (int i = 0; i < count; ++i)
          mixed = fmaf(load(weights() + i), entries.value(load(places() + i), column), mixed);
        store(out_ + column, shares.fold(load(out_ + column), mixed));
      }
      sync_block();
    }
  }

  NORMA_DEVICE void finish() const {
    for (int column = thread(); column < columns_; column += threads())
      store(out_ + column, load(out_ + column) * softmax_.factor());
  }

 private:
  NORMA_DEVICE static float* scores() { return as<float>(shared_memory()); }
  NORMA_DEVICE static float* weights() { return scores() + threads(); }
  NORMA_DEVICE static int* places() { return as<int>(shared_memory()) + 2 * threads(); }

  /// Turns a round's scores into weights. Each warp finds their top and their sum for itself.
  NORMA_DEVICE Softmax::Shares weigh(int count) {
    sync_block();
    float top = lowest_float;
    for (int i = lane(); i < count; i += warp_size) top = greater(top, load(scores() + i));
    top = top_of_lanes(top);
    if (thread() < count) store(weights() + thread(), expf(load(scores() + thread()) - top));
    sync_block();
    float sum = 0;
    for (int i = lane(); i < count; i += warp_size) sum += load(weights() + i);
    return softmax_.add(top, sum_of_lanes(sum));
  }

  const AttentionArguments& attention_;
  int columns_;
  const float* query_;
  float* out_;
  Softmax softmax_;
};

NORMA_DEVICE Visible visible_keys(const AttentionArguments& attention, const Row& row,
                                  const Place& selection) {
  const int first = attention.first_key(row);
  return {first, attention.last_key(row) - first + 1, selection, block_x()};
}

NORMA_DEVICE void run(const PlainAttention& attention) {
  take_turn();
  const Row row = load(attention.batch.rows + block_x());
  const Visible keys = visible_keys(attention, row, attention.selection);
  PlainQuery query(attention, keys.are_unknown());
  query.attend(CachedEntries{attention, row, block_y() / attention.group}, keys);
  query.finish();
}

NORMA_DEVICE void run(const BlockAttention& attention) {
  take_turn();
  const Row row = load(attention.batch.rows + block_x());
  const Visible blocks(0, (row.position + 1) / attention.blocks.size, attention.selection, block_x());
  PlainQuery query(attention, blocks.are_unknown());
  query.attend(CachedEntries{attention, row, 0}, visible_keys(attention, row, {}));
  query.attend(BlockEntries{attention, row}, blocks);
  query.finish();
}

}  // namespace norma::cuda

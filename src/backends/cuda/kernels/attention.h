#pragma once

// Each page of keys gives a result of its own, and a query's results are folded in order. One warp may do
// that as it goes, or many warps may take a page each and MergePages fold them after. The bits are the same.

#include "backends/cuda/kernels/cache.h"

namespace norma::cuda {

/// The running softmax of one query.
class Softmax {
 public:
  struct Shares {
    float old;
    float added;

    NORMA_DEVICE float fold(float total, float more) const { return fmaf(more, added, total * old); }
  };

  NORMA_DEVICE void start(const AttentionArguments& attention, int head) {
    if (attention.sinks == nullptr) return;
    top_ = load(attention.sinks + head);
    sum_ = 1;
  }

  /// Takes keys whose weights, relative to the score `top`, add up to `sum`. Hidden keys change nothing.
  NORMA_DEVICE Shares add(float top, float sum) {
    const float highest = greater(top_, top);
    const Shares shares{fast_exp(top_ - highest), fast_exp(top - highest)};
    top_ = highest;
    sum_ = shares.fold(sum_, sum);
    return shares;
  }

  /// What turns a total into the result.
  NORMA_DEVICE float factor() const { return 1 / sum_; }

 private:
  float top_ = lowest_float;
  float sum_ = 0;
};

/// A warp's 16 queries: the heads that share a cached head, token after token. Lane 4g + t has g and g + 8.
class QueryTile {
 public:
  NORMA_DEVICE static void run(const TiledAttention& attention) {
    await_turn();
    const bool split = attention.results.data != nullptr;
    const int pages = split ? attention.results.pages : 1;
    const int unit = block_x() * warps() + warp();
    const Run span = load(attention.batch.runs + block_z());
    const int first = unit / pages * size;
    const int last = lesser(first + size, span.count * attention.group()) - 1;
    if (first > last) return;

    const Row first_row = load(attention.batch.rows + span.first + first / attention.group());
    const int last_key =
        attention.last_key(load(attention.batch.rows + span.first + last / attention.group()));
    const int first_page = attention.first_key(first_row) / plan::page_size + unit % pages;
    const int last_page = last_key / plan::page_size;
    if (first_page > last_page) return;

    const int* page_table = attention.batch.pages + first_row.pages;
    QueryTile tile(attention);
    tile.prefetch_page(load(page_table + first_page));
    NORMA_DEVICE_UNROLL for (int r = 0; r < 2; ++r)
        tile.take_query(r, span, first + lane() / 4 + 8 * r, last);
    for (int page = first_page; page <= (split ? first_page : last_page); ++page) {
      if (!split && page < last_page) tile.prefetch_page(load(page_table + page + 1));
      tile.attend(page, load(page_table + page), last_key);
    }
    tile.write(first_page);
  }

 private:
  static constexpr int size = TiledAttention::queries_in_tile;
  static constexpr int eights = TiledAttention::columns / 8;

  struct Query {
    bool exists;  // If not, it repeats the last one.
    int row;
    int head;
    int first_key;
    int last_key;
    float unit;
    Softmax softmax;
    float page_top;
    float page_sum;
  };

  NORMA_DEVICE explicit QueryTile(const TiledAttention& attention)
      : attention_(attention),
        head_(block_y() % attention.cache.heads),
        first_column_(block_y() / attention.cache.heads * TiledAttention::columns),
        columns_(lesser(TiledAttention::columns, attention.cache.values.padded_size() - first_column_)) {}

  NORMA_DEVICE const std::byte* keys_of(int page) const {
    return attention_.cache.head_of(attention_.cache.keys, page, head_);
  }

  NORMA_DEVICE const std::byte* values_of(int page) const {
    return attention_.cache.head_of(attention_.cache.values, page, head_) +
           2 * Cache::value_index(0, first_column_);
  }

  /// Those of this lane's 16 keys.
  struct Units {
    Quad quads[4];

    NORMA_DEVICE float operator[](int i) const { return quads[i / 4][i % 4]; }
  };

  NORMA_DEVICE const std::byte* units_of(const CachePart& part, int page) const {
    return attention_.cache.head_of(part, page, head_) + part.units_offset();
  }

  NORMA_DEVICE Units read_units(const CachePart& part, int page) const {
    Units units;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
      units.quads[i] = load(as<Quad>(units_of(part, page)) + lane() % 4 * 4 + i);
    }
    return units;
  }

  NORMA_DEVICE void prefetch_page(int page) const {
    prefetch(keys_of(page), static_cast<int>(attention_.cache.keys.head_bytes()));
    prefetch(values_of(page), 2 * plan::page_size * columns_);
    prefetch(units_of(attention_.cache.values, page), attention_.cache.values.units_bytes());
  }

  /// Where this lane keeps its 8 halves of query r from the 32 columns at `column`.
  NORMA_DEVICE Words* halves_of(int r, int column) const {
    return as<Words>(shared_memory() + warp() * attention_.warp_bytes()) + (column / 16 + r) * warp_size +
           lane();
  }

  NORMA_DEVICE void take_query(int r, const Run& span, int index, int last) {
    Query& query = queries_[r];
    query.exists = index <= last;
    query.row = span.first + lesser(index, last) / attention_.group();
    query.head = head_ * attention_.group() + lesser(index, last) % attention_.group();
    const Row row = load(attention_.batch.rows + query.row);
    query.first_key = attention_.first_key(row);
    query.last_key = attention_.last_key(row);
    query.softmax.start(attention_, query.head);

    const CachePart& keys = attention_.cache.keys;
    const float* x = attention_.queries.row(query.row) + query.head * keys.size;
    uint32_t largest = 0;
    for (int at = lane() % 4 * 8; at < keys.size; at += 32)
      largest =
          largest_bits(largest_bits(largest, load_quad(x, at, keys.size)), load_quad(x, at + 4, keys.size));
    largest = top_of_lanes<4>(largest);
    query.unit = float_of(unit_bits(largest));
    const float inverse = float_of(inverse_unit_bits(largest));
    for (int column = 0; column < keys.size; column += 32) {
      Words halves;
      NORMA_DEVICE_UNROLL for (int i = 0; i < 2; ++i) {
        const Quad quad = load_quad(x, column + lane() % 4 * 8 + 4 * i, keys.size);
        halves[2 * i] = to_halves(quad[0] * inverse, quad[1] * inverse);
        halves[2 * i + 1] = to_halves(quad[2] * inverse, quad[3] * inverse);
      }
      store(halves_of(r, column), halves);
    }
  }

  NORMA_DEVICE void multiply_keys(float (&products)[8][4], const std::byte* keys) const {
    for (int column = 0; column < attention_.cache.keys.size; column += 32) {
      Words b[8];
      NORMA_DEVICE_UNROLL for (int i = 0; i < 8; ++i) {
        b[i] = load(as<Words>(keys + 2 * Cache::key_index(8 * i, column)) + lane());
      }
      const Words upper = load(halves_of(0, column));
      const Words lower = load(halves_of(1, column));
      NORMA_DEVICE_UNROLL for (int at = 0; at < 4; at += 2) {
        const uint32_t a[4] = {upper[at], lower[at], upper[at + 1], lower[at + 1]};
        NORMA_DEVICE_UNROLL for (int i = 0; i < 8; ++i) mma(products[i], a, b[i][at], b[i][at + 1]);
      }
    }
  }

  /// Turns query r's products into weights. `first_key` is that of this lane's first.
  NORMA_DEVICE void weigh(float (&products)[8][4], int r, int first_key, const Units& units) {
    Query& query = queries_[r];
    const auto score = [&](int i) -> float& { return products[i / 2][2 * r + i % 2]; };
    NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) {
      score(i) = score(i) * (query.unit * units[i]) * attention_.scale;
    }
    if (attention_.cap != 0) {
      NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) score(i) = soft_capped(score(i), attention_.cap);
    }
    float top = lowest_float;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) {
      const int key = first_key + i / 2 * 8 + i % 2;
      if (key < query.first_key || key > query.last_key) score(i) = -infinity;
      top = greater(top, score(i));
    }
    top = top_of_lanes<4>(top);
    float sum = 0;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) sum += score(i) = fast_exp(score(i) - top);
    query.page_top = top;
    query.page_sum = sum_of_lanes<4>(sum);
  }

  /// Moves the values' units into query r's weights, and returns the unit of those. A hidden key's weight
  /// stays 0, as every unit is finite.
  NORMA_DEVICE static float take_in_units(float (&weights)[8][4], int r, const Units& units) {
    const auto weight = [&](int i) -> float& { return weights[i / 2][2 * r + i % 2]; };
    float top = 0;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) top = greater(top, weight(i) *= units[i]);
    const uint32_t largest = bits_of(top_of_lanes<4>(top));
    NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) weight(i) *= float_of(inverse_unit_bits(largest));
    return float_of(unit_bits(largest));
  }

  /// `page` counts from the start of the sequence, and `place` from the start of the cache.
  NORMA_DEVICE void attend(int page, int place, int last_key) {
    const int first_key = page * plan::page_size + lane() % 4 * 2;
    float scores[8][4] = {};
    const Units key_units = read_units(attention_.cache.keys, place);
    multiply_keys(scores, keys_of(place));
    const Units value_units = read_units(attention_.cache.values, place);
    Softmax::Shares shares[2];
    float units[2];
    NORMA_DEVICE_UNROLL for (int r = 0; r < 2; ++r) {
      weigh(scores, r, first_key, key_units);
      units[r] = take_in_units(scores, r, value_units);
      shares[r] = attention_.results.data != nullptr
                      ? Softmax::Shares{0, 1}
                      : queries_[r].softmax.add(queries_[r].page_top, queries_[r].page_sum);
    }

    uint32_t weights[4][4];
    uint32_t written[8];  // The rest of a page may hold an old NaN, which a weight of 0 would not hide.
    NORMA_DEVICE_UNROLL for (int i = 0; i < 8; ++i) {
      weights[i / 2][i % 2 * 2] = to_halves(scores[i][0], scores[i][1]);
      weights[i / 2][i % 2 * 2 + 1] = to_halves(scores[i][2], scores[i][3]);
      const int key = first_key + 8 * i;
      written[i] = key < last_key ? 0xFFFFFFFF : key == last_key ? 0xFFFF : 0;
    }

    const Words* values = as<Words>(values_of(place)) + lane();
    NORMA_DEVICE_UNROLL for (int first = 0; first < eights; first += 4) {
      if (8 * first >= columns_) break;
      Words b[8];
      NORMA_DEVICE_UNROLL for (int i = 0; i < 8; ++i) b[i] = load(values + (2 * first + i) * warp_size);
      NORMA_DEVICE_UNROLL for (int eight = 0; eight < 4; ++eight) {
        float mixed[4] = {};
        NORMA_DEVICE_UNROLL for (int step = 0; step < 4; ++step) {
          const Words& words = b[2 * eight + step / 2];
          mma(mixed, weights[step], words[step % 2 * 2] & written[2 * step],
              words[step % 2 * 2 + 1] & written[2 * step + 1]);
        }
        NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
          totals_[first + eight][i] = shares[i / 2].fold(totals_[first + eight][i], mixed[i] * units[i / 2]);
        }
      }
    }
  }

  NORMA_DEVICE void write(int page) const {
    const int value_size = attention_.cache.values.size;
    const bool split = attention_.results.data != nullptr;
    NORMA_DEVICE_UNROLL for (int r = 0; r < 2; ++r) {
      const Query& query = queries_[r];
      const int own_page = page - query.first_key / plan::page_size;
      if (!query.exists || (split && own_page < 0)) continue;
      float* out = attention_.out.row(query.row) + query.head * value_size;
      if (split) {
        out = attention_.results.of(attention_, query.row, query.head, own_page) + 2;
        if (first_column_ == 0 && lane() % 4 == 0) {
          store(out - 2, query.page_top);
          store(out - 1, query.page_sum);
        }
      }
      const float factor = split ? 1 : query.softmax.factor();
      NORMA_DEVICE_UNROLL for (int i = 0; i < 2 * eights; ++i) {
        const int column = first_column_ + i / 2 * 8 + lane() % 4 * 2 + i % 2;
        if (column < value_size) store(out + column, totals_[i / 2][2 * r + i % 2] * factor);
      }
    }
  }

  const TiledAttention& attention_;
  int head_;  // Of the cache.
  int first_column_;
  int columns_;
  Query queries_[2] = {};
  float totals_[eights][4] = {};
};

NORMA_DEVICE void run(const TiledAttention& attention) { QueryTile::run(attention); }

NORMA_DEVICE void run(const MergePages& attention) {
  await_turn();
  struct Result {
    float top, sum, value;
  };
  const int value_size = attention.cache.values.size;
  const Row row = load(attention.batch.rows + block_x());
  const int pages =
      attention.last_key(row) / plan::page_size - attention.first_key(row) / plan::page_size + 1;
  for (int column = thread(); column < value_size; column += threads()) {
    Softmax softmax;
    softmax.start(attention, block_y());
    float total = 0;
    const auto read = [&](int page) {
      const float* result = attention.results.of(attention, block_x(), block_y(), page);
      return Result{load(result), load(result + 1), load(result + 2 + column)};
    };
    Team{0, 1}.sweep<1, 16>(pages, read, [&](int, const Result& page) {
      total = softmax.add(page.top, page.sum).fold(total, page.value);
    });
    store(attention.out.row(block_x()) + block_y() * value_size + column, total * softmax.factor());
  }
}

NORMA_DEVICE void run(const PlainAttention& attention) {
  await_turn();
  const Cache& cache = attention.cache;
  const Row row = load(attention.batch.rows + block_x());
  const int head = block_y() / attention.group();
  const float* query = attention.queries.row(block_x()) + block_y() * cache.keys.size;
  float* out = attention.out.row(block_x()) + block_y() * cache.values.size;
  float* weights = as<float>(shared_memory());
  int* places = as<int>(shared_memory()) + warp_size;

  const float* selected = attention.selection.row(block_x());
  int count = attention.last_key(row) - attention.first_key(row) + 1;
  float start = 0;
  if (selected != nullptr) {
    count = lesser(count, attention.selection.width);
    if (!(load(selected) >= 0)) count = 0, start = load(selected);  // The selection met NaN.
  }

  Softmax softmax;
  softmax.start(attention, block_y());
  for (int column = lane(); column < cache.values.size; column += warp_size) store(out + column, start);
  for (int first = 0; first < count; first += warp_size) {
    const int index = first + lane();
    float score = -infinity;
    if (index < count) {
      const int key =
          selected != nullptr ? static_cast<int>(load(selected + index)) : attention.first_key(row) + index;
      const Slot slot = slot_of(attention.batch, row, key);
      score = dot_with_key(query, cache, head, slot) * attention.scale;
      if (attention.cap != 0) score = soft_capped(score, attention.cap);
      store(places + lane(), slot.page * plan::page_size + slot.index);
    }
    const float top = top_of_lanes(greater(lowest_float, score));
    const float weight = expf(score - top);
    store(weights + lane(), weight);
    const Softmax::Shares shares = softmax.add(top, sum_of_lanes(weight));
    sync_warp();
    for (int column = lane(); column < cache.values.size; column += warp_size) {
      float mixed = 0;
      for (int i = 0; i < lesser(warp_size, count - first); ++i) {
        const int place = load(places + i);
        const std::byte* values = cache.head_of(cache.values, place / plan::page_size, head);
        const int slot = place % plan::page_size;
        const float value = load_cached(cache.values, values, slot, Cache::value_index(slot, column));
        mixed = fmaf(load(weights + i), value, mixed);
      }
      store(out + column, shares.fold(load(out + column), mixed));
    }
    sync_warp();
  }
  for (int column = lane(); column < cache.values.size; column += warp_size)
    store(out + column, load(out + column) * softmax.factor());
}

}  // namespace norma::cuda

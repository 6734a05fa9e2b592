#pragma once

#include "backends/cuda/kernels/functions.h"
#include "backends/cuda/kernels/quads.h"
#include "backends/cuda/kernels/softmax.h"
#include "backends/cuda/kernels/staged_page.h"

namespace norma::cuda {

/// Of a tile's halves for 32 columns. Lane 4g + t has 8 of query g, and then 8 of query g + 8.
constexpr int band_bytes = 2 * 16 * warp_size;

/// Four lanes put a query into halves, and return its unit. A `usual` one is made of up to 32 aligned quads.
template <bool usual>
NORMA_DEVICE float stage_query(const float* from, int size, std::byte* halves) {
  const Quads<usual> quads{size};
  const auto x = hold<usual ? 8 : 4, !usual>({lane() % 4, 4}, (size + 31) & ~31,
                                             [&](int at) { return quads.read(from, at); });
  const uint32_t largest = top_of_lanes<4>(x.own_largest_bits());
  x.each([&](unsigned at, Quad quad) {
    store(as<Vector<uint32_t, 2>>(halves + at / 32 * band_bytes + at % 32 * 2),
          to_halves(quad, float_of(inverse_unit_bits(largest))));
  });
  return float_of(unit_bits(largest));
}

NORMA_DEVICE_CALL float stage_any_query(const float* from, int size, std::byte* halves) {
  return stage_query<false>(from, size, halves);
}

/// A warp's 16 queries: the heads that share a cached head, token after token. Lane 4g + t has g and g + 8.
/// The warp mixes `eights` times 8 of the page's columns, from `first_column`.
template <int eights>
class QueryTile {
 public:
  /// The span's queries from `first` to `last`, which may be fewer than 16, or none.
  NORMA_DEVICE QueryTile(const HalvesAttention& attention, const StagedPage& page, const Run& span, int first,
                         int last, int first_column)
      : attention_(attention),
        page_(page),
        count_(last + 1 - first),
        first_column_(first_column),
        halves_(shared_memory() + attention.queries_offset + warp() * attention.tile_bytes() +
                lane() / 4 * 64) {
    NORMA_DEVICE_UNROLL for (int r = 0; r < 2; ++r) {
      Query& query = queries_[r];
      const int index = lesser(first + lane() / 4 + 8 * r, last);
      query.row = span.first + index / attention.group;
      query.head = page.head * attention.group + index % attention.group;
      const Row row = load_constant(attention.batch.rows + query.row);
      query.first_key = attention.first_key(row);
      query.last_key = attention.last_key(row);
    }
  }

  NORMA_DEVICE void take_queries() {
    NORMA_DEVICE_UNROLL for (int r = 0; r < 2; ++r) {
      if (has(r)) take_query(r);
    }
  }

  /// `page` counts from the start of the sequence.
  NORMA_DEVICE void score(int page, const std::byte* keys) {
    if (!has(0)) return;
    multiply_keys(keys);
    const Units units(keys + attention_.cache.keys.halves_bytes());
    NORMA_DEVICE_UNROLL for (int r = 0; r < 2; ++r) {
      if (has(r)) weigh(r, page, units);
    }
  }

  NORMA_DEVICE void mix_values(int page) {
    if (!has(0)) return;
    const Units units(StagedPage::value_units());
    Softmax::Shares shares[2] = {{0, 1}, {0, 1}};
    uint32_t weights[4][4] = {};
    NORMA_DEVICE_UNROLL for (int r = 0; r < 2; ++r) {
      if (!has(r)) break;
      take_in_units(r, page, units, weights);
      const PageResults::Head& head = queries_[r].page;
      if (!is_split()) shares[r] = queries_[r].softmax.add(head.top, head.sum).in_unit(head.unit);
    }
    NORMA_DEVICE_UNROLL for (int first = 0; first < eights; first += 4) {
      if (first_column_ + 8 * first >= page_.columns) break;
      float mixed[4][4] = {};
      NORMA_DEVICE_UNROLL for (int i = 0; i < 8; ++i) {
        const int half = i / 4;
        uint32_t b[4];
        load_matrices<true>(b, StagedPage::values() + 2 * (Cache::index_of(lane(), i % 4 * 8) +
                                                           Cache::index_of(32 * half, 8 * first) +
                                                           first_column_ * plan::page_size));
        mma(mixed[i % 4], weights[2 * half], b[0], b[1]);
        mma(mixed[i % 4], weights[2 * half + 1], b[2], b[3]);
      }
      NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) {
        float& total = totals_[first + i / 4][i % 4];
        total = shares[i % 4 / 2].fold(total, mixed[i / 4][i % 4]);
      }
    }
  }

  /// `page` is the only one, if they are split.
  NORMA_DEVICE void write(int page) const {
    const int value_size = attention_.cache.values.size;
    NORMA_DEVICE_UNROLL for (int r = 0; r < 2; ++r) {
      const Query& query = queries_[r];
      const int own_page = page - query.first_key / plan::page_size;
      if (lane() / 4 + 8 * r >= count_ || (is_split() && own_page < 0)) continue;
      float* out = attention_.out.row(query.row) + query.head * value_size;
      if (is_split()) {
        out = attention_.results.of(attention_, query.row, query.head, own_page);
        if (page_.first_column + first_column_ == 0 && lane() % 4 == 0)
          store(reinterpret_cast<PageResults::Head*>(out), query.page);
        out += PageResults::head_floats;
      }
      const float factor = is_split() ? 1 : query.softmax.factor();
      const int first = page_.first_column + first_column_ + lane() % 4 * 2;
      if (value_size % 2 == 0) {
        NORMA_DEVICE_UNROLL for (int i = 0; i < eights; ++i) {
          const Vector<float, 2> pair{totals_[i][2 * r] * factor, totals_[i][2 * r + 1] * factor};
          if (first + 8 * i < value_size)
            store(reinterpret_cast<Vector<float, 2>*>(out + first + 8 * i), pair);
        }
      } else {
        NORMA_DEVICE_UNROLL for (int i = 0; i < 2 * eights; ++i) {
          const int column = first + i / 2 * 8 + i % 2;
          if (column < value_size) store(out + column, totals_[i / 2][2 * r + i % 2] * factor);
        }
      }
    }
  }

 private:
  /// One that does not exist repeats the last.
  struct Query {
    int row;
    int head;
    int first_key;
    int last_key;
    float scale;  // With its unit.
    Softmax softmax;
    PageResults::Head page;
  };

  /// Those of this lane's 16 keys.
  struct Units {
    Quad quads[4];

    NORMA_DEVICE explicit Units(const std::byte* page) {
      NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) quads[i] = load(as<Quad>(page) + lane() % 4 * 4 + i);
    }
    NORMA_DEVICE float operator[](int i) const { return quads[i / 4][i % 4]; }
  };

  /// Whether any lane has a query r.
  NORMA_DEVICE bool has(int r) const { return count_ > 8 * r; }
  NORMA_DEVICE bool is_split() const { return attention_.results.data != nullptr; }

  /// Of query r for this lane's key i. It becomes the weight.
  NORMA_DEVICE float& score_of(int r, int i) { return scores_[i / 2][2 * r + i % 2]; }

  NORMA_DEVICE std::byte* halves_of(int r) const { return halves_ + r * band_bytes / 2; }

  NORMA_DEVICE void take_query(int r) {
    Query& query = queries_[r];
    query.softmax.start(attention_, query.head);
    const int size = attention_.cache.keys.size;
    const float* from = attention_.queries.row(query.row) + query.head * size;
    const bool is_usual = are_whole_quads(size, attention_.queries.data) && size <= 128;
    query.scale = attention_.scale * (is_usual ? stage_query<true>(from, size, halves_of(r))
                                               : stage_any_query(from, size, halves_of(r)));
    sync_warp();
  }

  NORMA_DEVICE void multiply_keys(const std::byte* keys) {
    NORMA_DEVICE_UNROLL for (int i = 0; i < 32; ++i) scores_[i / 4][i % 4] = 0;
    const std::byte* own = keys + 2 * Cache::index_of(lane() / 4, lane() % 4 * 8);
    const std::byte* halves = halves_ + lane() % 4 * 16;
    NORMA_DEVICE_ROLLED for (int band = 0; 32 * band < attention_.cache.keys.size; ++band) {
      Words b[8];
      NORMA_DEVICE_UNROLL for (int i = 0; i < 8; ++i) {
        b[i] = load(as<Words>(own + 2 * (band * Cache::index_of(0, 32) + Cache::index_of(8 * i, 0))));
      }
      const Words upper = load(as<Words>(halves) + 2 * band * warp_size);
      const Words lower = has(1) ? load(as<Words>(halves) + (2 * band + 1) * warp_size) : Words{};
      NORMA_DEVICE_UNROLL for (int at = 0; at < 4; at += 2) {
        const uint32_t a[4] = {upper[at], lower[at], upper[at + 1], lower[at + 1]};
        NORMA_DEVICE_UNROLL for (int i = 0; i < 8; ++i) mma(scores_[i], a, b[i][at], b[i][at + 1]);
      }
    }
  }

  /// Puts `value` in place of the scores of the keys that query r does not see.
  NORMA_DEVICE void hide(int r, int page, float value) {
    const Query& query = queries_[r];
    const int first = page * plan::page_size;
    if (first >= query.first_key && first + plan::page_size - 1 <= query.last_key) return;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) {
      const int key = first + lane() % 4 * 2 + i / 2 * 8 + i % 2;
      if (key < query.first_key || key > query.last_key) score_of(r, i) = value;
    }
  }

  /// Turns query r's products into weights.
  NORMA_DEVICE void weigh(int r, int page, const Units& units) {
    Query& query = queries_[r];
    NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) score_of(r, i) *= query.scale * units[i];
    if (attention_.cap != 0) {
      NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) score_of(r, i) =
          soft_capped(score_of(r, i), attention_.cap);
    }
    hide(r, page, -infinity);
    float top = lowest_float;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) top = fmaxf(top, score_of(r, i));
    top = top_of_lanes<4>(top);
    float sum = 0;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) sum += score_of(r, i) = fast_exp(score_of(r, i) - top);
    query.page = {top, sum_of_lanes<4>(sum)};
  }

  /// Moves the values' units into query r's weights, which become halves with a unit of their own.
  NORMA_DEVICE void take_in_units(int r, int page, const Units& units, uint32_t (&weights)[4][4]) {
    NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) score_of(r, i) *= units[i];
    hide(r, page, 0);  // A unit may be NaN.
    float top = 0;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 16; ++i) top = fmaxf(top, score_of(r, i));
    const uint32_t largest = bits_of(top_of_lanes<4>(top));
    queries_[r].page.unit = float_of(unit_bits(largest));
    const float inverse = float_of(inverse_unit_bits(largest));
    NORMA_DEVICE_UNROLL for (int i = 0; i < 8; ++i) {
      weights[i / 2][i % 2 * 2 + r] =
          to_halves(score_of(r, 2 * i) * inverse, score_of(r, 2 * i + 1) * inverse);
    }
  }

  const HalvesAttention& attention_;
  const StagedPage& page_;
  int count_;
  int first_column_;
  std::byte* halves_;  // Of query g.
  Query queries_[2] = {};
  float scores_[8][4] = {};
  float totals_[eights][4] = {};
};

}  // namespace norma::cuda

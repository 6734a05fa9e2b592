// The columns of a recurrent state never meet. So each has a lane, and a strip of them stays in the
// first-level cache or in registers while many tokens pass.

#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {
namespace {

constexpr int strip_vectors = state_strip / lanes;

NORMA_INLINE float* token_at(Columns columns, size_t token) {
  return columns.data + token * columns.row_stride;
}

/// Calls `body(v, at)` for each vector of a strip. Lanes past `width` read as 0 and are not written.
NORMA_INLINE void across_strip(int width, auto body) {
  if (width == state_strip) {
    NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v) body(v, Whole{v * lanes});
  } else {
    NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v)
        body(v, Tail{v * lanes, min(lanes, width - v * lanes)});
  }
}

NORMA_INLINE void prefetch_strip(const float* row) {
  prefetch(reinterpret_cast<const std::byte*>(row), state_strip * sizeof(float));
}

/// What brings a vector to unit length.
NORMA_INLINE float inverse_length(const float* x, int size, float epsilon) {
  F32 squares{};
  for_each_vector(size, [&](auto at) { squares = fma(at(x), at(x), squares); });
  const float length = __builtin_sqrtf(sum_of_lanes(squares) + epsilon);
  return length == 0 ? 0 : 1 / length;
}

/// A block of a delta net's tokens, with the factors that all strips share. Queries and keys are used as they
/// lie, and their lengths are folded into these. One sweep of a strip applies a token, reads its result, and
/// decays and recalls for the next.
template <bool by_row>
class DeltaBlock {
 public:
  DeltaBlock(const DeltaHead& head, int first)
      : head_(head),
        first_(first),
        count_(min(min(most_tokens, most_decays / decays_in_token() - 1), head.tokens - first)) {
    for (int t = 0; t < count_; ++t) {
      const float* alpha = token_at(head.alpha, first + t);
      for_each_vector(decays_in_token(), [&](auto at) { at.put(kept_ + t * decays_in_token(), at(alpha)); });
      rate_[t] = *token_at(head.beta, first + t);
      key_gain_[t] = inverse_length(token_at(head.keys, first + t), head.size, head.epsilon);
      query_gain_[t] = inverse_length(token_at(head.queries, first + t), head.size, head.epsilon) /
                       __builtin_sqrtf(head.size);
    }
    for_each_vector(count_, [&](auto at) { at.put(rate_, sigmoid(at(rate_))); });
    for_each_vector(count_ * decays_in_token(), [&](auto at) {
      const F32 alpha = at(kept_);
      at.put(kept_, exp_nonpositive(head.lower_bound < 0 ? head.lower_bound * sigmoid(-head.decay * alpha)
                                                         : head.decay * softplus(alpha)));
    });
    for (int i = 0; i < decays_in_token(); ++i) kept_[count_ * decays_in_token() + i] = 1;
  }

  int tokens() const { return count_; }

  [[gnu::flatten, gnu::noinline]] void run_strip(int column) const {
    const ptrdiff_t size = head_.size;
    const int width = min<int>(state_strip, size - column);
    auto* strip = reinterpret_cast<F32(*)[strip_vectors]>(head_.state + column * size);

    F32 recalled[strip_vectors] = {};
    const auto decay_and_recall = [&](ptrdiff_t row, int v, F32 cell, F32 kept, F32 k) {
      strip[row][v] = cell = cell * kept;
      recalled[v] = fma(cell, k, recalled[v]);
    };
    const float* key = token_at(head_.keys, first_);
    for (ptrdiff_t row = 0; row < size; ++row) {
      const F32 kept = splat(kept_[by_row ? row : 0]);
      const F32 k = splat(key[row]);
      NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v) decay_and_recall(row, v, strip[row][v], kept, k);
    }

    for (int t = 0; t < count_; ++t) {
      const int next = first_ + min(t + 1, count_ - 1);
      const float* query = token_at(head_.queries, first_ + t);
      const float* next_key = token_at(head_.keys, next);
      const float* next_kept = kept_ + (t + 1) * decays_in_token();
      const float* value = token_at(head_.values, first_ + t) + column;
      float* out = token_at(head_.out, first_ + t) + column;
      prefetch_strip(token_at(head_.values, next) + column);
      prefetch_strip(out);

      const F32 all_kept = splat(*next_kept);
      F32 change[strip_vectors];
      F32 result[strip_vectors];
      across_strip(width, [&](int v, auto at) {
        change[v] = (at(value) - recalled[v] * key_gain_[t]) * (rate_[t] * key_gain_[t]);
        recalled[v] = result[v] = F32{};
      });
      for (ptrdiff_t row = 0; row < size; ++row) {
        const F32 k = splat(key[row]);
        const F32 q = splat(query[row]);
        const F32 next_k = splat(next_key[row]);
        const F32 kept = by_row ? splat(next_kept[row]) : all_kept;
        NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v) {
          const F32 cell = fma(k, change[v], strip[row][v]);
          result[v] = fma(cell, q, result[v]);
          decay_and_recall(row, v, cell, kept, next_k);
        }
      }
      across_strip(width, [&](int v, auto at) { at.put(out, result[v] * query_gain_[t]); });
      key = next_key;
    }
  }

 private:
  static constexpr int most_tokens = 64;
  static constexpr int most_decays = by_row ? 4 * plan::max_recurrent_head : most_tokens + 1;

  int decays_in_token() const { return by_row ? head_.size : 1; }

  const DeltaHead& head_;
  int first_;
  int count_;
  float kept_[most_decays];  // After the last token's come ones, which leave the state to the next block.
  float rate_[most_tokens];
  float key_gain_[most_tokens];
  float query_gain_[most_tokens];
};

template <class Block>
void run_blocks(const auto& head, int columns_at_once) {
  for (int first = 0; first < head.tokens;) {
    const Block block(head, first);
    for (int column = 0; column < head.size; column += columns_at_once) block.run_strip(column);
    first += block.tokens();
  }
}

void apply_delta_rule(const DeltaHead& head) {
  if (head.decays_by_row) return run_blocks<DeltaBlock<true>>(head, state_strip);
  run_blocks<DeltaBlock<false>>(head, state_strip);
}

/// A block of a Mamba-2 head's tokens. The state is stored over a scale that takes its decay, so a cell costs
/// two products and not three. The cells take the scale over only when it has become tiny.
class ScanBlock {
 public:
  static constexpr int vectors = 2;

  ScanBlock(const ScanPart& head, int first)
      : head_(head), first_(first), count_(min(most_tokens, head.tokens - first)) {
    for (int t = 0; t < count_; ++t) rate_[t] = *token_at(head.steps, first + t);
    for_each_vector(count_, [&](auto at) {
      const F32 dt = softplus(at(rate_));
      at.put(rate_, dt);
      at.put(kept_, exp_nonpositive(*head.decay * dt));
    });
    float& scale =
        head.state[ptrdiff_t{head.state_size} * parts_needed(head.size, state_strip) * state_strip];
    for (int t = 0; t < count_; ++t) {
      const float decayed = scale * kept_[t];
      kept_[t] = decayed < least_scale ? decayed : 1;
      scale = scale_[t] = decayed < least_scale ? 1 : decayed;
      rate_[t] /= scale;
    }
  }

  int tokens() const { return count_; }

  [[gnu::flatten, gnu::noinline]] void run_strip(int column) const {
    const int width = min(vectors * lanes, head_.size - column);
    const auto across = [width](auto body) {
      for_each_vector(width, [&](auto at) { body(at.at / lanes, at); });
    };
    Token tokens[most_tokens];
    for (int t = 0; t < count_; ++t) {
      const float* x = token_at(head_.x, first_ + t) + column;
      tokens[t] = {};
      across([&](int v, auto at) { tokens[t].x[v] = at(x) * rate_[t]; });
      prefetch(reinterpret_cast<const std::byte*>(token_at(head_.out, first_ + t) + column),
               sizeof(Token::x));
    }

    auto* strip = reinterpret_cast<F32(*)[vectors]>(head_.state + ptrdiff_t{column} * head_.state_size);
    int row = 0;
    for (; row + tile_rows <= head_.state_size; row += tile_rows) run_tile<tile_rows>(strip, row, tokens);
    for (; row < head_.state_size; ++row) run_tile<1>(strip, row, tokens);

    for (int t = 0; t < count_; ++t) {
      const float* x = token_at(head_.x, first_ + t) + column;
      float* out = token_at(head_.out, first_ + t) + column;
      across(
          [&](int v, auto at) { at.put(out, fma(tokens[t].y[v], splat(scale_[t]), at(x) * *head_.skip)); });
    }
  }

 private:
  static constexpr int most_tokens = 32;
  static constexpr int tile_rows = word_tile_rows / 4 * 4;
  static constexpr float least_scale = 0x1p-50f;

  struct Token {
    F32 x[vectors];
    F32 y[vectors];
  };

  /// Takes some rows through all the tokens, in registers.
  template <int rows>
  void run_tile(F32 (*strip)[vectors], int first_row, Token* tokens) const {
    F32 cells[rows][vectors];
    const auto for_each_cell = [](auto body) {
      NORMA_UNROLL for (int r = 0; r < rows; ++r) {
        NORMA_UNROLL for (int v = 0; v < vectors; ++v) body(r, v);
      }
    };
    for_each_cell([&](int r, int v) { cells[r][v] = strip[first_row + r][v]; });
    const float* b = token_at(head_.b, first_) + first_row;
    const float* c = token_at(head_.c, first_) + first_row;
    for (size_t t = 0, at = 0; t < static_cast<size_t>(count_); ++t, at += head_.b.row_stride) {
      if (kept_[t] < 1) for_each_cell([&](int r, int v) { cells[r][v] *= kept_[t]; });
      F32 y[vectors];
      NORMA_UNROLL for (int v = 0; v < vectors; ++v) y[v] = tokens[t].y[v];
      for_each_cell([&](int r, int v) {
        cells[r][v] = fma(splat(b[at + r]), tokens[t].x[v], cells[r][v]);
        y[v] = fma(cells[r][v], splat(c[at + r]), y[v]);
      });
      NORMA_UNROLL for (int v = 0; v < vectors; ++v) tokens[t].y[v] = y[v];
    }
    for_each_cell([&](int r, int v) { strip[first_row + r][v] = cells[r][v]; });
  }

  const ScanPart& head_;
  int first_;
  int count_;
  float kept_[most_tokens];
  float scale_[most_tokens];
  float rate_[most_tokens];
};

void scan_head(const ScanPart& head) { run_blocks<ScanBlock>(head, ScanBlock::vectors * lanes); }

/// The first Mamba's, where each cell takes an exponential.
[[gnu::flatten]] void scan_strip(const ScanPart& given) {
  const ScanPart part = given;
  auto* strip = reinterpret_cast<F32(*)[strip_vectors]>(part.state);
  for (int t = 0; t < part.tokens; ++t) {
    const int later = min(t + 2, part.tokens - 1);
    for (const Columns each : {part.x, part.steps, part.out}) prefetch_strip(token_at(each, later));
    F32 dt[strip_vectors];
    F32 x[strip_vectors];
    F32 y[strip_vectors];
    across_strip(part.size, [&](int v, auto at) {
      dt[v] = softplus(at(token_at(part.steps, t)));
      x[v] = at(token_at(part.x, t)) * dt[v];
      y[v] = at(token_at(part.x, t)) * at(part.skip);
    });
    for (int row = 0; row < part.state_size; ++row) {
      F32 kept[strip_vectors];
      across_strip(part.size,
                   [&](int v, auto at) { kept[v] = at(part.decay + row * part.decay_stride) * dt[v]; });
      exp_nonpositive(kept);
      const F32 b = splat(token_at(part.b, t)[row]);
      const F32 c = splat(token_at(part.c, t)[row]);
      NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v) {
        strip[row][v] = fma(kept[v], strip[row][v], b * x[v]);
        y[v] = fma(strip[row][v], c, y[v]);
      }
    }
    across_strip(part.size, [&](int v, auto at) { at.put(token_at(part.out, t), y[v]); });
  }
}

/// A head is small enough for the first-level cache. One sweep applies a token, reads its result and probes
/// for the next.
template <bool erases>
[[gnu::flatten]] void attend_linearly_with(const LinearHead& given) {
  constexpr int largest = plan::max_recurrent_head;
  const LinearHead head = given;
  const ptrdiff_t size = head.size;
  const int strips = parts_needed(head.size, state_strip);
  auto* state = reinterpret_cast<F32(*)[strip_vectors]>(head.state);

  F32 probed[largest / state_strip][strip_vectors];
  for (int s = 0; erases && s < strips; ++s) {
    F32 sums[strip_vectors] = {};
    for (ptrdiff_t row = 0; row < size; ++row) {
      NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v) sums[v] =
          fma(state[s * size + row][v], splat(head.probes.data[row]), sums[v]);
    }
    NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v) probed[s][v] = sums[v];
  }

  float kept[largest];
  for (int t = 0; t < head.tokens; ++t) {
    for_each_vector(head.size, [&](auto at) { at.put(kept, exp_nonpositive(at(token_at(head.decays, t)))); });
    const float* query = token_at(head.queries, t);
    const float* key = token_at(head.keys, t);
    const float* eraser = token_at(head.erasers, t);
    const float* next_probe = token_at(head.probes, min(t + 1, head.tokens - 1));
    for (int s = 0; s < strips; ++s) {
      const int column = s * state_strip;
      const int width = min(state_strip, head.size - column);
      F32 value[strip_vectors];
      F32 recalled[strip_vectors];
      F32 result[strip_vectors] = {};
      F32 sums[strip_vectors] = {};
      across_strip(width, [&](int v, auto at) {
        value[v] = at(token_at(head.values, t) + column);
        recalled[v] = erases ? probed[s][v] : F32{};
      });
      for (ptrdiff_t row = 0; row < size; ++row) {
        F32* cells = state[s * size + row];
        const F32 w = splat(kept[row]);
        const F32 k = splat(key[row]);
        const F32 q = splat(query[row]);
        NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v) {
          F32 cell = fma(k, value[v], w * cells[v]);
          if constexpr (erases) {
            cell = fma(splat(eraser[row]), recalled[v], cell);
            sums[v] = fma(cell, splat(next_probe[row]), sums[v]);
          }
          result[v] = fma(cell, q, result[v]);
          cells[v] = cell;
        }
      }
      across_strip(width, [&](int v, auto at) {
        at.put(token_at(head.out, t) + column, result[v]);
        probed[s][v] = sums[v];
      });
    }
  }
}

void attend_linearly(const LinearHead& head) {
  head.probes.data != nullptr ? attend_linearly_with<true>(head) : attend_linearly_with<false>(head);
}

[[gnu::flatten]] void convolve(const Convolution& given) {
  constexpr int tokens_ahead = 2;  // A band's rows lie too far apart for the processor to foresee.
  const Convolution band = given;
  for (int token = 0; token < band.tokens; ++token) {
    const int remembered = max(band.taps - 1 - token, 0);
    const int later = min(token + tokens_ahead, band.tokens - 1);
    for_each_vector(band.size, [&](auto at) {
      prefetch(reinterpret_cast<const std::byte*>(token_at(band.x, later) + at.at));
      prefetch(reinterpret_cast<const std::byte*>(token_at(band.out, later) + at.at));
      F32 sum{};
      int tap = 0;
      for (; tap < remembered; ++tap)
        sum = fma(at(band.weights + tap * band.tap_stride), at(token_at(band.earlier, token + tap)), sum);
      for (; tap < band.taps; ++tap)
        sum = fma(at(band.weights + tap * band.tap_stride), at(token_at(band.x, token + tap + 1 - band.taps)),
                  sum);
      at.put(token_at(band.out, token), sum);
    });
  }
}

}  // namespace

RecurrentKernels recurrent_kernels() {
  return {convolve, apply_delta_rule, scan_head, scan_strip, attend_linearly};
}

}  // namespace norma::cpu::NORMA_ISA

// The columns of a delta net's state never meet. So each has a lane, and a strip of them stays in the
// first-level cache while many tokens pass. One sweep of a strip applies a token, reads its result and
// recalls for the next.

#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {
namespace {

constexpr int strip_vectors = delta_strip / lanes;
constexpr int delta_block = 64;  // Tokens.

NORMA_INLINE float* token_at(Columns columns, size_t token) {
  return columns.data + token * columns.row_stride;
}

/// Calls `body(v, at)` for each vector of a strip. Lanes past `width` read as 0 and are not written.
NORMA_INLINE void across_strip(int width, auto body) {
  if (width == delta_strip) {
    NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v) body(v, Whole{v * lanes});
  } else {
    NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v)
        body(v, Tail{v * lanes, min(lanes, width - v * lanes)});
  }
}

NORMA_INLINE void prefetch_strip(const float* row) {
  prefetch(reinterpret_cast<const std::byte*>(row), delta_strip * sizeof(float));
}

/// What brings a vector to unit length.
NORMA_INLINE float inverse_length(const float* x, int size, float epsilon) {
  F32 squares{};
  for_each_vector(size, [&](auto at) { squares = fma(at(x), at(x), squares); });
  const float length = __builtin_sqrtf(sum_of_lanes(squares) + epsilon);
  return length == 0 ? 0 : 1 / length;
}

/// A block of tokens, with the factors that all strips share. Queries and keys are used as they lie, and
/// their lengths are folded into these.
class DeltaBlock {
 public:
  DeltaBlock(const DeltaHead& head, int first)
      : head_(head), first_(first), count_(min(delta_block, head.tokens - first)) {
    for (int t = 0; t < count_; ++t) {
      kept_[t] = *token_at(head.alpha, first + t);
      rate_[t] = *token_at(head.beta, first + t);
      key_gain_[t] = inverse_length(token_at(head.keys, first + t), head.size, head.epsilon);
      query_gain_[t] = inverse_length(token_at(head.queries, first + t), head.size, head.epsilon) /
                       __builtin_sqrtf(head.size);
    }
    for_each_vector(count_, [&](auto at) {
      at.put(kept_, exp_nonpositive(head.decay * softplus(at(kept_))));
      at.put(rate_, sigmoid(at(rate_)));
    });
  }

  [[gnu::flatten, gnu::noinline]] void run_strip(int column) const {
    const ptrdiff_t size = head_.size;
    const int width = min<int>(delta_strip, size - column);
    auto* strip = reinterpret_cast<F32(*)[strip_vectors]>(head_.state + column * size);

    F32 recalled[strip_vectors] = {};
    const float* key = token_at(head_.keys, first_);
    for (ptrdiff_t row = 0; row < size; ++row) {
      NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v) recalled[v] =
          fma(strip[row][v], splat(key[row]), recalled[v]);
    }

    for (int t = 0; t < count_; ++t) {
      const int next = first_ + min(t + 1, count_ - 1);
      const float* query = token_at(head_.queries, first_ + t);
      const float* next_key = token_at(head_.keys, next);
      const float* value = token_at(head_.values, first_ + t) + column;
      float* out = token_at(head_.out, first_ + t) + column;
      prefetch_strip(token_at(head_.values, next) + column);
      prefetch_strip(out);

      const F32 kept = splat(kept_[t]);
      F32 change[strip_vectors];
      F32 result[strip_vectors];
      across_strip(width, [&](int v, auto at) {
        change[v] = (at(value) - recalled[v] * (kept_[t] * key_gain_[t])) * (rate_[t] * key_gain_[t]);
        recalled[v] = result[v] = F32{};
      });
      for (ptrdiff_t row = 0; row < size; ++row) {
        const F32 k = splat(key[row]);
        const F32 q = splat(query[row]);
        const F32 next_k = splat(next_key[row]);
        NORMA_UNROLL for (int v = 0; v < strip_vectors; ++v) {
          const F32 cell = strip[row][v] = fma(k, change[v], kept * strip[row][v]);
          result[v] = fma(cell, q, result[v]);
          recalled[v] = fma(cell, next_k, recalled[v]);
        }
      }
      across_strip(width, [&](int v, auto at) { at.put(out, result[v] * query_gain_[t]); });
      key = next_key;
    }
  }

 private:
  const DeltaHead& head_;
  int first_;
  int count_;
  float kept_[delta_block];
  float rate_[delta_block];
  float key_gain_[delta_block];
  float query_gain_[delta_block];
};

void apply_delta_rule(const DeltaHead& head) {
  for (int first = 0; first < head.tokens; first += delta_block) {
    const DeltaBlock block(head, first);
    for (int column = 0; column < head.size; column += delta_strip) block.run_strip(column);
  }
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

RecurrentKernels recurrent_kernels() { return {convolve, apply_delta_rule}; }

}  // namespace norma::cpu::NORMA_ISA

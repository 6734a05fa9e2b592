#pragma once

// Reads weights as the file has them, with a row in each lane.

#include "backends/cpu/kernels/panel.h"

namespace norma::cpu::NORMA_ISA {

/// Stores the low bits of each lane.
template <class Bits>
NORMA_INLINE void store_low(std::byte* to, U32 words) {
  using Narrow [[gnu::vector_size(lanes * sizeof(Bits))]] = Bits;
  store(to, __builtin_convertvector(words, Narrow));
}

/// One block of each of a vector's rows. Nothing outside the blocks is read.
class FileBlocks {
 public:
  FileBlocks(const std::byte* first, size_t stride, size_t block_bytes, const std::byte* ahead)
      : first_(first), stride_(stride), block_bytes_(block_bytes), ahead_(ahead) {}

  /// Calls `use(i, word)` for each of `count` words from `offset`.
  NORMA_INLINE void for_each_word(size_t offset, int count, auto use) const {
    NORMA_UNROLL for (int first = 0; first < count; first += 4) {
      const size_t wanted = offset + 4 * first;
      const int early = wanted + 16 > block_bytes_ ? parts_needed(wanted + 16 - block_bytes_, 4) : 0;
      U32 words[4];
      read_four(wanted - 4 * early, words);
      const int used = min(4, count - first);
      NORMA_UNROLL for (int i = 0; i < used; ++i) use(first + i, words[early + i]);
    }
  }

  template <int count>
  NORMA_INLINE void read(size_t offset, U32 (&words)[count]) const {
    for_each_word(offset, count, [&](int i, U32 word) { words[i] = word; });
  }

  /// Two bytes, under bits that are unspecified.
  NORMA_INLINE U32 low_u16(size_t offset) const {
    const bool is_last = offset + 4 > block_bytes_;
    U32 word[1];
    read(is_last ? offset - 2 : offset, word);
    return is_last ? word[0] >> 16 : word[0];
  }

 private:
  /// Within each four lanes, takes runs in turns from the low or high halves of `a` and `b`.
  template <int run, int half>
  NORMA_INLINE static U32 zip(U32 a, U32 b) {
    return [=]<int... lane>(std::integer_sequence<int, lane...>) {
      return __builtin_shufflevector(
          a, b, (lane / 4 * 4 + 2 * half + (run == 1 ? lane % 4 / 2 : lane % 2) + lane / run % 2 * lanes)...);
    }(std::make_integer_sequence<int, lanes>{});
  }

  NORMA_INLINE void read_four(size_t offset, U32 (&words)[4]) const {
    U32 rows[4];
    NORMA_UNROLL for (int i = 0; i < 4; ++i) {
      rows[i] = load_lines(first_ + i * stride_ + offset, 4 * stride_);
      if (i * vector_bytes % cache_line == 0) prefetch_far(ahead_ + offset * lanes + i * vector_bytes);
    }
    const U32 low[] = {zip<1, 0>(rows[0], rows[1]), zip<1, 0>(rows[2], rows[3])};
    const U32 high[] = {zip<1, 1>(rows[0], rows[1]), zip<1, 1>(rows[2], rows[3])};
    words[0] = zip<2, 0>(low[0], low[1]);
    words[1] = zip<2, 1>(low[0], low[1]);
    words[2] = zip<2, 0>(high[0], high[1]);
    words[3] = zip<2, 1>(high[0], high[1]);
  }

  const std::byte* first_;
  size_t stride_;
  size_t block_bytes_;
  const std::byte* ahead_;
};

}  // namespace norma::cpu::NORMA_ISA

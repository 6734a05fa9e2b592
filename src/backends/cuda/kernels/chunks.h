#pragma once

// A lane's share of a chunk of weights, and its product with activations. Both product kernels use only this,
// so they do the same arithmetic in the same order.

#include "backends/cuda/kernels/teams.h"

namespace norma::cuda {

/// The low or the high half of a word, twice.
NORMA_DEVICE uint32_t both(uint32_t word, int which) {
  return which == 0 ? (word & 0xFFFF) | word << 16 : word >> 16 | (word & 0xFFFF0000);
}

/// The half 1024 has integers in its low bits.
constexpr uint32_t halves_1024 = 0x64006400;

/// `base` with a pair of fields set in each half, from bit `at` up.
template <int bits, int at = 0>
NORMA_DEVICE uint32_t with_fields(uint32_t base, const uint32_t* words, int pair) {
  const auto [word, shift] = field_pair(bits, pair);
  const uint32_t moved = shift >= at ? words[word] >> (shift - at) : words[word] << (at - shift);
  return mask_and_set(moved, ((1U << bits) - 1) * 0x10001 << at, base);
}

NORMA_DEVICE uint32_t less_zero(uint32_t fields, int zero) {
  return subtract_halves(fields, halves_1024 + zero * 0x10001);
}

/// For two mma steps: 8 inputs of each lane.
template <int planes>
struct WeightQuarter {
  uint32_t steps[planes][2][4];
};

template <int planes>
struct ActivationQuarter {
  Words words[planes];

  /// `chunk` is in the vector of this lane's g.
  NORMA_DEVICE void read(const std::byte* chunk, int quarter) {
    const int offset = activation_offset(lane() % 4 * lane_inputs + 8 * quarter);
    NORMA_DEVICE_UNROLL for (int plane = 0; plane < planes; ++plane) {
      words[plane] = load(as<Words>(chunk + plane * activation_chunk_bytes + offset));
    }
  }
};

/// With two planes, the product of the two remainders is left out: it is below 2^-22 of the whole.
template <int planes>
NORMA_DEVICE void accumulate(float (&sums)[4], const WeightQuarter<planes>& a,
                             const ActivationQuarter<planes>& b) {
  NORMA_DEVICE_UNROLL for (int step = 0; step < 2; ++step) {
    mma(sums, a.steps[0][step], b.words[0][2 * step], b.words[0][2 * step + 1]);
    if constexpr (planes == 2) {
      mma(sums, a.steps[0][step], b.words[1][2 * step], b.words[1][2 * step + 1]);
      mma(sums, a.steps[1][step], b.words[0][2 * step], b.words[0][2 * step + 1]);
    }
  }
}

template <int bits, Scaling scaling>
class Chunk {
 public:
  static constexpr int bytes = Format{bits, scaling}.chunk_bytes();
  static constexpr int planes = Format{bits, scaling}.planes();

  /// `streamed` weights are in global memory, and pass the first-level cache by.
  template <bool streamed>
  NORMA_DEVICE void read(const std::byte* chunk) {
    constexpr Format format{bits, scaling};
    NORMA_DEVICE_UNROLL for (int i = 0; i + 4 <= word_count; i += 4) {
      const std::byte* from = chunk + format.offset_of(lane(), i);
      if constexpr (streamed) {
        stream_words(from, words_[i], words_[i + 1], words_[i + 2], words_[i + 3]);
      } else {
        const Words four = load(as<Words>(from));
        NORMA_DEVICE_UNROLL for (int j = 0; j < 4; ++j) words_[i + j] = four[j];
      }
    }
    NORMA_DEVICE_UNROLL for (int i = word_count / 4 * 4; i < word_count; ++i) {
      words_[i] = load(as<uint32_t>(chunk + format.offset_of(lane(), i)));
    }
    NORMA_DEVICE_UNROLL for (int i = 0; i < format.shared_words(); ++i) {
      shared_[i] = load(as<uint32_t>(chunk + format.offset_of_shared(lane(), i)));
    }
  }

  NORMA_DEVICE WeightQuarter<planes> quarter(int index) const {
    WeightQuarter<planes> weights;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 8 * planes; ++i) {
      weights.steps[i / 8][i / 4 % 2][i % 4] = halves(i % 2, 4 * index + i / 2 % 4, i / 8);
    }
    return weights;
  }

 private:
  static constexpr int word_count = Format{bits, scaling}.words();

  /// A pair of weights of row g or g + 8.
  NORMA_DEVICE uint32_t halves(int row, int pair, int plane) const {
    constexpr Format format{bits, scaling};
    if constexpr (scaling == Scaling::None) {
      return words_[Format::word_of_halves(plane, row, pair)];
    } else {
      const uint32_t* own = words_ + row * bits;
      uint32_t fields = with_fields<format.low_bits()>(halves_1024, own, pair);
      if constexpr (format.high_bits() > 0)
        fields = with_fields<format.high_bits(), format.low_bits()>(fields, own + format.low_bits(), pair);
      return scaled(less_zero(fields, format.zero()), row, pair / 8);
    }
  }

  NORMA_DEVICE uint32_t scaled(uint32_t codes, int row, int sixteen) const {
    const uint32_t* scales = words_ + 2 * bits;
    if constexpr (scaling == Scaling::Plain) {
      return multiply_halves(codes, both(scales[0], row));
    } else if constexpr (scaling == Scaling::Fine) {
      const uint32_t factors = less_zero(with_fields<8>(halves_1024, scales, row), 128);
      return multiply_halves(codes, both(multiply_halves(factors, both(shared_[0], row)), sixteen));
    } else if constexpr (scaling == Scaling::Affine) {
      const uint32_t line =
          multiply_halves(less_zero(with_fields<8>(halves_1024, scales, row), 0), shared_[row]);
      return fma_halves(codes, both(line, 0), both(line, 1));
    } else {
      static_assert(scaling == Scaling::General);
      return fma_halves(codes, both(scales[2 * row + sixteen], 0), both(scales[2 * row + sixteen], 1));
    }
  }

  uint32_t words_[word_count];
  uint32_t shared_[2];
};

/// Calls `body` with the std::type_identity of the format's Chunk.
template <int index = 0, class Body>
NORMA_DEVICE void with_chunk_type(Format format, Body body) {
  constexpr Format known = format_at(index);
  if constexpr (index + 1 < format_count) {
    if (format.bits != known.bits || format.scaling != known.scaling)
      return with_chunk_type<index + 1>(format, body);
  }
  body(std::type_identity<Chunk<known.bits, known.scaling>>{});
}

}  // namespace norma::cuda

#pragma once

// A lane's share of a chunk of weights, and its product with activations. Both product kernels use only this,
// so they do the same arithmetic in the same order.

#include "backends/cuda/kernels/teams.h"

namespace norma::cuda {

/// Both halves of a word are 2 to this power, which may be subnormal.
constexpr uint32_t power_halves(int exponent) {
  return (exponent >= -14 ? (exponent + 15) << 10 : 1 << (exponent + 24)) * 0x10001U;
}

constexpr uint32_t halves_sign = 0x80008000;

/// `base` with a field set in each half.
NORMA_DEVICE uint32_t with_field(uint32_t base, const uint32_t* words, Field field) {
  const uint32_t word = words[field.word];
  const uint32_t rotated = field.rotation == 0 ? word : rotate_right(word, field.rotation);
  return base | (rotated & (((1U << field.count) - 1) * 0x10001 << field.first));
}

/// Byte 0 or 1 of each half of a word, plus 1024.
NORMA_DEVICE uint32_t bytes_plus_1024(uint32_t word, int which) {
  return (word >> 8 * which & 0x00FF00FF) | power_halves(10);
}

/// For two mma steps: 8 inputs of each lane.
template <int planes>
struct WeightQuarter {
  uint32_t steps[planes][2][4];
};

template <int planes>
struct ActivationQuarter {
  Words words[planes];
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
  static constexpr int planes = Format{bits, scaling}.planes();
  static constexpr int tiles_in_slot = NarrowProduct::tiles_in_slot(Format{bits, scaling}.chunk_bytes());

  NORMA_DEVICE static int bytes(const PackedMatrix& /*weights*/) {
    constexpr int known = Format{bits, scaling}.chunk_bytes();
    return known;
  }

  NORMA_DEVICE Chunk(const std::byte* chunk, const PackedMatrix& /*weights*/) {
    constexpr Format format{bits, scaling};
    NORMA_DEVICE_UNROLL for (int i = 0; i + 4 <= word_count; i += 4) {
      const Words four = load(as<Words>(chunk + format.offset_of(lane(), i)));
      NORMA_DEVICE_UNROLL for (int j = 0; j < 4; ++j) words_[i + j] = four[j];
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
      uint32_t codes = with_field(0, own, main_field(bits, pair));
      if constexpr (format.extra_bits() > 0) codes = with_field(codes, own, extra_field(bits, pair));
      return scaled(codes, first_bit(bits, pair), row, pair / 8);
    }
  }

  /// What several pairs compute alike, the compiler computes once.
  NORMA_DEVICE uint32_t scaled(uint32_t codes, int first, int row, int sixteen) const {
    const uint32_t* own = words_ + 2 * bits;
    const auto fitted = [&](uint32_t scales) {
      return first == code_bit ? scales : multiply_halves(scales, power_halves(code_bit - first));
    };
    if constexpr (scaling == Scaling::Plain || scaling == Scaling::Fine) {
      uint32_t scales = own[0];
      if constexpr (scaling == Scaling::Fine) {
        const uint32_t factors = subtract_halves(bytes_plus_1024(own[0], row), power_halves(10) + 0x00800080);
        scales = multiply_halves(factors, both(shared_[0], row));
      }
      const int which = scaling == Scaling::Fine ? sixteen : row;
      const uint32_t offsets = multiply_halves(scales, power_halves(bits - 1 + code_bit - 24) | halves_sign);
      return fma_halves(codes, both(fitted(scales), which), both(offsets, which));
    } else {
      constexpr uint32_t steps = (power_halves(0) & 0xFFFF) | power_halves(-14) << 16;
      constexpr uint32_t starts = (power_halves(10) & 0xFFFF) | power_halves(-4) << 16 | halves_sign;
      static_assert(scaling == Scaling::Affine && min_scale_factor == 0x1p14f);
      const uint32_t line =
          multiply_halves(fma_halves(bytes_plus_1024(own[0], row), steps, starts), shared_[row]);
      return fma_halves(codes, both(fitted(line), 0), both(line, 1));
    }
  }

  uint32_t words_[word_count];
  uint32_t shared_[2];
};

/// Calls `body` with the std::type_identity of the format's Chunk.
template <int index = 0, class Body>
NORMA_DEVICE void with_chunk_type(Format format, Body body) {
  constexpr Format known = format_at(index);
  if constexpr (index + 1 < formats_beside_compact) {
    if (format.bits != known.bits || format.scaling != known.scaling)
      return with_chunk_type<index + 1>(format, body);
  }
  body(std::type_identity<Chunk<known.bits, known.scaling>>{});
}

}  // namespace norma::cuda

#pragma once

// A lane's share of a chunk in a CompactFormat. One function unpacks them all, so that each product kernel is
// compiled once for them, and only the format in use reaches the instruction cache.

#include "backends/cuda/kernels/chunks.h"

namespace norma::cuda {

/// A record's 32 weights.
struct RecordHalves {
  uint32_t pairs[lane_inputs / 2];
};

template <int index>
class CompactRecord {
 public:
  NORMA_DEVICE CompactRecord(const std::byte* chunk, int row) {
    constexpr CompactFormat format = compact_format_at(index);
    NORMA_DEVICE_UNROLL for (int i = 0; i < format.words(); ++i) {
      words_[i] = load(as<uint32_t>(chunk + format.offset_of_word(row, lane(), i)));
    }
    if constexpr (constexpr unsigned bits = format.string_bits(); bits > 0) {
      const uint32_t* string = as<uint32_t>(chunk + format.offset_of_string());
      const unsigned first = (row * warp_size + lane()) * bits;
      uint64_t both_words = load(string + first / 32);
      if constexpr (32 % bits != 0) both_words |= uint64_t{load(string + (first + bits - 1) / 32)} << 32;
      extras_ = static_cast<uint32_t>(both_words >> first % 32);
    }
    if constexpr (format.flags == Flags::Even) {
      uint32_t& flags = words_[format.code_words()];
      extras_ = extras_ << 4 | flags >> 28;
      flags &= 0x0FFFFFFF;
      uint32_t odd = flags ^ flags >> 16;
      odd ^= odd >> 8;
      flags |= (odd ^ odd >> 4) << 28;
    }
    const std::byte* shared = chunk + format.offset_of_shared(row, lane());
    if constexpr (format.shared_halves() == 1) shared_ = load(as<uint16_t>(shared));
    if constexpr (format.shared_halves() == 2) shared_ = load(as<uint32_t>(shared));
  }

  NORMA_DEVICE RecordHalves halves(const CompactCodes& codes) const {
    constexpr CompactFormat format = compact_format_at(index);
    RecordHalves out;
    if constexpr (format.scales == Scales::None) {
      NORMA_DEVICE_UNROLL for (int i = 0; i < lane_inputs / 2; ++i) {
        const uint32_t tops = permute_bytes(words_[i / 2], 0, i % 2 == 0 ? 0x1404 : 0x3424);
        out.pairs[i] = (tops & halves_sign) | (tops >> 1 & 0x3F803F80);
      }
    } else {
      NORMA_DEVICE_UNROLL for (int quad = 0; quad < lane_inputs / 4; ++quad) {
        const uint32_t bytes = levels_of(quad, codes);
        const uint32_t line = line_of(quad / 4 % format.factors);
        NORMA_DEVICE_UNROLL for (int i = 0; i < 2; ++i) {
          const uint32_t plus_1152 = permute_bytes(bytes, power_halves(10), i == 0 ? 0x5150 : 0x5352);
          const uint32_t levels = subtract_halves(plus_1152, power_halves(10) + 0x00800080);
          out.pairs[2 * quad + i] = fma_halves(levels, both(line, 0), both(line, 1));
        }
      }
    }
    return out;
  }

 private:
  using Flags = CompactFormat::Flags;
  using Scales = CompactFormat::Scales;

  static constexpr uint32_t in_every_nibble = 0x11111111;

  NORMA_DEVICE uint32_t extra(int first, int count) const {
    return count == 32 ? extras_ : extras_ >> first & ((1U << count % 32) - 1);
  }

  NORMA_DEVICE uint32_t point_at(int i, const uint32_t* codebook) const {
    constexpr CompactFormat format = compact_format_at(index);
    const uint32_t high = extra(format.first_high_bit() + i * format.high_bits, format.high_bits);
    return load_constant(codebook + (high << 8 | (words_[i / 4] >> i % 4 * 8 & 0xFF)));
  }

  /// Of weights 8 * `eight` and the next seven.
  NORMA_DEVICE uint32_t nibbles_of(int eight, const uint32_t* codebook) const {
    constexpr CompactFormat format = compact_format_at(index);
    constexpr int bits = format.code_bits;
    uint32_t nibbles;
    if constexpr (bits > 0) {
      nibbles = words_[eight * bits / 4] >> eight * bits % 4 & ((1U << bits) - 1) * in_every_nibble;
    } else if constexpr (format.point_size == 8) {
      nibbles = point_at(eight, codebook);
    } else {
      nibbles = point_at(2 * eight, codebook) | point_at(2 * eight + 1, codebook) << 16;
    }
    if constexpr (format.flags == Flags::ByPoint || format.flags == Flags::ByRecord) {
      nibbles |= extra(format.first_flag() + (format.flags == Flags::ByPoint ? eight : 0), 1) *
                 (in_every_nibble << format.flag_bit);
    } else if constexpr (format.flags != Flags::None && format.flag_bit < 4) {
      nibbles |= (words_[format.code_words()] >> eight & in_every_nibble) << format.flag_bit;
    }
    return nibbles;
  }

  /// A byte for each of four weights, as in CompactCodes::levels.
  NORMA_DEVICE uint32_t levels_of(int quad, const CompactCodes& codes) const {
    constexpr CompactFormat format = compact_format_at(index);
    const uint32_t nibbles = nibbles_of(quad / 2, codes.codebook) >> quad % 2 * 16;
    uint32_t bytes = permute_bytes(codes.levels[0], codes.levels[1], nibbles);
    if constexpr (format.code_bits == 4 || format.flag_bit == 3) {
      bytes = permute_bytes(bytes, permute_bytes(codes.levels[2], codes.levels[3], nibbles),
                            0x3210 | (nibbles >> 1 & 0x4444));
    }
    if constexpr (format.flag_bit == 4) bytes |= (words_[format.code_words()] >> quad & 0x01010101) << 4;
    return bytes;
  }

  /// The scale and the offset.
  NORMA_DEVICE uint32_t line_of(int which) const {
    constexpr CompactFormat format = compact_format_at(index);
    const uint32_t factor = extra(which * format.factor_bits, format.factor_bits);
    const auto number = static_cast<int>(factor);
    switch (format.scales) {
      case Scales::SharedByPairs:
        return shared_ >> lane() % 4 / 2 * 16 & 0xFFFF;
      case Scales::Odd:
        return multiply_halves(shared_, to_halves(static_cast<float>(2 * number + 1), 0));
      case Scales::Centred:
        return multiply_halves(shared_, to_halves(static_cast<float>(number - 32), 0));
      case Scales::WithOffsets:
        return multiply_halves(shared_,
                               to_halves(static_cast<float>(number & 15), static_cast<float>(number >> 4)));
      case Scales::Half:
      case Scales::TwoHalves:
        return factor;
      case Scales::TopOfHalf:
        return factor << 8;
      case Scales::E4M3:
        return multiply_halves(factor << 7, power_halves(7));
      default:
        return shared_;
    }
  }

  static constexpr int word_count = compact_format_at(index).words();

  uint32_t words_[word_count];
  uint32_t extras_ = 0;
  uint32_t shared_ = 0;
};

template <int index = 0>
NORMA_DEVICE RecordHalves unpack_as(const CompactCodes& codes, const std::byte* chunk, int row) {
  if constexpr (index + 1 < compact_format_count) {
    if (codes.format != index) return unpack_as<index + 1>(codes, chunk, row);
  }
  return CompactRecord<index>(chunk, row).halves(codes);
}

/// The chunk is `offset` bytes into shared memory.
NORMA_DEVICE_CALL RecordHalves unpack_record(CompactCodes codes, int offset, int row) {
  return unpack_as(codes, shared_memory() + offset, row);
}

/// As a Chunk, for any CompactFormat.
class CompactChunk {
 public:
  static constexpr int planes = 1;
  static constexpr int tiles_in_slot = 2;

  NORMA_DEVICE static int bytes(const PackedMatrix& weights) { return weights.chunk_bytes; }

  NORMA_DEVICE CompactChunk(const std::byte* chunk, const PackedMatrix& weights)
      : rows_{unpack_record(weights.compact, static_cast<int>(chunk - shared_memory()), 0),
              unpack_record(weights.compact, static_cast<int>(chunk - shared_memory()), 1)} {}

  NORMA_DEVICE WeightQuarter<1> quarter(int index) const {
    WeightQuarter<1> weights;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 8; ++i) weights.steps[0][i / 4][i % 4] =
        rows_[i % 2].pairs[4 * index + i / 2];
    return weights;
  }

 private:
  RecordHalves rows_[2];
};

template <class Chunk>
constexpr bool is_compact = std::is_same_v<Chunk, CompactChunk>;

/// Calls `body` with the std::type_identity of the matrix's kind of chunk.
template <bool compact, class Body>
NORMA_DEVICE void with_chunks_of(const PackedMatrix& weights, Body body) {
  if constexpr (compact) {
    body(std::type_identity<CompactChunk>{});
  } else {
    with_chunk_type(weights.format, body);
  }
}

}  // namespace norma::cuda

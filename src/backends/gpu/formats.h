#pragma once

// How weights are laid out on a GPU. The order is that of NVIDIA's tensor cores, and Vulkan's shaders read it
// too.
//
// A matrix is cut into tiles of 16 outputs, and a tile into chunks of 128 inputs. Lane 4g + t of a warp holds
// inputs 32t to 32t + 31 of outputs g and g + 8, so it needs no other lane's scales. An mma step takes four
// inputs from each lane. That is not the order of the file, which is harmless as activations follow it too.

#include <cstdint>

namespace norma::gpu {

constexpr int warp_size = 32;
constexpr int tile_outputs = 16;
constexpr int chunk_inputs = 128;
constexpr int lane_inputs = 32;

constexpr int parts_in(int64_t whole, int part) { return static_cast<int>((whole + part - 1) / part); }

/// Tiles come in pairs, which share their activations.
constexpr int tiles_for(int outputs) { return 2 * parts_in(outputs, 2 * tile_outputs); }

/// What turns a lane's codes into weights. `zero` is half the range of the codes.
enum class Scaling {
  None,     // They are halves already. With 32 bits, a weight is the sum of two.
  Plain,    // scale * (code - zero)
  Affine,   // scale * factor * code + offset * factor', where a row of a chunk shares the scale and offset.
  Fine,     // scale * factor * (code - zero), with that scale shared likewise and a factor for each 16.
  General,  // scale * code + offset, with both for each 16.
};

/// A lane has `bits` words of codes for each of its rows, and then its words of scales. A
/// chunk holds four words of every lane at a time, then each word left over, then what each g shares.
struct Format {
  int bits;
  Scaling scaling;

  /// Of a code, beyond the 4 that have a word for each 8 codes.
  constexpr int extra_bits() const { return bits < 8 ? bits - 4 : 0; }
  constexpr int planes() const { return bits == 32 ? 2 : 1; }
  constexpr int zero() const {
    return scaling == Scaling::Plain || scaling == Scaling::Fine ? 1 << (bits - 1) : 0;
  }

  constexpr int words() const {
    if (scaling == Scaling::None) return 2 * bits;
    return 2 * bits + (scaling == Scaling::General ? 4 : 1);
  }
  constexpr int shared_words() const {
    if (scaling == Scaling::Affine) return 2;
    return scaling == Scaling::Fine ? 1 : 0;
  }
  constexpr int chunk_bytes() const { return 4 * (warp_size * words() + 8 * shared_words()); }

  constexpr int offset_of(int lane, int word) const {
    return word < words() / 4 * 4 ? 16 * (word / 4 * warp_size + lane) + word % 4 * 4
                                  : 4 * (word * warp_size + lane);
  }
  constexpr int offset_of_shared(int lane, int word) const {
    return 4 * (warp_size * words() + lane / 4 * shared_words() + word);
  }

  /// Halves instead alternate between the rows, so that what one instruction loads is what one mma takes.
  static constexpr int word_of_halves(int plane, int row, int pair) { return 32 * plane + 2 * pair + row; }

  constexpr bool operator==(const Format&) const = default;
};

/// The formats that the kernels are compiled for.
constexpr int format_count = 11;

/// The first so many are all that a back end needs if it reads the compact ones too.
constexpr int formats_beside_compact = 8;

constexpr Format format_at(int index) {
  constexpr Format all[format_count] = {{4, Scaling::Plain}, {4, Scaling::Affine}, {6, Scaling::Fine},
                                        {8, Scaling::Plain}, {5, Scaling::Affine}, {16, Scaling::None},
                                        {32, Scaling::None}, {5, Scaling::Plain},  {4, Scaling::Fine},
                                        {8, Scaling::Fine},  {5, Scaling::General}};
  return all[index];
}

/// A code is masked out of its word as a subnormal half, which one fma turns into the weight. Scales are
/// stored times 2^21 to make up for that, so a row's weights keep all their digits over a range of 2^(bits +
/// 7).
constexpr int code_bit = 3;
constexpr float scale_factor = 1 << (24 - code_bit);
constexpr float min_scale_factor = 1 << 14;  // The same for the offset that a chunk shares.

/// Where some of the bits of a pair of codes are: in each half of a word that has been rotated right.
struct Field {
  int word;
  int rotation;
  int first;  // Of the half's bits.
  int count;
};

/// Two pairs share each rotation. The second's bits come right after the first's.
constexpr Field main_field(int bits, int pair) {
  if (bits == 8) return {pair / 2, pair % 2 * 8, code_bit, 8};
  return {pair / 4, pair / 2 % 2 * 8, code_bit + pair % 2 * 4, 4};
}

/// A code's extra bits are its highest in the first of two pairs, and its lowest in the second.
constexpr Field extra_field(int bits, int pair) {
  const int count = bits - 4;
  return {4 + pair * count / 16, pair / 2 * 2 * count % 16, code_bit + 4 - pair % 2 * count, count};
}

/// Of the half that a whole code makes.
constexpr int first_bit(int bits, int pair) {
  return bits < 8 && pair % 2 == 1 ? code_bit + 8 - bits : code_bit;
}

/// Values are stored in halves as multiples of a unit: the power of two that puts the largest just below
/// 2^15. `largest` is the bits of that float. So any finite range fits, and scaling rounds nothing.
constexpr uint32_t unit_bits(uint32_t largest) {
  const uint32_t exponent = largest >> 23 & 0xFF;
  return (exponent > 15 ? exponent - 14 : 1) << 23;
}

constexpr uint32_t inverse_unit_bits(uint32_t largest) { return (254U << 23) - unit_bits(largest); }

}  // namespace norma::gpu

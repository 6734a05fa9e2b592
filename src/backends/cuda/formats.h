#pragma once

// How weights and activations are laid out for the tensor cores.
//
// A matrix is cut into tiles of 16 outputs, and a tile into chunks of 128 inputs. Lane 4g + t of a warp holds
// inputs 32t to 32t + 31 of outputs g and g + 8, so it needs no other lane's scales. An mma step takes four
// inputs from each lane. That is not the order of the file, which is harmless as activations follow it too.

#include <cstdint>

namespace norma::cuda {

constexpr int warp_size = 32;
constexpr int tile_outputs = 16;
constexpr int chunk_inputs = 128;
constexpr int lane_inputs = 32;

constexpr int parts_in(int64_t whole, int part) { return static_cast<int>((whole + part - 1) / part); }

/// What turns a lane's codes into weights. `zero` is half the range of the codes.
enum class Scaling {
  None,     // They are halves already. With 32 bits, a weight is the sum of two.
  Plain,    // scale * (code - zero)
  Affine,   // scale * factor * code + offset * factor', where a row of a chunk shares the scale and offset.
  Fine,     // scale * factor * (code - zero), with that scale shared likewise and a factor for each 16.
  General,  // scale * code + offset, with both for each 16.
};

/// A lane has `bits` words of codes for each of its rows, low bits first, and then its words of scales. A
/// chunk holds four words of every lane at a time, then each word left over, then what each g shares.
struct Format {
  int bits;
  Scaling scaling;

  constexpr int low_bits() const { return bits >= 16 ? 16 : bits >= 8 ? 8 : 4; }
  constexpr int high_bits() const { return bits - low_bits(); }
  constexpr int planes() const { return bits == 32 ? 2 : 1; }
  constexpr int zero() const {
    return scaling == Scaling::Plain || scaling == Scaling::Fine ? 1 << (bits - 1) : 0;
  }

  constexpr int words() const {
    return 2 * bits + (scaling == Scaling::None ? 0 : scaling == Scaling::General ? 4 : 1);
  }
  constexpr int shared_words() const {
    return scaling == Scaling::Affine ? 2 : scaling == Scaling::Fine ? 1 : 0;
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

constexpr Format format_at(int index) {
  constexpr Format all[format_count] = {{4, Scaling::Plain}, {4, Scaling::Affine}, {6, Scaling::Fine},
                                        {8, Scaling::Plain}, {5, Scaling::Affine}, {16, Scaling::None},
                                        {32, Scaling::None}, {5, Scaling::Plain},  {4, Scaling::Fine},
                                        {8, Scaling::Fine},  {5, Scaling::General}};
  return all[index];
}

/// Fields come in pairs, one in each half of a word, so that a shift and a mask give two at once.
struct FieldPair {
  int word;
  int shift;
};

constexpr FieldPair field_pair(int bits, int pair) { return {pair / (16 / bits), pair % (16 / bits) * bits}; }

/// Of one plane of a chunk of activations, which are halves.
constexpr int activation_chunk_bytes = 2 * chunk_inputs;

/// Each lane's first 8 inputs come first, then each lane's second 8, and so on.
constexpr int activation_offset(int input) {
  return 2 * (input % lane_inputs / 8 * 32 + input / lane_inputs * 8 + input % 8);
}

/// Values are stored in halves as multiples of a unit: the power of two that puts the largest just below
/// 2^15. `largest` is the bits of that float. So any finite range fits, and scaling rounds nothing.
constexpr uint32_t unit_bits(uint32_t largest) {
  const uint32_t exponent = largest >> 23 & 0xFF;
  return (exponent > 15 ? exponent - 14 : 1) << 23;
}

constexpr uint32_t inverse_unit_bits(uint32_t largest) { return (254U << 23) - unit_bits(largest); }

}  // namespace norma::cuda

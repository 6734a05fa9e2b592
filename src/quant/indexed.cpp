#include "quant/indexed.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "quant/codebooks.h"

namespace norma::quant {
namespace {

constexpr uint64_t in_every_byte = 0x0101010101010101;

/// Bit i of the index, in byte i.
constexpr auto sign_bytes = [] {
  std::array<uint64_t, 256> spread{};
  for (uint64_t bits = 0; bits < 256; ++bits) {
    for (int i = 0; i < 8; ++i) spread[bits] |= (bits >> i & 1) << 8 * i;
  }
  return spread;
}();

/// The same for 7 bits, and an eighth that makes their count even.
constexpr auto even_sign_bytes = [] {
  std::array<uint64_t, 128> spread{};
  for (unsigned bits = 0; bits < 128; ++bits) spread[bits] = sign_bytes[bits | std::popcount(bits) % 2 << 7];
  return spread;
}();

/// Field `index` of an array of fields, lowest first.
template <int bits>
int field_at(const uint8_t* bytes, int index) {
  return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

uint64_t signs_of(SignsAndFactor group, int eight) {
  return even_sign_bytes[std::bit_cast<uint32_t>(group) >> 7 * eight & 127];
}

int factor_field_of(SignsAndFactor group) { return group.bytes[3] >> 4; }

/// `field_of(g)` is the s of group g of 16, and `codes_of(i)` has a byte for each of codes 8i to 8i + 7.
IndexedBlock from_points(Half scale, auto field_of, auto codes_of) {
  IndexedBlock out;
  out.scale = scale;
  for (int g = 0; g < 16; ++g) out.factors[g] = static_cast<int8_t>(2 * field_of(g) + 1);
#pragma GCC unroll 32
  for (int i = 0; i < 32; ++i) {
    const uint64_t codes = codes_of(i);
    std::memcpy(out.codes + 8 * i, &codes, sizeof codes);
  }
  return out;
}

uint64_t iq1_codes(int low, int high, int down) {
  return iq1_codebook[low | high << 8] | down * in_every_byte << 2;
}

IndexedBlock without_groups(Half scale) {
  IndexedBlock out;
  out.scale = scale;
  std::ranges::fill(out.factors, 1);
  return out;
}

void read_crumbs(const uint8_t (&crumbs)[64], uint8_t* __restrict codes) {
  for (int j = 0; j < 8; ++j) {
    for (int i = 0; i < 32; ++i) codes[32 * j + i] = crumbs[j / 4 * 32 + i] >> (j % 4 * 2) & 3;
  }
}

template <int count>
void read_trits(const uint8_t (&bytes)[count], int digits, uint8_t* __restrict codes) {
  for (int j = 0, power = 1; j < digits; ++j, power *= 3) {
    for (int i = 0; i < count; ++i) codes[count * j + i] = static_cast<uint8_t>(bytes[i] * power) * 3 >> 8;
  }
}

}  // namespace

IndexedBlock indexed(const TQ1_0& block) {
  IndexedBlock out = without_groups(block.scale);
  read_trits(block.first, 5, out.codes);
  read_trits(block.second, 5, out.codes + 160);
  read_trits(block.last, 4, out.codes + 240);
  return out;
}

IndexedBlock indexed(const TQ2_0& block) {
  IndexedBlock out = without_groups(block.scale);
  read_crumbs(block.crumbs, out.codes);
  return out;
}

IndexedBlock indexed(const Q3_K& block) {
  IndexedBlock out;
  out.scale = block.scale;
  for (int g = 0; g < 16; ++g) {
    const int low = block.groups[g % 8] >> (g / 8 * 4) & 15;
    const int high = block.groups[8 + g % 4] >> (g / 4 * 2) & 3;
    out.factors[g] = static_cast<int8_t>((low | high << 4) - 32);
  }
  read_crumbs(block.crumbs, out.codes);
  for (int j = 0; j < 8; ++j) {
    for (int i = 0; i < 32; ++i) out.codes[32 * j + i] |= (block.high[i] & 1 << j) != 0 ? 4 : 0;
  }
  return out;
}

IndexedBlock indexed(const IQ1_S& block) {
  return from_points(
      block.scale, [&](int g) { return block.groups[g / 2] >> 12 & 7; },
      [&](int i) {
        const int group = block.groups[i / 4];
        return iq1_codes(block.points[i], group >> (i % 4 * 3) & 7, group >> 15);
      });
}

IndexedBlock indexed(const IQ1_M& block) {
  uint16_t scale = 0;
  for (int i = 0; i < 4; ++i) scale |= block.groups[i] >> 12 << 4 * i;
  return from_points(
      std::bit_cast<Half>(scale), [&](int g) { return block.groups[g / 4] >> (g % 4 * 3) & 7; },
      [&](int i) {
        const int high = field_at<4>(block.high, i);
        return iq1_codes(block.points[i], high & 7, high >> 3);
      });
}

IndexedBlock indexed(const IQ2_XXS& block) {
  return from_points(
      block.scale, [&](int g) { return factor_field_of(block.groups[g / 2].rest); },
      [&](int i) {
        const auto& [points, rest] = block.groups[i / 4];
        return iq2_xxs_codebook[points[i % 4]] | signs_of(rest, i % 4) << 2;
      });
}

IndexedBlock indexed(const IQ2_XS& block) {
  return from_points(
      block.scale, [&](int g) { return field_at<4>(block.groups, g); },
      [&](int i) {
        return iq2_xs_codebook[block.points[i] & 511] | even_sign_bytes[block.points[i] >> 9] << 2;
      });
}

IndexedBlock indexed(const IQ2_S& block) {
  return from_points(
      block.scale, [&](int g) { return field_at<4>(block.groups, g); },
      [&](int i) {
        return iq2_s_codebook[block.points[i] | field_at<2>(block.high, i) << 8] | sign_bytes[block.signs[i]]
                                                                                       << 2;
      });
}

IndexedBlock indexed(const IQ3_XXS& block) {
  const auto point = [&](int i) -> uint64_t { return iq3_xxs_codebook[block.points[i]]; };
  return from_points(
      block.scale, [&](int g) { return factor_field_of(block.groups[g / 2]); },
      [&](int i) {
        return point(2 * i) | point(2 * i + 1) << 32 | signs_of(block.groups[i / 4], i % 4) << 3;
      });
}

IndexedBlock indexed(const IQ3_S& block) {
  const auto point = [&](int i) -> uint64_t {
    return iq3_s_codebook[block.points[i] | field_at<1>(block.high, i) << 8];
  };
  return from_points(
      block.scale, [&](int g) { return field_at<4>(block.groups, g / 2); },
      [&](int i) { return point(2 * i) | point(2 * i + 1) << 32 | sign_bytes[block.signs[i]] << 3; });
}

}  // namespace norma::quant

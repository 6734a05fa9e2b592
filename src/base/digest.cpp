#include "base/digest.h"

#include <algorithm>
#include <bit>

namespace norma {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr Digest blake_start = {0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A,
                                0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19};

/// The order in which each round reads a block's words, a hexadecimal digit for each.
constexpr uint64_t blake_orders[] = {
    0x0123456789ABCDEF, 0xEA489FD61C02B753, 0xB8C052FDAE367194, 0x7931DCBE265A40F8, 0x905724AFE1BC683D,
    0x2C6A0B834D75FE19, 0xC51FED4A0763928B, 0xDB7EC13950F4862A, 0x6FE9B308C2D714A5, 0xA2847615FB9E3CD0};

/// `length` counts all the bytes so far.
void absorb_block(Digest& state, std::string_view block, uint64_t length, bool is_last) {
  uint32_t words[16] = {};
  std::ranges::copy(block, reinterpret_cast<char*>(words));
  uint32_t v[16];
  std::ranges::copy(blake_start, std::ranges::copy(state, v).out);
  v[12] ^= static_cast<uint32_t>(length);
  v[13] ^= static_cast<uint32_t>(length >> 32);
  if (is_last) v[14] = ~v[14];

  for (uint64_t order : blake_orders) {
    const auto stir = [&](int a, int b, int c, int d, int first_turn, int second_turn) {
      order = std::rotl(order, 4);
      v[a] += v[b] + words[order % 16];
      v[d] = std::rotr(v[d] ^ v[a], first_turn);
      v[c] += v[d];
      v[b] = std::rotr(v[b] ^ v[c], second_turn);
    };
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {  // The columns of a square of four by four, and then its diagonals.
      const auto in_row = [i](int row) { return 4 * row + (i + i / 4 * row) % 4; };
      stir(in_row(0), in_row(1), in_row(2), in_row(3), 16, 12);
      stir(in_row(0), in_row(1), in_row(2), in_row(3), 8, 7);
    }
  }
  for (int i = 0; i < 8; ++i) state[i] ^= v[i] ^ v[i + 8];
}

}  // namespace

Digest digest_of(std::string_view bytes) {
  constexpr size_t block_bytes = 64;
  Digest state = blake_start;
  state[0] ^= 0x01010000 | sizeof(Digest);  // No key, and no tree.
  size_t done = 0;
  for (; bytes.size() - done > block_bytes; done += block_bytes)
    absorb_block(state, bytes.substr(done, block_bytes), done + block_bytes, false);
  absorb_block(state, bytes.substr(done), bytes.size(), true);
  return state;
}

}  // namespace norma

// AMX's tiles, as Intel's manual defines them.

#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "intrinsics.h"

namespace emulated {
namespace {

struct Shapes {
  uint8_t palette;
  uint8_t reserved[15];
  uint16_t row_bytes[16];
  uint8_t rows[16];
};

thread_local Shapes shapes;
thread_local uint8_t tiles[8][16][64];

void require(bool is_met) {
  if (!is_met) std::abort();
}

int rows_of(int tile) {
  require(shapes.palette == 1 && shapes.rows[tile] > 0);
  return shapes.rows[tile];
}

}  // namespace

void tile_loadconfig(const void* from) {
  std::memcpy(&shapes, from, sizeof shapes);
  for (const uint8_t byte : shapes.reserved) require(byte == 0);
  for (int tile = 0; tile < 16; ++tile) {
    require(shapes.rows[tile] <= (tile < 8 ? 16 : 0) && shapes.row_bytes[tile] <= 64);
    require((shapes.rows[tile] == 0) == (shapes.row_bytes[tile] == 0));
  }
  std::memset(tiles, 0, sizeof tiles);
}

void tile_release() { shapes = {}; }

void tile_zero(int tile) { std::memset(tiles[tile], 0, rows_of(tile) * sizeof tiles[0][0]); }

void tile_loadd(int tile, const void* from, long stride) {
  for (int row = 0; row < rows_of(tile); ++row)
    std::memcpy(tiles[tile][row], static_cast<const char*>(from) + row * stride, shapes.row_bytes[tile]);
}

void tile_stored(int tile, void* to, long stride) {
  for (int row = 0; row < rows_of(tile); ++row)
    std::memcpy(static_cast<char*>(to) + row * stride, tiles[tile][row], shapes.row_bytes[tile]);
}

void tile_dpbsud(int sums, int a, int b) {
  require(sums != a && sums != b && a != b && rows_of(sums) == rows_of(a));
  require(shapes.row_bytes[a] == 4 * rows_of(b) && shapes.row_bytes[sums] == shapes.row_bytes[b]);
  for (int row = 0; row < rows_of(sums); ++row) {
    for (int column = 0; column < shapes.row_bytes[sums]; column += 4) {
      int32_t sum = 0;
      std::memcpy(&sum, &tiles[sums][row][column], sizeof sum);
      for (int i = 0; i < shapes.row_bytes[a]; ++i)
        sum += static_cast<int8_t>(tiles[a][row][i]) * tiles[b][i / 4][column + i % 4];
      std::memcpy(&tiles[sums][row][column], &sum, sizeof sum);
    }
  }
}

}  // namespace emulated

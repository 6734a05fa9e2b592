#include "backends/cpu/kernels/panel.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {
namespace {

/// As far as the compiler knows, this reads and changes the value.
NORMA_INLINE void use(auto& value) { asm volatile("" : "+m"(value)); }

[[gnu::flatten]] double multiply_bytes(int rounds) {
  constexpr int rows = 6;
  constexpr int steps = 4;
  I32 sums[rows][panel_vectors] = {};
  U32 codes[panel_vectors] = {};
  int32_t x[steps][rows] = {};
  use(codes);
  const U32 held[] = {codes[0], codes[1]};
  for (int round = 0; round < rounds; ++round) {
    use(x);
    NORMA_UNROLL for (const auto& words : x) {
      NORMA_UNROLL for (int row = 0; row < rows; ++row)
          dot_quads_twice(sums[row], held, broadcast(words + row));
    }
  }
  I32 total{};
  for_each_sum<rows>([&](int row, int v) { total ^= sums[row][v]; });
  use(total);
  return static_cast<double>(rounds) * steps * rows * panel_vectors * vector_bytes;
}

void read_in_streams(const std::byte* memory, size_t bytes) {
  const size_t stream = bytes / strip_panels / cache_line * cache_line - cache_line * size_t{17};
  I32 seen{};
  for (size_t at = 0; at < stream; at += cache_line) {
    NORMA_UNROLL for (int i = 0; i < strip_panels; ++i) seen ^= load<I32>(memory + i * stream + at);
  }
  use(seen);
}

}  // namespace

LimitKernels limit_kernels() { return {multiply_bytes, read_in_streams}; }

}  // namespace norma::cpu::NORMA_ISA

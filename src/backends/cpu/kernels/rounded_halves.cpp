// F16 and BF16 weights as 16-bit integers, which multiply twice as fast as floats. Each chunk of a row, of
// weights or of activations, has a scale that holds its length to 46,000, so its sum is exact in 32 bits.
// That keeps a little more of a product than rounding the activations to F16 does.

#include "backends/cpu/kernels/cache.h"
#include "backends/cpu/kernels/float_products.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {
namespace {

constexpr int chunk_words = chunk_size / 2;

struct alignas(cache_line) RoundedChunk {
  float words[chunk_words];  // Each is two integers.
  float scale;

  void encode(const float* x, int size) { scale = encode_query<IntegerCache>(x, size, words); }
};

/// One chunk of a panel. The last of a row has only the words that it needs.
struct RoundedPanel {
  F32 scales[panel_vectors];
  I32 words[chunk_words][panel_vectors];
};

size_t rounded_panel_bytes(int inputs) {
  return (parts_needed(inputs, chunk_size) + parts_needed(inputs, 2)) * sizeof(RoundedPanel::scales);
}

[[gnu::flatten]] void encode_rounded(const float* x, int size, std::byte* record, size_t chunk_stride) {
  for (int at = 0; at < size; at += chunk_size, record += chunk_stride)
    reinterpret_cast<RoundedChunk*>(record)->encode(x + at, min(chunk_size, size - at));
}

template <class Format>
[[gnu::flatten]] void pack_rounded(const std::byte* rows, int count, int inputs, std::byte* packed) {
  using Bits = typename Format::Bits;
  if (count < panel_rows) __builtin_memset(packed, 0, rounded_panel_bytes(inputs));
  auto* panel = reinterpret_cast<RoundedPanel*>(packed);
  for (int first = 0; first < inputs; first += chunk_size, ++panel) {
    const int size = min(chunk_size, inputs - first);
    Bits halves[chunk_size] = {};
    for (size_t row = 0; row < static_cast<size_t>(count); ++row) {
      __builtin_memcpy(halves, rows + (row * inputs + first) * sizeof(Bits), size * sizeof(Bits));
      float values[chunk_size];
      for (int at = 0; at < size; at += lanes)
        store(values + at, Format::widen(reinterpret_cast<const std::byte*>(halves + at)));
      RoundedChunk chunk;
      chunk.encode(values, size);
      reinterpret_cast<float*>(panel->scales)[row] = chunk.scale;
      for (int i = 0; i < parts_needed(size, 2); ++i)
        reinterpret_cast<int32_t*>(panel->words[i])[row] = load<int32_t>(chunk.words + i);
    }
  }
}

/// Adds one chunk of one panel, for every row. Meanwhile it fetches the chunk that comes next.
[[gnu::flatten, gnu::noinline]] void sweep_rounded(const RoundedPanel& panel, const std::byte* next,
                                                   int words, const RoundedChunk* records, const int* rows,
                                                   int row_count, float* sums, bool is_first) {
  const size_t share = sizeof(RoundedPanel) / parts_needed(row_count, word_tile_rows);
  for_each_tile<word_tile_rows>(row_count, [&]<int height>(int first) {
    for (size_t at = 0; at < share; at += cache_line) prefetch_far(next + at);
    next += share;
    I32 totals[height][panel_vectors] = {};
    add_products(
        totals, 0, words, [&](ptrdiff_t i, int v) { return panel.words[i][v]; },
        [&](int row) { return records[rows[first + row]].words; });
    for_each_sum<height>([&](int row, int v) {
      float* sum = sums + (first + row) * strip_size + v * lanes;
      store(sum, fma(to_float(totals[row][v]), panel.scales[v] * records[rows[first + row]].scale,
                     is_first ? F32{} : load<F32>(sum)));
    });
  });
}

void multiply_rounded(const Product& product) {
  for (int chunk = 0; chunk * chunk_size < product.inputs; ++chunk) {
    const int words = parts_needed(min(chunk_size, product.inputs - chunk * chunk_size), 2);
    const auto* records =
        reinterpret_cast<const RoundedChunk*>(product.records + chunk * product.chunk_stride);
    for (int i = 0; i < product.panel_count; ++i) {
      const std::byte* panel = product.panels + i * product.bank_stride + chunk * sizeof(RoundedPanel);
      sweep_rounded(*reinterpret_cast<const RoundedPanel*>(panel), panel + rounded_panel_bytes(2 * words),
                    words, records, product.rows, product.row_count, product.sums + i * panel_rows,
                    chunk == 0);
    }
  }
}

template <class Format>
MatMulKernels rounded_kernels() {
  return {
      {sizeof(RoundedChunk), encode_rounded}, rounded_panel_bytes, pack_rounded<Format>, multiply_rounded};
}

}  // namespace

MatMulKernels matmul_kernels_rounding_halves(gguf::TensorType type) {
  if (type == gguf::TensorType::F16) return rounded_kernels<F16Format>();
  if (type == gguf::TensorType::BF16) return rounded_kernels<BF16Format>();
  return matmul_kernels(type);
}

}  // namespace norma::cpu::NORMA_ISA

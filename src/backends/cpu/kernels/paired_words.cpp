// Winograd's inner product (see paired_products.cpp) for rounded weights. Of each three words, the first two
// are a pair, which keeps adders and multipliers equally busy. Sums wrap around on their way, but end exact.

#include "backends/cpu/kernels/rounded_products.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {
namespace {

constexpr size_t words_in(int values) { return parts_needed(values, slice_size) * size_t{slice_pairs}; }

struct PairedRecord : RoundedRecord {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): templates name the record that they want.
  void encode(const float* x, int size) {
    RoundedRecord::encode(x, size);
    I32 terms{};
    NORMA_UNROLL for (int first = 0; first < chunk_size / 2; first += lanes) {
      const I32 starts_pair = (lane_numbers() + first) % 3 == 0;
      terms = dot_pairs(terms, load<I32>(codes + 2 * first) & starts_pair, load<I32>(codes + 2 * first + 2));
    }
    pair_term = sum_of_lanes(as<U32>(terms));
  }
};

class PairedWords : public UnpackedRounded {
 public:
  template <int rows>
  void unpack_and_add(auto packed, const Tile& tile) {
    UnpackedRounded::unpack_and_add<rows>(packed, tile);
    U32 terms[panel_vectors] = {};
    for (size_t i = 0; i + 1 < words_in(tile.size); i += 3) {
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) terms[v] +=
          as<U32>(dot_pairs(I32{}, word(v, i), word(v, i + 1)));
    }
    NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) starts_[v] = -terms[v];
  }

  template <int rows>
  void add_to(const Tile& tile) const {
    add_rounded_tile<rows>(*this, tile, [&](const auto& x, auto& sums) {
      for_each_sum<rows>([&](int row, int v) { sums[row][v] = as<I32>(starts_[v] - x[row]->pair_term); });
      const size_t words = words_in(tile.size);
      size_t i = 0;
      _Pragma("GCC unroll 1") for (; i + 3 <= words; i += 3) add_words<true, true>(x, i, sums);
      if (words - i == 2) add_words<true, false>(x, i, sums);
      if (words - i == 1) add_words<false, true>(x, i - 2, sums);
    });
  }

 private:
  static I32 plus(I32 a, I32 b) { return as<I32>(as<U16>(a) + as<U16>(b)); }

  /// A row's third word comes half a tile after its pair, when that has been added.
  template <bool has_pair, bool has_third, int rows>
  void add_words(const RoundedRecord* const (&x)[rows], size_t i, I32 (&sums)[rows][panel_vectors]) const {
    NORMA_UNROLL for (int row = 0; row < rows; ++row) {
      NORMA_UNROLL for (int v = 0; v < has_pair * panel_vectors; ++v) {
        sums[row][v] = pinned(dot_pairs(sums[row][v], plus(word(v, i), x[row]->word(i + 1)),
                                        plus(word(v, i + 1), x[row]->word(i))));
      }
      const int other = (row + rows / 2) % rows;
      if constexpr (has_third)
        multiply_add(sums[other], {word(0, i + 2), word(1, i + 2)}, x[other]->word(i + 2));
    }
  }

  U32 starts_[panel_vectors];
};

template <class Packed, gguf::TensorType type>
MatMulKernels paired(MatMulKernels plain) {
  plain.encoding = encoding_of<PairedRecord>();
  plain.multiply = [](const Product& product) {
    if (product.row_count <= most_direct_rows) return matmul_kernels_rounding_halves(type).multiply(product);
    sweep_panels<RoundedProducts<Packed, PairedWords>>(product);
  };
  return plain;
}

}  // namespace

MatMulKernels paired_words(gguf::TensorType type) {
  using Type = gguf::TensorType;
  const MatMulKernels plain = matmul_kernels_rounding_halves(type);
  if (type == Type::Q8_0) return paired<RoundedBytes, Type::Q8_0>(plain);
  if (type == Type::F16 || type == Type::BF16) return paired<RoundedHalves<F16Format>, Type::F16>(plain);
  return paired_bytes(type);
}

}  // namespace norma::cpu::NORMA_ISA

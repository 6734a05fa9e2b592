// The products of rounded weights, by the pairs of word_pairs.h.

#include "backends/cpu/kernels/rounded_products.h"
#include "backends/cpu/kernels/table.h"
#include "backends/cpu/kernels/word_pairs.h"

namespace norma::cpu::NORMA_ISA {
namespace {

constexpr size_t words_in(int values) { return parts_needed(values, slice_size) * size_t{slice_pairs}; }

struct PairedRecord : RoundedRecord {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): templates name the record that they want.
  void encode(const float* x, int size) {
    RoundedRecord::encode(x, size);
    pair_term = sum_of_lanes(as<U32>(add_row_terms(I32{}, codes, chunk_size / 2)));
  }
};

class PairedWords : public UnpackedRounded {
 public:
  template <int rows>
  void unpack_and_add(auto packed, const Tile& tile) {
    UnpackedRounded::unpack_and_add<rows>(packed, tile);
    NORMA_UNROLL for (U32& start : starts_) start = U32{};
    subtract_panel_terms(starts_, words_in(tile.size), [this](size_t i, int v) { return word(v, i); });
  }

  template <int rows>
  void add_to(const Tile& tile) const {
    add_rounded_tile<rows>(*this, tile, [&](const auto& x, auto& sums) {
      for_each_sum<rows>([&](int row, int v) { sums[row][v] = as<I32>(starts_[v] - x[row]->pair_term); });
      add_paired_products(
          sums, words_in(tile.size), [this](size_t i, int v) { return word(v, i); },
          [&](int row) { return x[row]->codes; });
    });
  }

 private:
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

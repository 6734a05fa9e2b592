// Winograd's inner product, for codes of up to five bits, on processors that add beside their multipliers:
//
//   (w1 + x2)(w2 + x1) = w1 x1 + w2 x2 + w1 w2 + x1 x2
//
// Two additions save one multiplication. The third term depends on the weights alone and the fourth on the
// activations alone, so each is worked out once and taken from where the sums start. The sums stay exact, so
// they equal those of the plain products, which few rows use. A slice pairs six of its eight quads, which
// keeps adders and multipliers equally busy.

#include "backends/cpu/kernels/byte_products.h"
#include "backends/cpu/kernels/formats.h"
#include "backends/cpu/kernels/strips.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {
namespace {

template <Coding coding>
class PairedBytes : public UnpackedBytes<coding> {
 public:
  static constexpr bool is_paired = true;
  static constexpr int partner = slice_quads / 2;

  template <int rows>
  void unpack_and_add(auto packed, const Tile& tile) {
    UnpackedBytes<coding>::template unpack_and_add<rows>(packed, tile);
    NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) {
      I32 start{};
      for (int slice = 0; slice < tile.size / slice_size; ++slice) {
        starts_[slice][v] = bias_codes(slice, v);
        if constexpr (coding.nested)
          start = add_scaled(start, starts_[slice][v], this->scales_[v].factors[slice]);
      }
      if constexpr (coding.nested) this->scales_[v].start = start;
    }
  }

  template <int rows>
  void add_to(const Tile& tile) const {
    this->template add_through<rows>(*this, tile);
  }

  template <int rows>
  void sum_slice(const ByteRecord<coding>* const (&x)[rows], size_t slice,
                 I32 (&sums)[rows][panel_vectors]) const {
    // The plain quads, which only multiply, stay away from the scaling.
    constexpr int order[] = {0, 3, 1, 2};
    NORMA_UNROLL for (const int i : order) {
      const U32 w1[] = {this->codes(0, slice, i), this->codes(1, slice, i)};
      const U32 w2[] = {this->codes(0, slice, i + partner), this->codes(1, slice, i + partner)};
      NORMA_UNROLL for (int row = 0; row < rows; ++row) {
        const I32 x1 = x[row]->quad(slice, i);
        const I32 x2 = x[row]->quad(slice, i + partner);
        NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) {
          I32& sum = sums[row][v];
          if (i == 0)
            sum = broadcast(x[row]->paired_starts + slice) + (coding.nested ? I32{} : starts_[slice][v]);
          sum = i < slice_quad_pairs ? dot_quads(sum, plus(w1[v], x2), as<I32>(plus(w2[v], x1)))
                                     : dot_quads(dot_quads(sum, w1[v], x1), w2[v], x2);
        }
      }
    }
  }

 private:
  static constexpr uint8_t first_quad_bias = ByteRecord<coding>::first_quad_bias;
  static constexpr uint8_t second_quad_bias = ByteRecord<coding>::second_quad_bias;

  static U32 plus(U32 codes, auto bytes) { return as<U32>(as<U8>(codes) + as<U8>(bytes)); }

  /// Returns minus the weights' term. The product of the two biases is in the activations' term too.
  I32 bias_codes(int slice, int v) {
    I32 term = I32{} - 4 * slice_quad_pairs * first_quad_bias * static_cast<int8_t>(second_quad_bias);
    NORMA_UNROLL for (int i = 0; i < slice_quad_pairs; ++i) {
      U32& w1 = this->codes_[slice][i][v];
      U32& w2 = this->codes_[slice][i + partner][v];
      w1 = plus(w1, U8{} + first_quad_bias);
      w2 = plus(w2, U8{} + second_quad_bias);
      term = dot_quads(term, w1, as<I32>(w2));
    }
    return -term;
  }

  I32 starts_[chunk_slices][panel_vectors];
};

template <class Format>
struct Paired : Format {
  static constexpr Coding coding = [] {
    Coding paired = Format::coding;
    paired.paired = true;
    return paired;
  }();
  static_assert(ByteRecord<coding>::can_pair);
};

template <class Format>
struct PairedProducts : ByteProducts<Paired<Format>> {
  using Unpacked = PairedBytes<Paired<Format>::coding>;
};

template <class Format, gguf::TensorType type>
MatMulKernels paired() {
  MatMulKernels kernels = matmul_kernels(type);
  kernels.encoding = encoding_of<typename PairedProducts<Format>::Record>();
  kernels.multiply = [](const Product& product) {
    constexpr int rows_worth_pairing = 24;
    if (product.row_count < rows_worth_pairing) return matmul_kernels(type).multiply(product);
    sweep_panels<PairedProducts<Format>>(product);
  };
  return kernels;
}

}  // namespace

MatMulKernels paired_bytes(gguf::TensorType type) {
  using Type = gguf::TensorType;
  if (type == Type::Q4_0) return paired<Q4_0, Type::Q4_0>();
  if (type == Type::Q4_K) return paired<Q4_K, Type::Q4_K>();
  if (type == Type::Q5_0) return paired<Q5_0, Type::Q5_0>();
  if (type == Type::Q5_K) return paired<Q5_K, Type::Q5_K>();
  if (type == Type::MXFP4) return paired<MXFP4, Type::MXFP4>();
  return matmul_kernels(type);
}

Kernels paired_kernels() {
  Kernels table = kernels();
  table.name = NORMA_ISA_NAME "_zen";
  table.matmul = paired_bytes;
  table.matmul_rounding_halves = paired_words;
  table.attention = paired_attention_kernels();
  return table;
}

}  // namespace norma::cpu::NORMA_ISA

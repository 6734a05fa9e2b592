// Arm's i8mm. An instruction multiplies two rows of activations by two outputs' weights, over two quads.

#include "backends/cpu/kernels/matrix_units.h"

namespace norma::cpu::NORMA_ISA {
namespace {

template <Coding coding>
class I8mmBytes : public UnpackedBytes<coding> {
  using Record = ByteRecord<coding>;

 public:
  static constexpr int tile_rows = 4;
  static constexpr int least_rows = 8;

  struct Session {};

  /// Afterwards, in place of two quads of four outputs, a vector has both quads of two outputs.
  template <int rows>
  void unpack_and_add(auto packed, const Tile& tile) {
    UnpackedBytes<coding>::template unpack_and_add<rows>(packed, tile);
    for (int slice = 0; slice < tile.size / slice_size; ++slice) {
      for_each_sum<slice_quads / 2>([&](int pair, int v) {
        U32& first = this->codes_[slice][2 * pair][v];
        U32& second = this->codes_[slice][2 * pair + 1][v];
        const U32 low = vzip1q_u32(first, second);
        second = vzip2q_u32(first, second);
        first = low;
      });
    }
  }

  template <int rows>
  void add_to(const Tile& tile) const {
    this->template add_through<rows>(*this, tile);
  }

  template <int rows>
  void sum_run(const Record* const (&x)[rows], size_t slice, int part,
               I32 (&sums)[rows][panel_vectors]) const {
    const size_t run = slice * slice_quads / Record::run_quads + part;
    NORMA_UNROLL for (int row = 0; row < rows; row += 2) {
      const int next = NORMA_ISA::min(row + 1, rows - 1);
      const I32 start = vcombine_s32(vget_low_s32(x[row]->start(run)), vget_low_s32(x[next]->start(run)));
      I32 squares[panel_vectors][2] = {{start, start}, {start, start}};
      NORMA_UNROLL for (int i = 0; i < Record::run_quads; i += 2) {
        const int quad = part * Record::run_quads + i;
        const size_t at = slice * slice_size + 4 * quad;
        const int8x16_t both = vcombine_s8(vld1_s8(x[row]->codes + at), vld1_s8(x[next]->codes + at));
        for_each_sum<2>([&](int half, int v) {
          squares[v][half] =
              vmmlaq_s32(squares[v][half], both, as<int8x16_t>(this->codes(v, slice, quad + half)));
        });
      }
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) {
        sums[next][v] = __builtin_shufflevector(squares[v][0], squares[v][1], 2, 3, 6, 7);
        sums[row][v] = __builtin_shufflevector(squares[v][0], squares[v][1], 0, 1, 4, 5);
      }
    }
  }
};

}  // namespace

Kernels i8mm_kernels() { return kernels_with<I8mmBytes>(NORMA_ISA_NAME "_i8mm"); }

}  // namespace norma::cpu::NORMA_ISA

// Intel's AMX. A tile instruction multiplies 16 rows of activations by a vector of weights over one run,
// whose quads lie in a panel just as it wants them. The sums go through memory to be scaled.

#include "backends/cpu/kernels/matrix_units.h"

#if __SIZEOF_LONG__ == 4  // g++ 12 casts a stride to long, which then is too narrow for an address.
#undef _tile_loadd_internal
#undef _tile_stored_internal
#define _tile_loadd_internal(tile, base, stride) \
  asm volatile("tileloadd (%0,%1,1), %%tmm" #tile : : "r"(base), "r"(ptrdiff_t(stride)))
#define _tile_stored_internal(tile, base, stride) \
  asm volatile("tilestored %%tmm" #tile ", (%0,%1,1)" : : "r"(base), "r"(ptrdiff_t(stride)) : "memory")
#endif

namespace norma::cpu::NORMA_ISA {

/// g++ does not know what memory a tile instruction reads.
NORMA_INLINE void finish_writing(const void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

template <Coding coding>
class AmxBytes : public UnpackedBytes<coding> {
  using Record = ByteRecord<coding>;
  static constexpr int run_size = 4 * Record::run_quads;
  static constexpr int runs = chunk_size / run_size;

 public:
  static constexpr int tile_rows = 16;
  static constexpr int least_rows = 16;

  /// Tiles 0 to 3 are sums, 4 and 5 activations, and 6 and 7 weights. The host may use them too, so they are
  /// configured for each product.
  struct Session {
    Session() {
      constexpr int quads = Record::run_quads;
      alignas(cache_line) static constexpr struct {
        uint8_t palette[16] = {1};
        uint16_t row_bytes[16] = {64, 64, 64, 64, run_size, run_size, 64, 64};
        uint8_t rows[16] = {16, 16, 16, 16, 16, 16, quads, quads};
      } shapes;
      finish_writing(&shapes);
      _tile_loadconfig(&shapes);
    }
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session() { _tile_release(); }
  };

  template <int rows>
  void add_to(const Tile& tile) const {
    add_rows(tile, rows);
  }

 private:
  using RunSums = I32[tile_rows][panel_vectors];

  /// The sums of some of the rows, as ByteTile takes them.
  struct Found {
    static constexpr int period = 1;

    const AmxBytes& weights;
    const RunSums* sums_of_runs;
    int first_row;

    F32 scale(int v, size_t group) const { return weights.scale(v, group); }
    F32 min(int v, size_t group) const { return weights.min(v, group); }

    template <int rows>
    void sum_run(const Record* const (&x)[rows], size_t slice, int part,
                 I32 (&sums)[rows][panel_vectors]) const {
      const size_t run = slice * (slice_size / run_size) + part;
      for_each_sum<rows>(
          [&](int row, int v) { sums[row][v] = sums_of_runs[run][first_row + row][v] + x[row]->start(run); });
    }
  };

  [[gnu::flatten, gnu::noinline]] void add_rows(const Tile& tile, int count) const {
    alignas(cache_line) int8_t x[tile_rows][chunk_size];
    for (int row = 0; row < tile_rows; ++row)
      __builtin_memcpy(x[row], tile.record<Record>(NORMA_ISA::min(row, count - 1))->codes, chunk_size);
    finish_writing(x);

    RunSums sums[runs];
    constexpr size_t stride = sizeof(I32[panel_vectors]);
    const auto* codes = &this->codes_[0][0];
    // Neighbouring runs have tiles of their own, as those are not renamed. The instructions take only
    // literals.
#define NORMA_SUM_RUN(run, first_sums, second_sums, activations) \
  _tile_loadd(activations, x[0] + (run) * run_size, chunk_size); \
  _tile_loadd(6, &codes[(run) * Record::run_quads][0], stride);  \
  _tile_loadd(7, &codes[(run) * Record::run_quads][1], stride);  \
  _tile_zero(first_sums);                                        \
  _tile_zero(second_sums);                                       \
  _tile_dpbsud(first_sums, activations, 6);                      \
  _tile_dpbsud(second_sums, activations, 7);                     \
  _tile_stored(first_sums, &sums[run][0][0], stride);            \
  _tile_stored(second_sums, &sums[run][0][1], stride)
    for (ptrdiff_t run = 0; run * run_size < tile.size; run += 2) {
      NORMA_SUM_RUN(run, 0, 1, 4);
      NORMA_SUM_RUN(run + 1, 2, 3, 5);
    }
#undef NORMA_SUM_RUN

    for_each_tile<4>(count, [&]<int rows>(int first) {
      this->template add_through<rows>(Found{*this, sums, first}, tile.below(first));
    });
  }
};

Kernels amx_kernels() { return kernels_with<AmxBytes>(NORMA_ISA_NAME "_amx"); }

}  // namespace norma::cpu::NORMA_ISA

#pragma once

// Quantized weights times 8-bit activations. The integer sums are exact. They become floats once for each
// group, or for each chunk if the coding is nested, and are added in the order of the inputs.

#include "backends/cpu/kernels/byte_record.h"

namespace norma::cpu::NORMA_ISA {

/// The scales of one vector of a nested chunk.
template <Coding coding>
struct NestedScales {
  static constexpr int groups = chunk_size / coding.group;

  F32 scale;
  F32 negated_min_scale{};
  I32 start;  // Of the sum of the groups, if their quads are paired.
  I32 factors[groups];
  I32 min_pairs[groups / 2];

  template <class Format>
  void unpack(BlockView<Format> block) {
    scale = Format::scale(block);
    NORMA_UNROLL for (int g = 0; g < groups; ++g) {
      factors[g] = byte_as_factors<!coding.mins>(Format::factors(block, g / 4), g % 4);
    }
    if constexpr (coding.mins) {
      negated_min_scale = -Format::min_scale(block);
      NORMA_UNROLL for (int i = 0; i < groups / 2; ++i) {
        min_pairs[i] = as<I32>(Format::mins(block, i / 2) >> i % 2 * 8 & 0x00FF00FF);
      }
    }
  }
};

/// The products of a tile. `Weights` is a PackedChunk or an UnpackedBytes, which may sum in a way of its own.
template <Coding coding, int rows, class Weights>
class ByteTile {
 public:
  using Record = ByteRecord<coding>;
  using Sums = I32[rows][panel_vectors];
  static constexpr int slice_runs = slice_quads / Record::run_quads;

  ByteTile(const Weights& weights, const Tile& tile) : weights_(weights), tile_(tile) {
    NORMA_UNROLL for (int row = 0; row < rows; ++row) x_[row] = tile.record<Record>(row);
  }

  void add_flat() const {
    F32 totals[rows][panel_vectors];
    for_each_sum<rows>([&](int row, int v) { totals[row][v] = tile_.sum(row, v); });
    for_each_run(tile_.size / slice_size, [&](size_t slice, size_t group, const Sums& sums) {
      const F32 scales[] = {weights_.scale(0, group), weights_.scale(1, group)};
      for_each_sum<rows>([&](int row, int v) {
        F32& total = totals[row][v];
        total = fma(to_float(widen(sums[row][v])), scales[v] * x_[row]->scales[slice], total);
        if constexpr (coding.mins) total = fma(weights_.min(v, group), splat(x_[row]->sums[group]), total);
      });
    });
    for_each_sum<rows>([&](int row, int v) { tile_.sum(row, v) = totals[row][v]; });
  }

  void add_nested(const NestedScales<coding> (&scales)[panel_vectors]) const
    requires(coding.sliced)
  {
    static_assert(!coding.mins && Record::run_quads == coding.group / 4);
    F32 totals[rows][panel_vectors] = {};  // In units of the latest slice's scale.
    for_each_run(chunk_slices, [&](size_t slice, size_t group, const Sums& sums) {
      for_each_sum<rows>([&](int row, int v) {
        const F32 sum = to_float(add_scaled(I32{}, sums[row][v], scales[v].factors[group]));
        F32& total = totals[row][v];
        total = group % slice_runs == 0 ? fma(total, splat(x_[row]->ratios[slice]), sum) : total + sum;
      });
    });
    for_each_sum<rows>([&, held = Held(scales)](int row, int v) {
      tile_.sum(row, v) =
          fma(totals[row][v] * x_[row]->scales[chunk_slices - 1], held.scales[v], tile_.sum(row, v));
    });
  }

  void add_nested(const NestedScales<coding> (&scales)[panel_vectors]) const
    requires(!coding.sliced)
  {
    Sums totals;
    for_each_sum<rows>([&](int row, int v) { totals[row][v] = is_paired ? scales[v].start : I32{}; });
    for_each_run(chunk_slices, [&](size_t, size_t run, const Sums& sums) {
      const size_t group = run / (coding.group / 4 / Record::run_quads);
      for_each_sum<rows>([&](int row, int v) {
        totals[row][v] = pinned(add_scaled(totals[row][v], sums[row][v], scales[v].factors[group]));
      });
    });
    const Held held(scales);
    NORMA_UNROLL for (int row = 0; row < rows; ++row) {
      I32 mins[panel_vectors];
      NORMA_UNROLL for (int i = 0; i < (coding.mins ? Record::groups / 2 : 0); ++i) {
        add_pairs(mins, held.min_pairs[i], broadcast(x_[row]->sums + 2 * i), i == 0);
      }
      const F32 x_scale = splat(x_[row]->scales[0]);
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) {
        F32 sum = to_float(totals[row][v]) * held.scales[v];
        if constexpr (coding.mins) sum = fma(to_float(mins[v]), held.negated_min_scales[v], sum);
        tile_.sum(row, v) = fma(sum, x_scale, tile_.sum(row, v));
      }
    }
  }

 private:
  static constexpr bool is_paired = requires { Weights::is_paired; };

  /// A copy in registers. The original would be read again after each sum is stored.
  struct Held {
    F32 scales[panel_vectors];
    F32 negated_min_scales[panel_vectors];
    I32 min_pairs[Record::groups / 2][panel_vectors];

    explicit Held(const NestedScales<coding> (&from)[panel_vectors]) {
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) {
        scales[v] = from[v].scale;
        negated_min_scales[v] = from[v].negated_min_scale;
        NORMA_UNROLL for (int i = 0; i < (coding.mins ? Record::groups / 2 : 0); ++i) min_pairs[i][v] =
            from[v].min_pairs[i];
      }
    }
  };

  void for_each_run(size_t slices, auto use_sums) const {
    for_each_slice<Weights::period>(slices, [&](size_t slice) {
      NORMA_UNROLL for (int part = 0; part < slice_runs; ++part) {
        Sums sums;
        if constexpr (is_paired) {
          weights_.sum_slice(x_, slice, sums);
        } else if constexpr (requires { weights_.sum_run(x_, slice, part, sums); }) {
          weights_.sum_run(x_, slice, part, sums);
        } else {
          sum_run(slice, part, sums);
        }
        use_sums(slice, slice * slice_runs + part, sums);
      }
    });
  }

  void sum_run(size_t slice, int part, Sums& sums) const {
    NORMA_UNROLL for (int i = 0; i < Record::run_quads; ++i) {
      const int quad = part * Record::run_quads + i;
      Weights::read_ahead(tile_.ahead, slice, quad);
      const U32 codes[] = {weights_.codes(0, slice, quad), weights_.codes(1, slice, quad)};
      NORMA_UNROLL for (int row = 0; row < rows; ++row) {
        const I32 x = x_[row]->quad(slice, quad);
        if (i > 0) {
          dot_quads_twice(sums[row], codes, x);
          continue;
        }
        const I32 start = x_[row]->start(slice * slice_runs + part);
        NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) sums[row][v] = dot_quads(start, codes[v], x);
      }
    }
  }

  const Weights& weights_;
  const Tile tile_;
  const Record* x_[rows];
};

/// A chunk of a panel with a byte for each code, which many tiles then share.
template <Coding coding>
class UnpackedBytes {
 public:
  static constexpr int tile_rows = byte_tile_rows;
  static constexpr int period = 1;

  template <int rows, class Format>
  void unpack_and_add(PackedChunk<Format> packed, const Tile& tile) {
    if constexpr (coding.nested) {
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) scales_[v].unpack(packed.block(v));
    }
    add_through<rows>(Filling<PackedChunk<Format>>{packed, *this}, tile);
  }

  template <int rows>
  void add_to(const Tile& tile) const {
    add_through<rows>(*this, tile);
  }

  U32 codes(int v, size_t slice, int quad) const { return codes_[slice][quad][v]; }
  F32 scale(int v, size_t group) const { return scales_[v].scales[group]; }
  F32 min(int v, size_t group) const { return scales_[v].mins[group]; }
  static void read_ahead(ReadAhead, size_t, int) {}

 protected:
  template <int rows, class Weights>
  void add_through(const Weights& weights, const Tile& tile) const {
    const ByteTile<coding, rows, Weights> products(weights, tile);
    if constexpr (coding.nested) {
      products.add_nested(scales_);
    } else {
      products.add_flat();
    }
  }

  /// Keeps what is read through it.
  template <class Packed>
  struct Filling : Packed {
    UnpackedBytes& kept;

    U32 codes(int v, size_t slice, int quad) const {
      return kept.codes_[slice][quad][v] = Packed::codes(v, slice, quad);
    }
    F32 scale(int v, size_t group) const { return kept.scales_[v].scales[group] = Packed::scale(v, group); }
    F32 min(int v, size_t group) const { return kept.scales_[v].mins[group] = Packed::min(v, group); }
  };

  struct FlatScales {
    F32 scales[chunk_size / coding.group];
    F32 mins[coding.mins ? chunk_size / coding.group : 1];
  };

  U32 codes_[chunk_slices][slice_quads][panel_vectors];
  std::conditional_t<coding.nested, NestedScales<coding>, FlatScales> scales_[panel_vectors];
};

template <class Format>
struct ByteProducts {
  static constexpr Coding coding = Format::coding;
  using Record = ByteRecord<coding>;
  using Packed = PackedChunk<Format>;
  using Unpacked = UnpackedBytes<coding>;
  static constexpr int direct_rows = most_direct_rows;

  template <int rows>
  static void add_directly(Packed packed, const Tile& tile) {
    const ByteTile<coding, rows, Packed> products(packed, tile);
    if constexpr (coding.nested) {
      NestedScales<coding> scales[panel_vectors];
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) scales[v].unpack(packed.block(v));
      products.add_nested(scales);
    } else {
      products.add_flat();
    }
  }
};

/// A format of signed bytes, for an instruction set that wants them unsigned.
template <class Format>
struct Unsigned : Format {
  static constexpr Coding coding = [] {
    Coding moved = Format::coding;
    moved.zero = Coding::signed_byte;
    return moved;
  }();

  static U32 codes(auto block, size_t slice, int quad) {
    return Format::codes(block, slice, quad) ^ 0x80808080;
  }
};

}  // namespace norma::cpu::NORMA_ISA

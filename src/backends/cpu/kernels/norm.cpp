// A row is read twice: for its moments, and for its outputs, as plan/norm_arithmetic.h describes. Among many
// rows, one loop writes a row and measures the next. A row has the same bits either way.

#include "backends/cpu/kernels/simd.h"
#include "backends/cpu/kernels/table.h"
#include "plan/norm_arithmetic.h"

namespace norma::cpu::NORMA_ISA {
namespace {

constexpr int double_lanes = lanes / 2;

/// g++ 12 makes one instruction of this, and several of __builtin_convertvector.
NORMA_INLINE F64 load_as_doubles(const float* x) {
  return [x]<int... lane>(std::integer_sequence<int, lane...>) {
    return F64{x[lane]...};
  }(std::make_integer_sequence<int, double_lanes>{});
}

NORMA_INLINE double sum_of_doubles(F64 v) {
  double parts[double_lanes];
  store(parts, v);
  NORMA_UNROLL for (int half = double_lanes / 2; half > 0; half /= 2) {
    NORMA_UNROLL for (int i = 0; i < half; ++i) parts[i] += parts[i + half];
  }
  return parts[0];
}

using plan::Moments;

/// Sums of x - `origin`, and of its square.
template <bool centred>
class MomentSums {
 public:
  static constexpr int step = 2 * lanes;

  NORMA_INLINE void add_step(const float* x, double origin = 0) {
    NORMA_UNROLL for (int i = 0; i < 2; ++i) {
      const F64 low = load_as_doubles(x + i * lanes) - origin;
      const F64 high = load_as_doubles(x + i * lanes + double_lanes) - origin;
      if constexpr (centred) sums_[i] += low + high;
      squares_[2 * i] = fma(low, low, squares_[2 * i]);
      squares_[2 * i + 1] = fma(high, high, squares_[2 * i + 1]);
    }
  }

  /// Adds what is left of a row after its whole steps.
  NORMA_INLINE Moments finish(const float* x, int size, double origin = 0) const {
    double sum = sum_of_doubles(sums_[0] + sums_[1]);
    double square = sum_of_doubles((squares_[0] + squares_[1]) + (squares_[2] + squares_[3]));
    for (int at = size & -step; at < size; ++at) {
      sum += x[at] - origin;
      square += (x[at] - origin) * (x[at] - origin);
    }
    return plan::moments_from(centred, sum, square, size);
  }

 private:
  F64 sums_[2] = {};
  F64 squares_[4] = {};
};

template <bool centred>
NORMA_INLINE Moments moments_of(const float* x, int size, double origin = 0) {
  MomentSums<centred> sums;
  for (int at = 0; at + sums.step <= size; at += sums.step) sums.add_step(x + at, origin);
  return sums.finish(x, size, origin);
}

/// (x - mean) / spread in float.
template <bool centred>
class Standardizer {
 public:
  Standardizer() = default;

  NORMA_INLINE Standardizer(const plan::NormParts& norm, Moments row) {
    const auto [rough_mean, scale, rest] = float_standard(norm, row);
    rough_mean_ = splat(rough_mean);
    scale_ = splat(scale);
    rest_ = splat(rest);
  }

  NORMA_INLINE F32 operator()(F32 x) const {
    return centred ? fma(x - rough_mean_, scale_, rest_) : x * scale_;
  }

 private:
  F32 rough_mean_;
  F32 scale_;
  F32 rest_;
};

/// A row, and the weight and bias that go with it.
struct NormRow {
  const float* x;
  float* out;
  int size;
  int parameter;  // Where its weight and bias start.
};

/// Calls `body` with a function that reads a vector of the norm's parameters and returns what applies them.
NORMA_INLINE void with_parameters(const plan::NormParts& norm, auto body) {
  const auto with_gain = [=](auto gain) {
    if (norm.bias == nullptr) return body([=](auto at) { return [w = gain(at)](F32 y) { return y * w; }; });
    body([=](auto at) { return [w = gain(at), b = at(norm.bias)](F32 y) { return fma(y, w, b); }; });
  };
  if (norm.weight == nullptr) return body([](auto) { return [](F32 y) { return y; }; });
  if (norm.one_plus_weight) return with_gain([weight = norm.weight](auto at) { return at(weight) + 1; });
  with_gain([weight = norm.weight](auto at) { return at(weight); });
}

template <bool centred>
void write_in_double(const plan::NormParts norm, const NormRow row, Moments moments) {
  double origin = 0;
  if (is_far_from_zero(norm, moments)) {
    origin = static_cast<float>(moments.mean);
    moments = moments_of<centred>(row.x, row.size, origin);
  }
  const double scale = inverse_spread(norm, moments);
  const double one = norm.one_plus_weight ? 1 : 0;
  const auto result = [=](auto read) {
    auto y = (read(row.x) - origin - moments.mean) * scale;
    if (norm.weight != nullptr) y *= read(norm.weight + row.parameter) + one;
    if (norm.bias != nullptr) y += read(norm.bias + row.parameter);
    return y;
  };
  using Narrow = float __attribute__((vector_size(vector_bytes / 2)));
  int at = 0;
  for (; at + double_lanes <= row.size; at += double_lanes) {
    const F64 y = result([at](const float* array) { return load_as_doubles(array + at); });
    store(row.out + at, __builtin_convertvector(y, Narrow));
  }
  for (; at < row.size; ++at)
    row.out[at] = static_cast<float>(result([at](const float* array) { return double{array[at]}; }));
}

/// Writes a row from its value `first` on, which is 0 unless it suits float.
template <bool centred>
[[gnu::noinline, gnu::flatten]] void write_row(const plan::NormParts& norm, const NormRow row,
                                               Moments moments, int first = 0) {
  if (!suits_float(norm, moments)) return write_in_double<centred>(norm, row, moments);
  const Standardizer<centred> standard(norm, moments);
  with_parameters(norm, [&](auto parameters) {
    for_each_vector(row.size - first, [&](auto at) {
      auto among_parameters = at;
      among_parameters.at += row.parameter + first;
      at.put(row.out + first, parameters(among_parameters)(standard(at(row.x + first))));
    });
  });
}

template <bool centred>
[[gnu::noinline]] Moments measure_row(const float* x, int size) {
  return moments_of<centred>(x, size);
}

enum class Sweep {
  Rows,      // One row at a time.
  Pairs,     // Two at a time, which share each read of parameters that overflow the first-level cache.
  Streamed,  // One at a time, with output that overflows every cache going straight to memory.
};

constexpr int stream_floats = 4;

template <Sweep sweep>
NORMA_INLINE void put_vector(float* out, F32 y) {
  if constexpr (sweep != Sweep::Streamed) return store(out, y);
  float values[lanes];
  store(values, y);
  NORMA_UNROLL for (int i = 0; i < lanes; i += stream_floats) stream(out + i, values + i);
}

/// Writes the whole steps of `height` rows, and replaces their moments with those of as many rows after them.
template <bool centred, Sweep sweep, int height>
NORMA_INLINE void write_and_measure(const plan::NormParts& norm, const NormRow row, auto parameters,
                                    Moments (&moments)[height]) {
  constexpr int step = MomentSums<centred>::step;
  constexpr int prefetch_floats = 256;
  const ptrdiff_t size = row.size;
  Standardizer<centred> standard[height];
  NORMA_UNROLL for (int i = 0; i < height; ++i) standard[i] = {norm, moments[i]};

  int column = 0;
  NORMA_UNROLL for (int measured = 0; measured < height; ++measured) {
    const float* next = row.x + (height + measured) * size;
    MomentSums<centred> sums;
    for (int at = 0; at + step <= size; at += step) {
      for (int line = 0; sweep == Sweep::Streamed && line < step; line += cache_line / sizeof(float))
        __builtin_prefetch(next + at + line + prefetch_floats, /*write=*/0, /*locality=*/0);
      sums.add_step(next + at);
      NORMA_UNROLL for (int part = 0; part < step / height; part += lanes, column += lanes) {
        const auto apply = parameters(Whole{row.parameter + column});
        NORMA_UNROLL for (int i = 0; i < height; ++i) put_vector<sweep>(
            row.out + i * size + column, apply(standard[i](load<F32>(row.x + i * size + column))));
      }
    }
    moments[measured] = sums.finish(next, row.size);
  }
}

/// Takes two rows or more.
template <bool centred, Sweep sweep>
[[gnu::noinline, gnu::flatten]] void sweep_norm_rows(const plan::NormParts norm, NormRow row, int width) {
  constexpr int height = sweep == Sweep::Pairs ? 2 : 1;
  const int size = row.size;
  const float* end = row.x + width;
  const auto below = [&](int rows) {
    return NormRow{row.x + rows * size, row.out + rows * size, size, row.parameter};
  };
  const int whole_steps = size & -MomentSums<centred>::step;

  Moments moments[height];
  for (int i = 0; i < height; ++i) moments[i] = measure_row<centred>(below(i).x, size);
  with_parameters(norm, [&](auto parameters) {
    while (end - row.x >= ptrdiff_t{2} * height * size) {
      Moments written[height];
      bool in_float = true;
      NORMA_UNROLL for (int i = 0; i < height; ++i) in_float &= suits_float(norm, written[i] = moments[i]);
      if (in_float) [[likely]]
        write_and_measure<centred, sweep>(norm, row, parameters, moments);
      if (!in_float || whole_steps < size) [[unlikely]] {
        NORMA_UNROLL for (int i = 0; i < height; ++i) {
          write_row<centred>(norm, below(i), written[i], in_float ? whole_steps : 0);
          if (!in_float) moments[i] = measure_row<centred>(below(height + i).x, size);
        }
      }
      row = below(height);
      row.parameter = row.parameter + size < norm.parameters ? row.parameter + size : 0;
    }
  });
  for (int i = 0; below(i).x < end; ++i)
    write_row<centred>(norm, below(i), i < height ? moments[i] : measure_row<centred>(below(i).x, size));
  if constexpr (sweep == Sweep::Streamed) end_streaming();
}

template <bool centred>
void normalize_rows(const plan::NormParts& norm, const NormRow first, int width) {
  constexpr int beyond_caches = 1 << 23;
  constexpr int beyond_first_cache = 2048;
  const int size = first.size;
  if (width == size) return write_row<centred>(norm, first, measure_row<centred>(first.x, size));
  const bool aligned = reinterpret_cast<uintptr_t>(first.out) % (stream_floats * sizeof(float)) == 0 &&
                       size % stream_floats == 0;
  if (width >= beyond_caches && aligned && first.out != first.x)
    return sweep_norm_rows<centred, Sweep::Streamed>(norm, first, width);
  if constexpr (centred) {
    if (size >= beyond_first_cache && norm.parameters == size)
      return sweep_norm_rows<centred, Sweep::Pairs>(norm, first, width);
  }
  sweep_norm_rows<centred, Sweep::Rows>(norm, first, width);
}

}  // namespace

void normalize(const plan::NormParts& norm, int size, const float* x, float* out, int width) {
  if (width > 0)
    (norm.centred ? normalize_rows<true> : normalize_rows<false>)(norm, {x, out, size, 0}, width);
}

}  // namespace norma::cpu::NORMA_ISA

#include "backends/cpu/kernels/simd.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {
namespace {

/// Sums in float for a few hundred values at a time, and those sums in double.
NORMA_INLINE double sum_over(const float* x, int size, auto add_term) {
  constexpr int chains = 4;
  constexpr int stretch = 16 * chains * lanes;
  double total = 0;
  for (int first = 0; first < size; first += stretch) {
    const int end = min(size, first + stretch);
    F32 sums[chains] = {};
    int at = first;
    for (; at + chains * lanes <= end; at += chains * lanes) {
      NORMA_UNROLL for (int i = 0; i < chains; ++i) sums[i] =
          add_term(sums[i], load<F32>(x + at + i * lanes));
    }
    for_each_vector(end - at, [&](auto rest) {
      sums[0] = lane_numbers() < end - at - rest.at ? add_term(sums[0], rest(x + at)) : sums[0];
    });
    total += sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  return total;
}

struct Parameters {
  const float* weight;
  const float* bias;
};

NORMA_INLINE void write_normalized(Parameters with, const float* x, float* out, int size, auto standardized) {
  if (with.weight == nullptr) {
    for_each_vector(size, [=](auto at) { at.put(out, standardized(at(x))); });
  } else if (with.bias == nullptr) {
    for_each_vector(size, [=](auto at) { at.put(out, standardized(at(x)) * at(with.weight)); });
  } else {
    for_each_vector(size,
                    [=](auto at) { at.put(out, fma(standardized(at(x)), at(with.weight), at(with.bias))); });
  }
}

/// For rows whose squares leave the range of float.
void normalize_in_double(const plan::NormParts& norm, Parameters with, const float* x, float* out, int size) {
  double mean = 0;
  for (int i = 0; norm.centred && i < size; ++i) mean += x[i];
  mean /= size;
  double squares = 0;
  for (int i = 0; i < size; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const double spread = __builtin_sqrt(squares / size + norm.epsilon);
  for (int i = 0; i < size; ++i) out[i] = spread == 0 ? 0 : static_cast<float>((x[i] - mean) / spread);
  write_normalized(with, out, out, size, [](F32 y) { return y; });
}

bool is_safe_in_float(double variance) { return variance > 0x1p-90 && variance < 0x1p120; }

void normalize_run(const plan::NormParts& norm, Parameters with, const float* x, float* out, int size) {
  if (!norm.centred) {
    const double variance =
        sum_over(x, size, [](F32 sum, F32 v) { return fma(v, v, sum); }) / size + norm.epsilon;
    if (!is_safe_in_float(variance)) return normalize_in_double(norm, with, x, out, size);
    const auto gain = static_cast<float>(1 / __builtin_sqrt(variance));
    return write_normalized(with, x, out, size, [=](F32 v) { return v * gain; });
  }
  // The mean is kept as two floats, since one is too coarse for a row that lies far from zero.
  const auto rough = static_cast<float>(sum_over(x, size, [](F32 sum, F32 v) { return sum + v; }) / size);
  const auto rest =
      static_cast<float>(sum_over(x, size, [=](F32 sum, F32 v) { return sum + (v - rough); }) / size);
  const auto add_square = [=](F32 sum, F32 v) { return fma(v - rough - rest, v - rough - rest, sum); };
  const double variance = sum_over(x, size, add_square) / size + norm.epsilon;
  if (!is_safe_in_float(variance)) return normalize_in_double(norm, with, x, out, size);
  const auto gain = static_cast<float>(1 / __builtin_sqrt(variance));
  write_normalized(with, x, out, size, [=](F32 v) { return (v - rough - rest) * gain; });
}

}  // namespace

void normalize(const plan::NormParts& norm, int size, const float* x, float* out, int width) {
  for (int first = 0; first < width; first += size) {
    const int offset = norm.parameters > size ? first : 0;
    const Parameters with{norm.weight + offset, norm.bias == nullptr ? nullptr : norm.bias + offset};
    normalize_run(norm, with, x + first, out + first, size);
  }
}

}  // namespace norma::cpu::NORMA_ISA

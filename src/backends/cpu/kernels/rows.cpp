#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/panel.h"
#include "backends/cpu/kernels/rounding.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {
namespace {

void add_rows(const float* a, const float* b, float* out, int size) {
  for_each_vector(size, [=](auto at) { at.put(out, at(a) + at(b)); });
}

void multiply_rows(const float* a, const float* b, float* out, int size) {
  for_each_vector(size, [=](auto at) { at.put(out, at(a) * at(b)); });
}

void scale_row(const float* x, float factor, float* out, int size) {
  for_each_vector(size, [=](auto at) { at.put(out, at(x) * factor); });
}

void add_scaled_row(const float* x, float factor, float* sums, int size) {
  for_each_vector(size, [=](auto at) { at.put(sums, fma(at(x), splat(factor), at(sums))); });
}

void clamp_row(const float* x, float low, float high, float* out, int size) {
  for_each_vector(size, [=](auto at) { at.put(out, min(splat(high), max(splat(low), at(x)))); });
}

void soft_cap_row(const float* x, float cap, float* out, int size) {
  for_each_vector(size, [=](auto at) { at.put(out, soft_capped(at(x), cap)); });
}

void xielu_row(plan::Xielu op, const float* x, float* out, int size) {
  const F32 highest = min(splat(op.epsilon), F32{});
  for_each_vector(size, [=](auto at) {
    const F32 value = at(x);
    const F32 below = (exp_nonpositive(min(value, highest)) - 1 - value) * op.negative;
    at.put(out, fma(value, splat(op.beta), value > 0 ? value * value * op.positive : below));
  });
}

void activate_row(plan::Activation function, const float* x, float* out, int size) {
  constexpr int together = 4;  // The exact GELU is so long a chain that one vector would mostly wait.
  constexpr int step = together * lanes;
  for (; function == plan::Activation::GeluErf && size >= step; x += step, out += step, size -= step) {
    F32 values[together];
    NORMA_UNROLL for (int i = 0; i < together; ++i) values[i] = load<F32>(x + i * lanes);
    gelu_erf(values);
    NORMA_UNROLL for (int i = 0; i < together; ++i) store(out + i * lanes, values[i]);
  }
  with_activation(function, [=](auto f) { for_each_vector(size, [=](auto at) { at.put(out, f(at(x))); }); });
}

void glu_rows(plan::Activation function, const float* gate, const float* up, float* out, int size) {
  with_activation(
      function, [=](auto f) { for_each_vector(size, [=](auto at) { at.put(out, f(at(gate)) * at(up)); }); });
}

void exp_row(const float* x, float* out, int size) {
  for_each_vector(size, [=](auto at) {
    const F32 small = exp_nonpositive(negative_magnitude(at(x)));
    at.put(out, at(x) > 0 ? 1 / small : small);
  });
}

float sum_of_row(const float* x, int size) {
  F32 sums{};
  for_each_vector(size, [&](auto at) { sums += at(x); });
  return sum_of_lanes(sums);
}

bool has_outliers(const float* x, int size) {
  constexpr float ratio = 32;  // Normally distributed values have about 5.
  F32 sums{};
  for_each_vector(size, [&](auto at) { sums += as<F32>(magnitude_bits(at(x))); });
  return largest_magnitude(x, size) * static_cast<float>(size) > ratio * sum_of_lanes(sums);
}

void turn_pairs(plan::RopeLayout layout, const float* x, const float* turns, int pairs, float* out) {
  const float* sines = turns + 2 * pairs;
  switch (layout) {
    case plan::RopeLayout::Adjacent:
      return for_each_vector(
          2 * pairs, [=](auto at) { at.put(out, fma(swap_lanes<1>(at(x)), at(sines), at(x) * at(turns))); });
    case plan::RopeLayout::Halves:
      return for_each_vector(pairs, [=](auto at) {
        at.put(out, fma(at(x + pairs), at(sines), at(x) * at(turns)));
        at.put(out + pairs, fma(at(x), at(sines + pairs), at(x + pairs) * at(turns + pairs)));
      });
  }
}

void quantize_row(const float* x, int size, int8_t* codes, float* scales) {
  constexpr int block = 32;
  int32_t rounded[chunk_size];
  for (int first = 0; first < size; first += chunk_size) {
    const int count = min(chunk_size, size - first);
    for (int at = 0; at < count; at += block)
      *scales++ = round_to_range(x + first + at, block, INT8_MAX, rounded + at);
    for (int i = 0; i < count; ++i) codes[first + i] = static_cast<int8_t>(rounded[i]);
  }
}

NORMA_INLINE void write_scaled(const ScaledSums part, int row, float* out, int outputs) {
  const float* sums = part.sums + row * strip_size;
  if (part.bias == nullptr)
    return for_each_vector(outputs, [=](auto at) { at.put(out, at(sums) * part.scale); });
  for_each_vector(outputs, [=](auto at) { at.put(out, at(sums) * part.scale + at(part.bias)); });
}

void apply_scale_and_bias(const ScaledSums& part, int rows, int outputs) {
  if (part.scale == 1 && part.bias == nullptr) return;
  for (int row = 0; row < rows; ++row) write_scaled(part, row, part.sums + row * strip_size, outputs);
}

}  // namespace

RowKernels row_kernels() {
  return {add_rows,     multiply_rows, scale_row,  add_scaled_row, clamp_row, soft_cap_row, xielu_row,
          activate_row, glu_rows,      turn_pairs, quantize_row,   exp_row,   sum_of_row,   has_outliers};
}

void finish(const Epilogue& epilogue) {
  constexpr int rows_ahead = 4;
  const auto& [main, gate, function, outputs, rows, row_count, first_out, row_stride] = epilogue;
  if (gate != nullptr) {
    apply_scale_and_bias(main, row_count, outputs);
    apply_scale_and_bias(*gate, row_count, outputs);
  }
  for (int i = 0; i < row_count; ++i) {
    const float* later = first_out + rows[min(i + rows_ahead, row_count - 1)] * row_stride;
    prefetch(reinterpret_cast<const std::byte*>(later), outputs * sizeof(float));
    float* out = first_out + rows[i] * row_stride;
    if (gate != nullptr) {
      glu_rows(function, gate->sums + i * strip_size, main.sums + i * strip_size, out, outputs);
    } else {
      write_scaled(main, i, out, outputs);
    }
  }
}

}  // namespace norma::cpu::NORMA_ISA

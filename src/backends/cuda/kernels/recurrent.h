#pragma once

// The ops that carry state from token to token.

#include "backends/cuda/kernels/functions.h"

namespace norma::cuda {

/// One column of a span, after the tokens before it.
class ColumnHistory {
 public:
  NORMA_DEVICE explicit ColumnHistory(const Convolution& op)
      : op_(op), span_(load(op.batch.runs + block_y())), column_(block_x() * threads() + thread()) {}

  NORMA_DEVICE bool exists() const { return column_ < op_.x.width; }
  NORMA_DEVICE const Run& span() const { return span_; }
  NORMA_DEVICE int column() const { return column_; }

  /// Of the oldest token that is remembered, at 0, to the newest.
  NORMA_DEVICE float* remembered(int index) const {
    return op_.history.row(span_.sequence) + index * op_.x.width + column_;
  }

  /// `token` is negative before the span.
  NORMA_DEVICE float at(int token) const {
    if (token >= 0) return load(op_.x.row(span_.first + token) + column_);
    return load(op_.batch.rows + span_.first).position == 0 ? 0 : load(remembered(op_.taps - 1 + token));
  }

 private:
  const Convolution& op_;
  Run span_;
  int column_;
};

NORMA_DEVICE void run(const Convolve& op) {
  take_turn();
  const ColumnHistory x(op);
  if (!x.exists()) return;
  for (int token = block_z(); token < x.span().count; token += blocks_z()) {
    float sum = 0;
    for (int tap = 0; tap < op.taps; ++tap)
      sum = fmaf(load(op.weights + tap * op.x.width + x.column()), x.at(token + tap + 1 - op.taps), sum);
    store(op.out.row(x.span().first + token) + x.column(), sum);
  }
}

NORMA_DEVICE void run(const KeepHistory& op) {
  take_turn();
  const ColumnHistory x(op);
  if (!x.exists() || x.span().count == 0) return;
  for (int i = 0; i < op.taps - 1; ++i) store(x.remembered(i), x.at(x.span().count + i + 1 - op.taps));
}

NORMA_DEVICE float inverse_length(float squares, float epsilon) {
  return squares + epsilon == 0 ? 0 : 1 / sqrtf(squares + epsilon);
}

/// A state is stored by column. Each lane keeps its own rows of the column in shared memory.
NORMA_DEVICE void run(const DeltaRule& op) {
  take_turn();
  const int size = op.head_size;
  const int column = block_x() * warps() + warp();  // Among those of all heads.
  const Run span = load(op.batch.runs + block_y());
  if (column >= op.value_heads * size || span.count == 0) return;
  const int head = column / size;
  float* stored = op.states.row(span.sequence) + column * size;
  float* state = as<float>(shared_memory()) + warp() * size;
  const bool fresh = load(op.batch.rows + span.first).position == 0;
  for (int i = lane(); i < size; i += warp_size) store(state + i, fresh ? 0 : load(stored + i));

  for (int row = span.first; row < span.first + span.count; ++row) {
    const float* q = op.qkv.row(row) + head % op.key_heads * size;
    const float* k = q + op.key_heads * size;
    const float v = load(op.qkv.row(row) + 2 * op.key_heads * size + column);
    const float kept = expf(load(op.decay + head) * softplus(load(op.alpha.row(row) + head)));
    const float rate = sigmoid(load(op.beta.row(row) + head));

    float q_squares = 0;
    float k_squares = 0;
    float recalled = 0;
    for (int i = lane(); i < size; i += warp_size) {
      q_squares = fmaf(load(q + i), load(q + i), q_squares);
      k_squares = fmaf(load(k + i), load(k + i), k_squares);
      recalled = fmaf(load(state + i), load(k + i), recalled);
    }
    const float q_scale = inverse_length(sum_of_lanes(q_squares), op.epsilon);
    const float k_scale = inverse_length(sum_of_lanes(k_squares), op.epsilon);
    const float change = rate * (v - kept * k_scale * sum_of_lanes(recalled)) * k_scale;

    float result = 0;
    for (int i = lane(); i < size; i += warp_size) {
      const float cell = fmaf(load(k + i), change, kept * load(state + i));
      store(state + i, cell);
      result = fmaf(cell, load(q + i), result);
    }
    result = sum_of_lanes(result) * q_scale / sqrtf(static_cast<float>(size));
    if (lane() == 0) store(op.out.row(row) + column, result);
  }
  for (int i = lane(); i < size; i += warp_size) store(stored + i, load(state + i));
}

}  // namespace norma::cuda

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

/// One column's mean so far, weighted by the softmax of its gates. It starts as zeros.
struct Pool {
  float top;
  float total;
  float sum;

  NORMA_DEVICE void add(float x, float gate) {
    if (total == 0) top = gate;
    const float highest = greater(top, gate);
    const float kept = expf(top - highest);
    const float weight = expf(gate - highest);
    *this = {highest, fmaf(total, kept, weight), fmaf(sum, kept, weight * x)};
  }

  NORMA_DEVICE static Pool at(const float* stored) {
    return {load(stored), load(stored + 1), load(stored + 2)};
  }

  NORMA_DEVICE void write(float* stored) const {
    store(stored, top);
    store(stored + 1, total);
    store(stored + 2, sum);
  }
};

/// Where blocks overlap, the inputs' first halves go to the pool of the next block.
NORMA_DEVICE void run(const PoolColumns& op) {
  take_turn();
  const int column = block_x() * threads() + thread();
  const Run span = load(op.batch.runs + block_y());
  if (column >= op.out.width || span.count == 0) return;
  const int own_column = op.x.width - op.out.width + column;
  const bool overlaps = own_column != column;
  const int start = load(op.batch.rows + span.first).position;
  float* state = op.states.row(span.sequence);
  Pool own = start > 0 ? Pool::at(state + 3 * own_column) : Pool{};
  Pool next = start > 0 && overlaps ? Pool::at(state + 3 * column) : Pool{};

  for (int token = 0; token < span.count; ++token) {
    const int row = span.first + token;
    const int place = (start + token) % op.size;
    const auto add = [&](Pool& pool, int at) {
      const float bias = load(op.bias + static_cast<size_t>(place) * op.x.width + at);
      pool.add(load(op.x.row(row) + at), load(op.gates.row(row) + at) + bias);
    };
    add(own, own_column);
    if (overlaps) add(next, column);
    const bool ends_block = place == op.size - 1;
    store(op.out.row(row) + column, ends_block ? own.sum / own.total : 0);
    if (ends_block) own = std::exchange(next, Pool{});
  }
  own.write(state + 3 * own_column);
  if (overlaps) next.write(state + 3 * column);
}

NORMA_DEVICE float inverse_length(float squares, float epsilon) {
  return squares + epsilon == 0 ? 0 : 1 / sqrtf(squares + epsilon);
}

/// A warp's column of a state, which is stored by column. Each lane keeps its own rows in shared memory.
class StateColumn {
 public:
  NORMA_DEVICE StateColumn(const BatchView& batch, const Run& span, float* stored, int rows)
      : stored_(stored), cells_(as<float>(shared_memory()) + warp() * rows), rows_(rows) {
    const bool fresh = load(batch.rows + span.first).position == 0;
    for (int i = lane(); i < rows; i += warp_size) store(cells_ + i, fresh ? 0 : load(stored + i));
  }

  NORMA_DEVICE float* cells() const { return cells_; }

  NORMA_DEVICE void write_back() const {
    for (int i = lane(); i < rows_; i += warp_size) store(stored_ + i, load(cells_ + i));
  }

 private:
  float* stored_;
  float* cells_;
  int rows_;
};

NORMA_DEVICE float share_kept(const DeltaRule& op, int head, float alpha) {
  const float decay = load(op.decay + head);
  return expf(op.lower_bound < 0 ? op.lower_bound * sigmoid(-decay * alpha) : decay * softplus(alpha));
}

NORMA_DEVICE void run(const DeltaRule& op) {
  take_turn();
  const int size = op.head_size;
  const int column = block_x() * warps() + warp();  // Among those of all heads.
  const Run span = load(op.batch.runs + block_y());
  if (column >= op.value_heads * size || span.count == 0) return;
  const int head = column / size;
  const StateColumn mine(op.batch, span, op.states.row(span.sequence) + column * size, size);
  float* state = mine.cells();

  for (int row = span.first; row < span.first + span.count; ++row) {
    const float* q = op.qkv.row(row) + head % op.key_heads * size;
    const float* k = q + op.key_heads * size;
    const float v = load(op.qkv.row(row) + 2 * op.key_heads * size + column);
    const float* alpha = op.alpha.row(row) + (op.decays_by_row ? head * size : head);
    const float all_kept = share_kept(op, head, load(alpha));
    const float rate = sigmoid(load(op.beta.row(row) + head));

    float q_squares = 0;
    float k_squares = 0;
    float recalled = 0;
    for (int i = lane(); i < size; i += warp_size) {
      q_squares = fmaf(load(q + i), load(q + i), q_squares);
      k_squares = fmaf(load(k + i), load(k + i), k_squares);
      const float cell =
          load(state + i) * (op.decays_by_row ? share_kept(op, head, load(alpha + i)) : all_kept);
      store(state + i, cell);
      recalled = fmaf(cell, load(k + i), recalled);
    }
    const float q_scale = inverse_length(sum_of_lanes(q_squares), op.epsilon);
    const float k_scale = inverse_length(sum_of_lanes(k_squares), op.epsilon);
    const float change = rate * (v - k_scale * sum_of_lanes(recalled)) * k_scale;

    float result = 0;
    for (int i = lane(); i < size; i += warp_size) {
      const float cell = fmaf(load(k + i), change, load(state + i));
      store(state + i, cell);
      result = fmaf(cell, load(q + i), result);
    }
    result = sum_of_lanes(result) * q_scale / sqrtf(static_cast<float>(size));
    if (lane() == 0) store(op.out.row(row) + column, result);
  }
  mine.write_back();
}

NORMA_DEVICE void run(const ScanColumns& op) {
  take_turn();
  const int rows = op.state_size;
  const int column = block_x() * warps() + warp();
  const Run span = load(op.batch.runs + block_y());
  if (column >= op.out.width || span.count == 0) return;
  const int head = column / op.head_size;
  const int group = column / (op.out.width / op.groups);
  const StateColumn mine(op.batch, span, op.states.row(span.sequence) + column * rows, rows);
  float* state = mine.cells();

  for (int row = span.first; row < span.first + span.count; ++row) {
    const float* b = op.xbc.row(row) + op.out.width + group * rows;
    const float* c = b + op.groups * rows;
    const float x = load(op.xbc.row(row) + column);
    const float dt = softplus(load(op.steps.row(row) + head));
    float result = 0;
    for (int i = lane(); i < rows; i += warp_size) {
      const float kept = expf(load(op.decay + i * op.decay_stride + head) * dt);
      const float cell = fmaf(kept, load(state + i), load(b + i) * (dt * x));
      store(state + i, cell);
      result = fmaf(cell, load(c + i), result);
    }
    result = fmaf(load(op.skip + head), x, sum_of_lanes(result));
    if (lane() == 0) store(op.out.row(row) + column, result);
  }
  mine.write_back();
}

}  // namespace norma::cuda

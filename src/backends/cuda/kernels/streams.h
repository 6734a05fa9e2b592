#pragma once

// The row ops that gate residual streams. They are calls, which keeps them out of the other ops' way.

#include "backends/cuda/kernels/functions.h"
#include "backends/cuda/kernels/quads.h"

namespace norma::cuda {

NORMA_DEVICE_CALL void sum_parts(const SumPartsRow& op, int row) {
  const Quads<false> quads{op.x.width / op.out.width};
  const Team team = Team::of_quads();
  for (int part = 0; part < op.out.width; ++part) {
    const float* x = op.x.row(row) + part * quads.size;
    float sum = 0;
    team.sweep<4, 2>(
        quads.size, [&](int at) { return quads.read(x, at); },
        [&](int, Quad quad) { sum += (quad[0] + quad[1]) + (quad[2] + quad[3]); });
    sum = team.sum(sum);
    if (thread() == 0) store(op.out.row(row) + part, sum);
  }
}

NORMA_DEVICE_CALL void softmax_row(const SoftmaxRow& op, int row) {
  write_softmax(op.x.row(row), op.out.row(row), op.out.width);
}

/// A square in shared memory. Each lane of a warp takes every so many of its rows, or of its columns.
struct Square {
  int side;

  NORMA_DEVICE static float* values() { return as<float>(shared_memory() + reduction_bytes); }

  /// Value i of a line is at line * between + i * along.
  NORMA_DEVICE void divide_lines(int between, int along, float epsilon, float addend = 0) const {
    for (int line = lane(); line < side; line += warp_size) {
      float* first = values() + line * between;
      float sum = 0;
      for (int i = 0; i < side; ++i) sum += load(first + i * along);
      const float factor = 1 / (sum + epsilon);
      for (int i = 0; i < side; ++i) store(first + i * along, fmaf(load(first + i * along), factor, addend));
    }
    sync_warp();
  }
};

/// Published squares have 16 values, so one warp is enough.
NORMA_DEVICE_CALL void balance(const SinkhornRow& job, int row) {
  if (warp() != 0) return;
  const auto [side, rounds, epsilon, starts_with_softmax] = job.op;
  const Square square{side};
  for (int line = lane(); line < side; line += warp_size) {
    const float* logits = job.logits.row(row) + line * side;
    float top = -infinity;
    for (int i = 0; i < side; ++i) top = greater(top, load(logits + i));
    for (int i = 0; i < side; ++i) store(Square::values() + line * side + i, expf(load(logits + i) - top));
  }
  for (int round = 0; round < rounds; ++round) {
    const bool is_softmax = round == 0 && starts_with_softmax;
    square.divide_lines(side, 1, is_softmax ? 0 : epsilon, is_softmax ? epsilon : 0);
    square.divide_lines(1, side, epsilon);
  }
  for (int i = lane(); i < side * side; i += warp_size)
    store(job.out.row(row) + i, load(Square::values() + i));
}

}  // namespace norma::cuda

#version 450
// A thread of workgroup (x, span) takes a column through the launch's tokens.

#include "common.glsl"

POINTER(ConvolutionPointer, Convolution, 8);

/// Tokens count from the launch's first row, and those before it are in the history.
float value_at(Convolution op, Floats history, bool is_fresh, int first, int token, int column) {
  if (token >= 0) return row_of(op.x, first + token).at[column];
  return is_fresh ? 0.0 : history.at[(op.taps - 1 + token) * op.x.width + column];
}

void main() {
  const Convolution op = ConvolutionPointer(push.arguments).at[0];
  const Run run = Runs(op.batch.runs).at[workgroup(1)];
  const int column = workgroup(0) * threads + thread();
  const int count = min(push.count, run.count - push.from);
  if (count <= 0 || column >= op.x.width) return;
  const int first = run.first + push.from;
  const bool is_fresh = Rows(op.batch.rows).at[first].position == 0;
  Floats history = row_of(op.history, run.sequence);

  for (int token = 0; token < count; ++token) {
    precise float sum = 0;
    for (int tap = 0; tap < op.taps; ++tap)
      sum += Floats(op.weights).at[tap * op.x.width + column] *
             value_at(op, history, is_fresh, first, token + tap + 1 - op.taps, column);
    row_of(op.result, first + token).at[column] = sum;
  }
  for (int tap = 0; tap < op.taps - 1; ++tap)
    history.at[tap * op.x.width + column] =
        value_at(op, history, is_fresh, first, count + tap + 1 - op.taps, column);
}

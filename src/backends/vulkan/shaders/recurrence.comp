#version 450
// The delta rule, Mamba's scan and linear attention are all, for each column S of a state:
//   S <- kept S + key value + eraser (probe . S), with the result query . S
// Workgroup (x, span) holds 16 columns in registers through the launch's tokens.

#include "common.glsl"
#include "functions.glsl"

layout(constant_id = 0) const int kind = delta_rule;
layout(constant_id = 1) const int held = 16;  // A thread's rows of its column.

POINTER(RecurrencePointer, Recurrence, 8);

const int columns = threads / column_threads;

shared vec3 partial_sums[threads];

vec3 column_sum(vec3 own) {
  partial_sums[thread()] = own;
  barrier();
  precise vec3 sum = vec3(0);
  [[unroll]] for (int i = 0; i < column_threads; ++i)
    sum += partial_sums[i * columns + thread() % columns];
  barrier();
  return sum;
}

float inverse_length(float squares) { return squares == 0 ? 0.0 : inversesqrt(squares); }

float kept_by_delta_rule(Recurrence op, int head, float alpha) {
  const float decay = Floats(op.head_decays).at[head];
  return exp(op.lower_bound < 0 ? op.lower_bound * sigmoid(-decay * alpha) : decay * softplus(alpha));
}

void main() {
  const Recurrence op = RecurrencePointer(push.arguments).at[0];
  const Run run = Runs(op.batch.runs).at[workgroup(1)];
  const int count = min(push.count, run.count - push.from);
  if (count <= 0) return;
  const int first = run.first + push.from;
  const int width = op.result.width;
  const bool is_spare = workgroup(0) * columns + thread() % columns >= width;
  const int column = min(workgroup(0) * columns + thread() % columns, width - 1);
  const int heads = width / op.head_size;
  const int head = column / op.head_size;
  const int keys_at =
      (kind == selective_scan ? head / (heads / op.key_heads) : head % op.key_heads) * op.state_rows;

  // The thread's row i of the state is first_row + i * column_threads.
  const int first_row = thread() / columns;
  const int rows = (op.state_rows - first_row + column_threads - 1) / column_threads;
  Floats state = row_of(op.states, run.sequence);
  const bool is_fresh = Rows(op.batch.rows).at[first].position == 0;
  precise float cells[held];
  [[unroll]] for (int i = 0; i < held; ++i)
    cells[i] = is_fresh || i >= rows ? 0.0 : state.at[(first_row + i * column_threads) * width + column];

  for (int token = first; token < first + count; ++token) {
    Floats queries = row_of(op.queries, token);
    Floats keys = row_of(op.keys, token);
    Floats decays = row_of(op.decays, token);
    const float x = row_of(op.values, token).at[column];
    const float step = kind == selective_scan ? softplus(decays.at[head]) : 0.0;
    float kept = 1;
    if (kind == delta_rule && op.decays_by_row == 0) kept = kept_by_delta_rule(op, head, decays.at[head]);
    if (kind == selective_scan) kept = exp(Floats(op.head_decays).at[head] * step);

    precise vec3 sums = vec3(0);  // What the state recalls, and the squares of the key and the query.
    [[unroll]] for (int i = 0; i < held; ++i) {
      if (i >= rows) continue;
      const int row = first_row + i * column_threads;
      if (kind == linear_attention) {
        if (op.probes.width > 0) sums.x += cells[i] * row_of(op.probes, token).at[keys_at + row];
        kept = exp(decays.at[keys_at + row]);
      } else if (op.decays_by_row != 0) {
        kept = kind == delta_rule ? kept_by_delta_rule(op, head, decays.at[head * op.state_rows + row])
                                  : exp(Floats(op.head_decays).at[row * heads + head] * step);
      }
      cells[i] *= kept;
      if (kind == delta_rule) {
        const vec2 pair = vec2(keys.at[keys_at + row], queries.at[keys_at + row]);
        sums += vec3(cells[i] * pair.x, pair * pair);
      }
    }
    if (kind != selective_scan) sums = column_sum(sums);

    float value = kind == selective_scan ? step * x : x;
    if (kind == delta_rule) {
      const float to_unit = inverse_length(sums.y + op.epsilon);
      value = to_unit * sigmoid(row_of(op.rates, token).at[head]) * (x - to_unit * sums.x);
    }
    precise float result = 0;
    [[unroll]] for (int i = 0; i < held; ++i) {
      if (i >= rows) continue;
      const int at = keys_at + first_row + i * column_threads;
      cells[i] += keys.at[at] * value;
      if (kind == linear_attention && op.probes.width > 0)
        cells[i] += row_of(op.erasers, token).at[at] * sums.x;
      result += cells[i] * queries.at[at];
    }
    result = column_sum(vec3(result, 0, 0)).x;
    if (kind == delta_rule) result *= inverse_length(sums.z + op.epsilon) * inversesqrt(float(op.head_size));
    if (kind == selective_scan) result += Floats(op.skip).at[head] * x;
    if (first_row == 0 && !is_spare) row_of(op.result, token).at[column] = result;
  }

  [[unroll]] for (int i = 0; i < held; ++i) {
    if (i < rows && !is_spare) state.at[(first_row + i * column_threads) * width + column] = cells[i];
  }
}

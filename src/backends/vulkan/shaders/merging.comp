#version 450
// Workgroup (row, head) merges the segments of one launch of attention into what the earlier launches left.

#include "segments.glsl"

void main() {
  const AttentionArguments op = AttentionPointer(push.arguments).at[0];
  const int head = workgroup(1);
  const int query = workgroup(0) * op.heads + head;
  const ivec2 segments = visible_keys(op, Rows(op.batch.rows).at[workgroup(0)]) / segment_keys;
  Floats running = Floats(after(push.scratch, query, 8));
  Floats result = Floats(after(Address(row_of(op.result, workgroup(0))), head, 4 * op.values.size));

  vec2 earlier = is_given(op.sinks) ? vec2(Floats(op.sinks).at[head], 1) : vec2(-3e38, 0);
  if (push.from > 0) earlier = vec2(running.at[0], running.at[1]);
  barrier();  // Before the first thread writes those.

  for (int column = thread(); column < op.values.size; column += threads) {
    float top = earlier.x;
    precise vec2 sums =
        vec2(earlier.y, push.from > 0 ? result.at[column] : 0.0);  // Of the weights and the values.
    for (int segment = max(segments.x, push.from); segment <= min(segments.y, push.from + push.count - 1);
         ++segment) {
      Floats next = segment_result(op, query, segment);
      const float new_top = max(top, next.at[0]);
      const vec2 kept = exp(max(vec2(top, next.at[0]) - new_top, -200.0));
      sums = sums * kept.x + vec2(next.at[1], next.at[2 + column]) * kept.y;
      top = new_top;
    }
    result.at[column] = push.is_last != 0 ? sums.y / sums.x : sums.y;
    if (column == 0) {
      running.at[0] = top;
      running.at[1] = sums.x;
    }
  }
}

// What attention's two shaders share. Keys come in segments, which are aligned to positions. Each segment is
// summed from 0 and they are merged in order, so a query's result does not depend on its batch.

#include "common.glsl"

POINTER(AttentionPointer, AttentionArguments, 8);

/// The first and the last.
ivec2 visible_keys(AttentionArguments op, Row token) {
  const int at = token.position;
  int first =
      op.window == 0 || at < op.window ? 0 : at - (op.is_chunked != 0 ? at % op.window : op.window - 1);
  if (op.sees_only_span != 0)
    first = max(first, Rows(op.all_rows.rows).at[run_of(op.all_rows, token.among_all).first].position);
  return ivec2(first, at + min(token.last_key - at, op.most_ahead));
}

/// `query` counts through the rows and their heads.
Floats segment_result(AttentionArguments op, int query, int segment) {
  const Address results = after(push.scratch, push.rows * op.heads, 8);
  return Floats(
      after(results, query * push.count + segment - push.from, 4 * (2 + op.values.pieces * piece_values)));
}

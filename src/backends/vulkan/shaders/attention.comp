#version 450
// Workgroup (tile and segment, cached head, span) takes 8 queries that share a cached head through 256 keys.
// No key is read that none of them sees, and no value that its query does not.

#include "segments.glsl"

#include "cache.glsl"
#include "functions.glsl"

const int query_threads = threads / tile_queries;
const int step_pieces = query_threads;

shared vec4 queries[tile_queries][2 * step_pieces];
shared float scores[tile_queries][segment_keys];  // Later, the weights.
shared float value_units[segment_keys];
shared float tops[threads];
shared float sums[threads];

void read_piece(Address head, CachePart part, int piece, int position, out vec4 first, out vec4 second) {
  const int at = piece_index(part, piece, position);
  const uvec4 words = Quads(head).at[at];
  if (part.in_floats != 0) {
    first = uintBitsToFloat(words);
    second = uintBitsToFloat(Quads(head).at[at + 1]);
  } else {
    first = vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
    second = vec4(unpackHalf2x16(words.z), unpackHalf2x16(words.w));
  }
}

float unit_of(Address head, CachePart part, int position) {
  return part.in_floats != 0 ? 1.0 : Floats(head).at[unit_index(part, position)];
}

float with_quad(float sum, vec4 a, vec4 b) {
  precise float next = fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
  return next;
}

/// Leaves the products of the first `count` queries and the `seen` keys in `scores`.
void score_keys(AttentionArguments op, Floats own_query, int count, int first_page, int base, ivec2 seen) {
  for (int first = 0; first < op.keys.pieces; first += step_pieces) {
    const int lane = thread() % query_threads;
    [[unroll]] for (int i = 0; i < piece_values; ++i) {
      const int column = (first + lane) * piece_values + i;
      queries[thread() / query_threads][2 * lane + i / 4][i % 4] =
          column < op.keys.size ? own_query.at[column] : 0.0;
    }
    barrier();
    const int pieces = min(step_pieces, op.keys.pieces - first);
    for (int key = seen.x + thread(); key <= seen.y; key += threads) {
      const Address head = head_at(op.pages, op.batch, first_page, op.keys, workgroup(1), key);
      float products[tile_queries];
      [[unroll]] for (int query = 0; query < tile_queries; ++query)
        products[query] = first == 0 ? 0.0 : scores[query][key - base];
      for (int piece = 0; piece < pieces; ++piece) {
        vec4 low, high;
        read_piece(head, op.keys, first + piece, key, low, high);
        [[unroll]] for (int query = 0; query < tile_queries; ++query) {
          if (query < count)
            products[query] = with_quad(with_quad(products[query], low, queries[query][2 * piece]), high,
                                        queries[query][2 * piece + 1]);
        }
      }
      const float unit = first + pieces == op.keys.pieces ? unit_of(head, op.keys, key) : 1.0;
      [[unroll]] for (int query = 0; query < tile_queries; ++query) {
        precise float product = products[query] * unit;
        scores[query][key - base] = product;
      }
      value_units[key - base] =
          unit_of(head_at(op.pages, op.batch, first_page, op.values, workgroup(1), key), op.values, key);
    }
    barrier();
  }
}

float finished_score(AttentionArguments op, float product, int head, int offset) {
  precise float score = product * op.scale;
  if (op.cap != 0) score = soft_capped(score, op.cap);
  if (is_given(op.biases))
    score += Floats(op.biases).at[head * (2 * op.reach + 1) + op.reach + clamp(offset, -op.reach, op.reach)];
  if (is_given(op.slopes)) score -= Floats(op.slopes).at[head] * float(abs(offset));
  return score;
}

void main() {
  const AttentionArguments op = AttentionPointer(push.arguments).at[0];
  const Run run = Runs(op.batch.runs).at[workgroup(2)];
  const int first_query = workgroup(0) / push.count * tile_queries;
  const int count = min(tile_queries, run.count * op.sharing - first_query);
  if (count <= 0) return;
  const int segment = push.from + workgroup(0) % push.count;
  const int base = segment * segment_keys;

  ivec2 seen = ivec2(base + segment_keys, -1);
  for (int i = first_query / op.sharing; i <= (first_query + count - 1) / op.sharing; ++i) {
    const ivec2 keys = visible_keys(op, Rows(op.batch.rows).at[run.first + i]);
    seen = ivec2(min(seen.x, keys.x), max(seen.y, keys.y));
  }
  seen = ivec2(max(seen.x, base), min(seen.y, base + segment_keys - 1));
  if (seen.x > seen.y) return;

  // A team of threads has each query. Those left over repeat the last, and see nothing.
  const int query = thread() / query_threads;
  const int lane = thread() % query_threads;
  const int index = first_query + min(query, count - 1);
  const int row = run.first + index / op.sharing;
  const int head = workgroup(1) * op.sharing + index % op.sharing;
  const Row token = Rows(op.batch.rows).at[row];
  const ivec2 visible = visible_keys(op, token);
  const int first = max(visible.x, base);
  const int last = query < count ? min(visible.y, base + segment_keys - 1) : -1;
  score_keys(op, Floats(after(Address(row_of(op.queries, row)), head, 4 * op.keys.size)), count, token.pages,
             base, seen);

  float top = -3e38;
  for (int key = first + lane; key <= last; key += query_threads) {
    const float score = finished_score(op, scores[query][key - base], head, key - token.position);
    scores[query][key - base] = score;
    top = max(top, score);
  }
  tops[thread()] = top;
  barrier();
  for (int i = 0; i < query_threads; ++i) top = max(top, tops[thread() - lane + i]);
  precise float sum = 0;
  for (int key = first + lane; key <= last; key += query_threads) {
    const float weight = exp(scores[query][key - base] - top);
    sum += weight;
    scores[query][key - base] = weight * value_units[key - base];
  }
  sums[thread()] = sum;
  barrier();
  if (first > last) return;

  Floats result = segment_result(op, row * op.heads + head, segment);
  if (lane == 0) {
    for (int i = 1; i < query_threads; ++i) sum += sums[thread() + i];
    result.at[0] = top;
    result.at[1] = sum;
  }
  for (int piece = lane; piece < op.values.pieces; piece += query_threads) {
    precise vec4 mixed[2] = {vec4(0), vec4(0)};
    for (int key = first; key <= last;) {
      const Address values = head_at(op.pages, op.batch, token.pages, op.values, workgroup(1), key);
      for (const int end = min(last, key | (page_positions - 1)); key <= end; ++key) {
        vec4 low, high;
        read_piece(values, op.values, piece, key, low, high);
        const vec4 weight = vec4(scores[query][key - base]);
        mixed[0] = fma(weight, low, mixed[0]);
        mixed[1] = fma(weight, high, mixed[1]);
      }
    }
    [[unroll]] for (int i = 0; i < piece_values; ++i)
      result.at[2 + piece * piece_values + i] = mixed[i / 4][i % 4];
  }
}

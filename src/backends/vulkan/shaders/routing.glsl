// The row ops that compare a row's values: softmax, the choice of experts, and Sinkhorn's iteration.

POINTER(RoutingPointer, Routing, 8);

const int room_for_experts = has_rare_ops ? most_experts : 1;
shared uint expert_orders[room_for_experts];
shared uint group_orders[room_for_experts];

/// An integer above 0 that orders as the float does, with NaN last.
uint order_of(float x) {
  if (magnitude_bits(x) > infinity_bits) return 0xFFFFFFFFu;
  const uint bits = magnitude_bits(x) == 0 ? 0u : floatBitsToUint(x);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000u;
}

float with_order(uint order) { return uintBitsToFloat(order >> 31 != 0 ? order & 0x7FFFFFFFu : ~order); }

/// The largest logit, and the sum of the exponentials of all less that.
vec2 softmax_terms(Floats logits, int count) {
  uint best = 0;
  for (int i = thread(); i < count; i += threads) best = max(best, order_of(logits.at[i]));
  const float top = with_order(team_max(best, threads));
  float sum = 0;
  for (int i = thread(); i < count; i += threads) sum += exp(logits.at[i] - top);
  return vec2(top, team_sum(vec2(sum, 0), threads).x);
}

void run_softmax(Address arguments, int row) {
  const Map op = MapPointer(arguments).at[0];
  Floats logits = row_of(op.a, row);
  const vec2 terms = softmax_terms(logits, op.a.width);
  for (int i = thread(); i < op.a.width; i += threads)
    row_of(op.result, row).at[i] = exp(logits.at[i] - terms.x) / terms.y;
}

float score_of(int kind, float logit, vec2 terms) {
  if (kind == by_softmax) return exp(logit - terms.x) / terms.y;
  if (kind == by_sigmoid) return sigmoid(logit);
  return kind == by_root_of_softplus ? sqrt(softplus(logit)) : logit;
}

/// Gives the experts of the groups that are not chosen the lowest order.
void keep_best_groups(Routing op) {
  const int size = op.logits.width / op.groups;
  for (int group = thread(); group < op.groups; group += threads) {
    uvec2 best = uvec2(0);
    for (int i = 0; i < size; ++i) {
      const uint order = expert_orders[group * size + i];
      best = uvec2(max(best.x, order), max(best.y, min(best.x, order)));
    }
    group_orders[group] =
        order_of(with_order(best.x) + (op.counts_two != 0 && size > 1 ? with_order(best.y) : 0.0));
  }
  barrier();
  for (int expert = thread(); expert < op.logits.width; expert += threads) {
    const int own = expert / size;
    int rank = 0;
    for (int other = 0; other < op.groups; ++other)
      rank += int(group_orders[other] > group_orders[own] ||
                  (group_orders[other] == group_orders[own] && other < own));
    if (rank >= op.used_groups) expert_orders[expert] = 0;
  }
  barrier();
}

/// Its softmax among the near experts that have not been chosen so far.
float mixer_weight(Routing op, Floats logits, Floats chosen, int choice) {
  const float top = logits.at[int(chosen.at[choice])];
  float total = 1;
  for (int other = 0; other < op.logits.width; ++other) {
    const float logit = logits.at[other];
    bool counts = !((top - logit) / max(abs(logit), top) > 2 * op.jitter);
    for (int earlier = 0; earlier <= choice; ++earlier) counts = counts && int(chosen.at[earlier]) != other;
    if (counts) total += exp(logit - top);
  }
  return 1 / total;
}

void run_routing(Address arguments, int row) {
  const Routing op = RoutingPointer(arguments).at[0];
  Floats logits = row_of(op.logits, row);
  Floats result = row_of(op.result, row);
  const int count = op.logits.width;
  const int used = op.result.width / 2;
  const vec2 terms = softmax_terms(logits, count);

  if (op.given_experts.width > 0) {
    for (int i = thread(); i < used; i += threads)
      result.at[i] = float(clamp(int(row_of(op.given_experts, row).at[i]), 0, count - 1));
  } else {
    for (int expert = thread(); expert < count; expert += threads) {
      precise float merit = score_of(op.score, logits.at[expert], terms);
      if (is_given(op.selection_bias)) merit += Floats(op.selection_bias).at[expert];
      expert_orders[expert] = order_of(merit);
    }
    barrier();
    if (op.used_groups < op.groups) keep_best_groups(op);
    for (int expert = thread(); expert < count; expert += threads) {
      const uint own = expert_orders[expert];
      int rank = 0;
      for (int other = 0; other < count && rank < used; ++other)
        rank += int(expert_orders[other] > own || (expert_orders[other] == own && other < expert));
      if (rank < used) result.at[rank] = float(expert);
    }
  }
  meet();

  float sum = 0;
  for (int i = thread(); i < used; i += threads) {
    const int kind = op.score == by_sigmoid_of_chosen ? by_sigmoid : op.score;
    const float weight = kind == by_sparse_mixer ? mixer_weight(op, logits, result, i)
                                                 : score_of(kind, logits.at[int(result.at[i])], terms);
    result.at[used + i] = weight;
    sum += weight;
  }
  sum = team_sum(vec2(sum, 0), threads).x;
  const float least = 1.0 / 16384;  // As in plan::Route::divisor().
  const float divisor = op.renormalise == 0               ? 1.0
                        : op.score == by_root_of_softplus ? sum + 1e-20
                        : sum < least                     ? least
                                                          : sum;
  for (int i = thread(); i < used; i += threads)
    result.at[used + i] = result.at[used + i] / divisor * op.scale;
}

/// Value i of a thread's line is at thread * between + i * along.
void divide_lines(Floats square, int side, int between, int along, float epsilon, float added) {
  if (thread() < side) {
    const int first = thread() * between;
    float sum = epsilon;
    for (int i = 0; i < side; ++i) sum += square.at[first + i * along];
    for (int i = 0; i < side; ++i) square.at[first + i * along] = square.at[first + i * along] / sum + added;
  }
  meet();
}

/// Its integers are the side and the rounds, and its reals are epsilon and whether it starts with a softmax.
void run_sinkhorn(Address arguments, int row) {
  const Map op = MapPointer(arguments).at[0];
  Floats logits = row_of(op.a, row);
  Floats square = row_of(op.result, row);
  const int side = op.integers[0];
  if (thread() < side) {
    const int first = thread() * side;
    float top = logits.at[first];
    for (int i = 1; i < side; ++i) top = max(top, logits.at[first + i]);
    for (int i = 0; i < side; ++i) square.at[first + i] = exp(logits.at[first + i] - top);
  }
  const float epsilon = op.reals[0];
  for (int turn = 0; turn < max(2 * op.integers[1], int(op.reals[1])); ++turn) {
    const bool is_softmax = turn == 0 && op.reals[1] != 0;
    const bool by_rows = turn % 2 == 0;
    divide_lines(square, side, by_rows ? side : 1, by_rows ? 1 : side, is_softmax ? 0.0 : epsilon,
                 is_softmax ? epsilon : 0.0);
  }
}

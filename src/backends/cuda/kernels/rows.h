#pragma once

// The ops that read only their own token's rows.

#include "backends/cuda/kernels/cache.h"
#include "backends/cuda/kernels/norm.h"
#include "backends/cuda/kernels/routing.h"

namespace norma::cuda {

struct Formulas {
  float a;
  float b;
  int position;

  NORMA_DEVICE float operator()(plan::Add) const { return a + b; }
  NORMA_DEVICE float operator()(plan::Multiply) const { return a * b; }
  NORMA_DEVICE float operator()(plan::Scale op) const { return a * op.factor; }
  NORMA_DEVICE float operator()(plan::Clamp op) const { return clamped(a, op.low, op.high); }
  NORMA_DEVICE float operator()(plan::SoftCap op) const { return soft_capped(a, op.cap); }
  NORMA_DEVICE float operator()(plan::Activate op) const { return activated(op.function, a); }
  NORMA_DEVICE float operator()(plan::Glu op) const { return activated(op.function, a) * b; }
  NORMA_DEVICE float operator()(plan::KeepWanted) const { return a; }
  NORMA_DEVICE float operator()(plan::ScaleByPosition op) const {
    const int periods = position / op.period;
    return a * (1 + op.growth * log1pf(static_cast<float>(periods)));
  }
};

NORMA_DEVICE_CALL Quad evaluate(const MapRow::Formula& formula, Quad a, Quad b, int position) {
  return dispatch(formula, [&](const auto& op) {
    Quad y;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) y[i] = Formulas{a[i], b[i], position}(op);
    return y;
  });
}

/// One token's ops, with a block.
struct RowWork {
  const BatchView& batch;
  int index;
  Row row;

  NORMA_DEVICE void operator()(const MapRow& op) const {
    struct Pair {
      Quad a, b;
    };
    const int width = op.out.width;
    const float* a = op.a.row(std::holds_alternative<plan::KeepWanted>(op.formula) ? row.among_all : index);
    const float* b = op.b.row(index);
    Team::of_block().sweep<4>(
        width, [&](int at) { return Pair{load_quad(a, at, width), load_quad(b, at, op.b.width)}; },
        [&](int at, const Pair& x) {
          store_quad(op.out.row(index), at, width, evaluate(op.formula, x.a, x.b, row.position));
        });
  }

  NORMA_DEVICE void operator()(const NormalizeRow& op) const {
    share_out(op.out.width / op.size, [&](Team team, int run) {
      const int first = run * op.size;
      RunNorm norm(op.norm, op.x.row(index) + first, op.size, op.norm.parameters > op.size ? first : 0);
      norm.measure(op.norm, team);
      team.sweep<4, 2>(
          op.size, [&](int at) { return norm.read(at); },
          [&](int at, const RunNorm::Operands& x) {
            store_quad(op.out.row(index) + first, at, op.size, norm.apply(at, x));
          });
    });
  }

  NORMA_DEVICE void operator()(const RotateRow& op) const {
    using Turn = Vector<float, 2>;
    struct Terms {
      float own, other;
      Turn turn;
      bool is_first;
    };
    const int pairs = op.turns.width / 2;
    const float* x = op.x.row(index);
    const auto* turns = reinterpret_cast<const Turn*>(op.turns.row(row.among_all));
    const auto read = [&](int at) {
      const int i = at % op.head_size - op.first;
      if (i < 0 || i >= 2 * pairs) return Terms{load(x + at), 0, {1, 0}, true};
      const bool is_first = op.adjacent ? i % 2 == 0 : i < pairs;
      const int distance = op.adjacent ? 1 : pairs;
      const int pair = op.adjacent ? i / 2 : is_first ? i : i - pairs;
      return Terms{load(x + at), load(x + at + (is_first ? distance : -distance)), load(turns + pair),
                   is_first};
    };
    Team::of_block().sweep<1, 8>(op.out.width, read, [&](int at, const Terms& terms) {
      const float other = terms.is_first ? -terms.other : terms.other;
      store(op.out.row(index) + at, fmaf(terms.own, terms.turn[0], other * terms.turn[1]));
    });
  }

  NORMA_DEVICE void operator()(const StoreRow& op) const {
    const Cache& cache = op.cache;
    const Slot slot = slot_of(batch, row, row.position);
    const auto put = [&](const CachePart& part, const float* x, auto index_of) {
      if (part.size == 0) return;
      share_out(cache.heads, [&](Team team, int head) {
        store_cached(part, cache.head_of(part, slot.page, head), slot.index, x + head * part.size, team,
                     index_of);
      });
    };
    put(cache.keys, op.keys.row(index), [&](int column) { return Cache::key_index(slot.index, column); });
    put(cache.values, op.values.row(index),
        [&](int column) { return Cache::value_index(slot.index, column); });
  }

  NORMA_DEVICE void operator()(const RearrangeRow& op) const {
    share_out(op.count, [&](Team team, int which) {
      const RearrangeRow::Piece piece = load(op.pieces + which);
      team.sweep<1>(
          piece.from.width, [&](int at) { return load(piece.from.row(index) + at); },
          [&](int at, float value) { store(op.out.row(index) + piece.to + at, value); });
    });
  }

  NORMA_DEVICE void operator()(const RouteRow& op) const { route(op, index); }

  NORMA_DEVICE void operator()(const MixRow& op) const {
    const int width = op.out.width;
    const int used = op.choices.width / 2;
    for (int at = 4 * thread(); at < width; at += 4 * threads()) {
      Quad sum{};
      for (int choice = 0; choice < used; ++choice) {
        const float weight = load(op.choices.row(index) + used + choice);
        const Quad result = load_quad(op.results.row(index) + choice * width, at, width);
        NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) sum[i] = fmaf(weight, result[i], sum[i]);
      }
      store_quad(op.out.row(index), at, width, sum);
    }
  }
};

NORMA_DEVICE void run(const RowChains& chains) {
  await_turn();
  const RowWork work{chains.batch, block_x(), load(chains.batch.rows + block_x())};
  for (int op = chains.starts[block_y()]; op < chains.starts[block_y() + 1]; ++op) {
    dispatch(chains.ops[op], work);
    sync_block();
  }
}

NORMA_DEVICE void run(const Turns& turns) {
  await_turn();
  const int position = load(turns.batch.rows + block_x()).position;
  for (int pair = thread(); pair < turns.out.width / 2; pair += threads()) {
    const double angle = position * load(turns.frequencies + pair);
    store(turns.out.row(block_x()) + 2 * pair, static_cast<float>(turns.gain * cos(angle)));
    store(turns.out.row(block_x()) + 2 * pair + 1, static_cast<float>(turns.gain * sin(angle)));
  }
}

}  // namespace norma::cuda

#pragma once

// The ops that read only their own token's rows.

#include "backends/cuda/kernels/cache.h"
#include "backends/cuda/kernels/norm.h"
#include "backends/cuda/kernels/routing.h"
#include "backends/cuda/kernels/streams.h"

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
    const int periods = (position + op.offset) / op.period;
    return a * (1 + op.growth * log1pf(static_cast<float>(periods)));
  }
  NORMA_DEVICE float operator()(plan::Power op) const { return powf(a, op.exponent); }
  NORMA_DEVICE float operator()(plan::SignedRoot op) const {
    return a == 0 ? 0 : copysignf(sqrtf(greater(fabsf(a), op.floor)), a);
  }
};

NORMA_DEVICE_CALL Quad evaluate(const MapRow::Formula& formula, Quad a, Quad b, int position) {
  return dispatch(formula, [&](const auto& op) {
    Quad y;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) y[i] = Formulas{a[i], b[i], position}(op);
    return y;
  });
}

NORMA_DEVICE_CALL void map_rarely(const RareMapRow& op, int row) {
  for (int at = thread(); at < op.out.width; at += threads())
    store(op.out.row(row) + at, dispatch(op.formula, Formulas{load(op.x.row(row) + at)}));
}

template <class Norm, class HeldQuads, bool whole>
NORMA_DEVICE void write_normalized(const plan::NormParts& parts, const Norm& norm, const HeldQuads& x,
                                   Quads<whole> quads, float* out) {
  x.each(
      [&](int at, Quad quad) { quads.write(out, at, norm.apply(quad, parameters_at(parts, quads, 0, at))); });
}

NORMA_DEVICE_CALL void normalize_any_row(const plan::NormParts& parts, const float* from, float* out,
                                         int size) {
  const Quads<false> quads{size};
  const auto x = hold<1>(Team::of_quads(), size, [&](int at) { return quads.read(from, at); });
  write_normalized(parts, AnyNorm(parts, x, size), x, quads, out);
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
    const float* a = op.a.row(std::holds_alternative<plan::KeepWanted>(op.formula) ? row.among_all : index);
    const float* b = op.b.row(index);
    float* out = op.out.row(index);
    const auto map = [&](auto quads) {
      Team::of_quads().sweep<4, 2>(
          quads.size, [&](int at) { return Pair{quads.read(a, at), quads.read_or(0, b, at)}; },
          [&](int at, const Pair& x) { quads.write(out, at, evaluate(op.formula, x.a, x.b, row.position)); });
    };
    with_quads(op.out.width, map, a, b, out);
  }

  NORMA_DEVICE void operator()(const ScalePartsRow& op) const {
    const int part = op.out.width / op.factors.width;
    for (int at = thread(); at < op.out.width; at += threads())
      store(op.out.row(index) + at, load(op.x.row(index) + at) * load(op.factors.row(index) + at / part));
  }

  NORMA_DEVICE void operator()(const NormalizeRow& op) const {
    const float* from = op.x.row(index);
    float* out = op.out.row(index);
    const Quads<true> quads{op.out.width};
    if (are_whole_quads(quads.size, from, out)) {
      const auto x = hold<4>(Team::of_quads(), quads.size, [&](int at) { return quads.read(from, at); });
      const FloatNorm norm(op.norm, x, quads.size);
      if (norm.suits) return write_normalized(op.norm, norm, x, quads, out);
    }
    normalize_any_row(op.norm, from, out, quads.size);
  }

  /// A lone piece has the block, and otherwise each has a warp.
  NORMA_DEVICE void operator()(const RearrangeRow& op) const {
    for (int which = op.count == 1 ? 0 : warp(); which < op.count; which += warps()) {
      const RearrangeRow::Piece piece = load(op.pieces + which);
      (op.count == 1 ? Team::of_block() : Team::of_warp())
          .sweep<1>(
              piece.from.width, [&](int at) { return load(piece.from.row(index) + at); },
              [&](int at, float value) { store(op.out.row(index) + piece.to + at, value); });
    }
  }

  NORMA_DEVICE void operator()(const RouteRow& op) const { route(op, index); }

  NORMA_DEVICE void operator()(const MixRow& op) const {
    const int parts = op.x.width / op.size;
    const float* x = op.x.row(index);
    const float* weights = op.weights.row(index);
    float* out = op.out.row(index);
    const auto mix = [&](auto quads) {
      for (int first = 0; first < op.out.width; first += op.size, weights += parts) {
        for (int at = 4 * thread(); at < op.size; at += 4 * threads()) {
          Quad sum{};
          for (int part = 0; part < parts; ++part) {
            const float weight = load(weights + part);
            const Quad quad = quads.read(x + part * op.size, at);
            NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) sum[i] = fmaf(weight, quad[i], sum[i]);
          }
          quads.write(out + first, at, sum);
        }
      }
    };
    with_quads(op.size, mix, x, out);
  }

  NORMA_DEVICE void operator()(const RareMapRow& op) const { map_rarely(op, index); }
  NORMA_DEVICE void operator()(const SumPartsRow& op) const { sum_parts(op, index); }
  NORMA_DEVICE void operator()(const SoftmaxRow& op) const { softmax_row(op, index); }
  NORMA_DEVICE void operator()(const SinkhornRow& op) const { balance(op, index); }

  NORMA_DEVICE void operator()(const PickRow& op) const {
    for (int at = thread(); at < op.out.width; at += threads())
      store(op.out.row(index) + at,
            load(op.x.row(index) + static_cast<int>(load(op.places.row(index) + at))));
  }

  NORMA_DEVICE void operator()(const StoreBlockRow& op) const {
    if ((row.position + 1) % op.blocks.size != 0) return;
    float* kept = op.blocks.row(place_of_block(batch, row, op.blocks, row.position / op.blocks.size));
    for (int at = thread(); at < op.x.width; at += threads()) store(kept + at, load(op.x.row(index) + at));
  }
};

NORMA_DEVICE void run(const RowChains& chains) {
  const RowWork work{chains.batch, block_x(), load_constant(chains.batch.rows + block_x())};
  take_turn();
  for (int op = chains.starts[block_y()];; sync_block()) {
    dispatch(chains.ops[op], work);
    if (++op == chains.starts[block_y() + 1]) return;
  }
}

NORMA_DEVICE Turns::Rotation rotation_of_row(const Turns& turns, int row) {
  if (turns.original_context == 0) return turns.rotation;
  Run span = load(turns.batch.runs);
  for (int next = 1; row >= span.first + span.count; ++next) span = load(turns.batch.runs + next);
  return span.length > turns.original_context ? turns.when_long : turns.rotation;
}

NORMA_DEVICE void run(const Turns& turns) {
  take_turn();
  const Turns::Rotation rotation = rotation_of_row(turns, block_x());
  const int position = load(turns.batch.rows + block_x()).position;
  for (int pair = thread(); pair < turns.out.width / 2; pair += threads()) {
    const int place = turns.axes == nullptr
                          ? position
                          : load(turns.coordinates + axes_in_row * block_x() + load(turns.axes + pair));
    const double angle = (place - turns.delay) * load(rotation.frequencies + pair);
    store(turns.out.row(block_x()) + 2 * pair, static_cast<float>(rotation.gain * cos(angle)));
    store(turns.out.row(block_x()) + 2 * pair + 1, static_cast<float>(rotation.gain * sin(angle)));
  }
}

}  // namespace norma::cuda

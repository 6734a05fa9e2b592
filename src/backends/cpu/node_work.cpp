#include "backends/cpu/node_work.h"

#include <cmath>

#include "backends/cpu/attention_step.h"
#include "backends/cpu/compressed_step.h"
#include "backends/cpu/full_attention_step.h"
#include "backends/cpu/patch_attention_step.h"
#include "backends/cpu/ranked_step.h"
#include "backends/cpu/recurrent_step.h"
#include "backends/cpu/routing.h"
#include "backends/cpu/sparse_step.h"
#include "base/match.h"
#include "base/rounded.h"
#include "plan/norm_parts.h"
#include "quant/dequantize.h"

namespace norma::cpu {
namespace {

using namespace plan;

/// Divides the rows of a square, or its columns, by their sums plus epsilon.
void divide_lines(float* square, int side, int between, int along, float epsilon) {
  for (float* line = square; line < square + side * between; line += between) {
    float sum = 0;
    for (int i = 0; i < side; ++i) sum += line[i * along];
    const float factor = 1 / (sum + epsilon);
    for (int i = 0; i < side; ++i) line[i * along] *= factor;
  }
}

/// Published squares have 16 values, which are too few for a kernel.
void balance(const Sinkhorn& op, const float* logits, float* out) {
  const int side = op.side;
  for (int at = 0; at < side * side; at += side) {
    const float top = *std::max_element(logits + at, logits + at + side);
    for (int i = at; i < at + side; ++i) out[i] = rounded::exp(logits[i] - top);
  }
  if (op.starts_with_softmax) {
    divide_lines(out, side, side, 1, 0);
    for (int i = 0; i < side * side; ++i) out[i] += op.epsilon;
  }
  for (int round = 0; round < op.rounds; ++round) {
    if (round > 0 || !op.starts_with_softmax) divide_lines(out, side, side, 1, op.epsilon);
    divide_lines(out, side, 1, side, op.epsilon);
  }
}

/// Has a case for every op, and no default. Each action owns a copy of the few things that it needs, or
/// points into the plan.
struct WorkMaker {
  Workspace& work;
  NodeId id;

  const Node& node() const { return work.plan.nodes[id]; }
  Place input(int index) const { return work.places[node().inputs[index]]; }
  int input_width(int index) const { return work.plan.input(node(), index).width; }

  /// `compute(kernels, out, width, inputs...)` on the rows of the node's first inputs.
  template <int... index>
  RowAction on_inputs(auto compute) const {
    return
        [compute, &kernels = work.kernels, out = work.places[id], width = node().width,
         ... inputs = input(index)](const RowCursor& at) { compute(kernels, at(out), width, at(inputs)...); };
  }

  RowAction operator()(const Input& op) const {
    return [op, out = work.places[id], width = node().width](const RowCursor& at) {
      std::ranges::copy(at.row.given(op, width), at(out));
    };
  }

  RowAction operator()(const Embed& op) const {
    // Through the mapping, a table that a product has packed would become resident a second time.
    const gguf::File* file = work.weights.has_copy_of(op.table) ? work.plan.file.get() : nullptr;
    work.scratch.reserve_per_thread(op.table.row_bytes());
    return [&op, file, &scratch = work.scratch, out = work.places[id]](const RowCursor& at) {
      const std::byte* row = op.table.row(at.row.looked_up(op));
      if (file != nullptr) {
        file->read({row, op.table.row_bytes()}, scratch.of_thread(at.thread));
        row = scratch.of_thread(at.thread);
      }
      quant::dequantize(op.table.type, row, {at(out), static_cast<size_t>(op.table.inputs)});
    };
  }

  RowAction operator()(const Constant&) const {
    return [](const RowCursor&) {};  // Its place is filled once.
  }

  RowAction operator()(const Normalize& op) const {
    return on_inputs<0>(
        [parts = parts_of(op.norm), size = op.size](const Kernels& k, float* out, int width, const float* x) {
          if (parts) {
            k.normalize(*parts, size, x, out, width);
          } else {
            std::copy_n(x, width, out);
          }
        });
  }

  RowAction operator()(const Rope& op) const {
    const int pairs = static_cast<int>(op.rotation.frequencies.size());
    return [&op, pairs, turn = work.kernels.rows.rope, turns = work.rotations.reserve(op), x = input(0),
            out = work.places[id], width = node().width](const RowCursor& at) {
      if (2 * pairs < op.head_size) std::copy_n(at(x), width, at(out));
      for (int first = op.first; first < width; first += op.head_size) {
        turn(op.layout, at(x) + first, turns.row(at.row.among_all), pairs, at(out) + first);
      }
    };
  }

  RowAction operator()(const StoreKv&) const {
    const GuessedKv guessed = work.trees != nullptr ? room_for_guesses() : GuessedKv{};
    return
        [&cache = work.cache, store = id, keys = input(0), values = input(1), guessed](const RowCursor& at) {
          if (at.row.is_on_trunk()) cache.store(store, at.row, at(keys), at(values));
          if (!at.row.is_guess()) return;
          std::copy_n(at(keys), guessed.keys.row_stride, guessed.keys.row(at.row.among_all));
          std::copy_n(at(values), guessed.values.row_stride, guessed.values.row(at.row.among_all));
        };
  }

  GuessedKv room_for_guesses() const {
    const GuessedKv guessed{work.trees->room(input_width(0)), work.trees->room(input_width(1))};
    work.trees->add_cache(
        [&cache = work.cache, &batch = work.batch, store = id, guessed](const Row& last, int, int) {
          for (const Row* row = &last; !row->is_on_trunk(); row = &batch.rows(Rows::All)[row->parent()])
            cache.store(store, *row, guessed.keys.row(row->among_all), guessed.values.row(row->among_all));
        });
    return work.guessed_kv[id] = guessed;
  }

  RowAction operator()(const StoreBlocks& op) const {
    return [op, blocks = work.cache.blocks(id), x = input(0)](const RowCursor& at) {
      if ((at.row.position + 1) % op.size == 0)
        std::copy_n(at(x), op.width, blocks.row(*at.row.span, at.row.position / op.size));
    };
  }

  RowAction operator()(const Activate& op) const {
    return on_inputs<0>([op](const Kernels& k, float* out, int width, const float* x) {
      k.rows.activate(op.function, x, out, width);
    });
  }

  RowAction operator()(const Glu& op) const {
    return on_inputs<0, 1>([op](const Kernels& k, float* out, int width, const float* gate, const float* up) {
      k.rows.glu(op.function, gate, up, out, width);
    });
  }

  RowAction operator()(const Add&) const {
    return on_inputs<0, 1>([](const Kernels& k, float* out, int width, const float* a, const float* b) {
      k.rows.add(a, b, out, width);
    });
  }

  RowAction operator()(const Multiply&) const {
    if (const int run = node().width / work.plan.input(node(), 1).width; run > 1) {
      return on_inputs<0, 1>([run](const Kernels& k, float* out, int width, const float* a, const float* b) {
        for (int at = 0; at < width; at += run) k.rows.scale(a + at, b[at / run], out + at, run);
      });
    }
    return on_inputs<0, 1>([](const Kernels& k, float* out, int width, const float* a, const float* b) {
      k.rows.multiply(a, b, out, width);
    });
  }

  RowAction operator()(const Scale& op) const {
    return on_inputs<0>([op](const Kernels& k, float* out, int width, const float* x) {
      k.rows.scale(x, op.factor, out, width);
    });
  }

  RowAction operator()(const ScaleByPosition& op) const {
    return [op, scale = work.kernels.rows.scale, x = input(0), out = work.places[id],
            width = node().width](const RowCursor& at) {
      const int periods = (at.row.position + op.offset) / op.period;
      scale(at(x), static_cast<float>(1 + op.growth * std::log1p(periods)), at(out), width);
    };
  }

  RowAction operator()(const ScaleByPowerOfPosition& op) const {
    return [op, scale = work.kernels.rows.scale, x = input(0), out = work.places[id],
            width = node().width](const RowCursor& at) {
      const double periods = (at.row.position + 1.0) / op.period;
      scale(at(x), static_cast<float>(std::pow(1 + periods, op.power)), at(out), width);
    };
  }

  RowAction operator()(const ScaleByLogOfPosition& op) const {
    return [op, scale = work.kernels.rows.scale, x = input(0), out = work.places[id],
            width = node().width](const RowCursor& at) {
      const double periods = std::max(1.0, (at.row.position + 1.0) / op.period);
      scale(at(x), static_cast<float>(1 + op.growth * std::log(periods)), at(out), width);
    };
  }

  RowAction operator()(const Power& op) const {
    return on_inputs<0>([op](const Kernels&, float* out, int width, const float* x) {
      std::transform(x, x + width, out, [op](float value) { return rounded::pow(value, op.exponent); });
    });
  }

  RowAction operator()(const Pick&) const {
    return on_inputs<0, 1>([](const Kernels&, float* out, int width, const float* x, const float* places) {
      std::transform(places, places + width, out, [x](float place) { return x[static_cast<int>(place)]; });
    });
  }

  RowAction operator()(const Xielu& op) const {
    return on_inputs<0>(
        [op](const Kernels& k, float* out, int width, const float* x) { k.rows.xielu(op, x, out, width); });
  }

  RowAction operator()(const Clamp& op) const {
    return on_inputs<0>([op](const Kernels& k, float* out, int width, const float* x) {
      k.rows.clamp(x, op.low, op.high, out, width);
    });
  }

  RowAction operator()(const SoftCap& op) const {
    return on_inputs<0>([op](const Kernels& k, float* out, int width, const float* x) {
      k.rows.soft_cap(x, op.cap, out, width);
    });
  }

  /// Models have a few such values for a token, which are too few for a kernel.
  RowAction operator()(const SignedRoot& op) const {
    return on_inputs<0>([op](const Kernels&, float* out, int width, const float* x) {
      std::transform(x, x + width, out, [op](float value) {
        return value == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(value), op.floor)), value);
      });
    });
  }

  RowAction operator()(const SumParts&) const {
    return on_inputs<0>(
        [run = input_width(0) / node().width](const Kernels& k, float* out, int width, const float* x) {
          for (int i = 0; i < width; ++i, x += run) out[i] = k.rows.sum(x, run);
        });
  }

  RowAction operator()(const MixParts& op) const {
    return on_inputs<0, 1>([size = op.size, inputs = input_width(0)](const Kernels& k, float* out, int width,
                                                                     const float* x, const float* weights) {
      for (float* part = out; part < out + width; part += size) {
        k.rows.scale(x, *weights++, part, size);
        for (int at = size; at < inputs; at += size) k.rows.add_scaled(x + at, *weights++, part, size);
      }
    });
  }

  RowAction operator()(const Sinkhorn& op) const {
    return on_inputs<0>([op](const Kernels&, float* out, int, const float* x) { balance(op, x, out); });
  }

  RowAction operator()(const Softmax&) const {
    return on_inputs<0>([](const Kernels& k, float* out, int width, const float* x) {
      const float top = *std::max_element(x, x + width);
      std::transform(x, x + width, out, [top](float value) { return value - top; });
      k.rows.exp(out, out, width);
      k.rows.scale(out, 1 / k.rows.sum(out, width), out, width);
    });
  }

  RowAction operator()(const Exp&) const {
    return on_inputs<0>(
        [](const Kernels& k, float* out, int width, const float* x) { k.rows.exp(x, out, width); });
  }

  RowAction operator()(const Log&) const {
    return on_inputs<0>([](const Kernels&, float* out, int width, const float* x) {
      std::transform(x, x + width, out, [](float value) { return rounded::log(value); });
    });
  }

  RowAction operator()(const Rearrange& op) const {
    return [&op, &places = work.places, &inputs = node().inputs, out = work.places[id]](const RowCursor& at) {
      float* next = at(out);
      for (const auto& piece : op.pieces)
        next = std::copy_n(at(places[inputs[piece.input]]) + piece.first, piece.size, next);
    };
  }

  RowAction operator()(const Route& op) const {
    return [&op, experts = static_cast<size_t>(input_width(0)), logits = input(0),
            given = op.experts_are_given ? input(1) : Place{}, out = work.places[id]](const RowCursor& at) {
      choose_experts(op, {at(logits), experts}, at(given), at(out));
    };
  }

  RowAction operator()(const MixExperts&) const {
    return on_inputs<0, 1>([used = input_width(1) / 2](const Kernels& k, float* out, int width,
                                                       const float* results, const float* choices) {
      std::fill_n(out, width, 0);
      for (int i = 0; i < used; ++i, results += width)
        k.rows.add_scaled(results, choices[used + i], out, width);
    });
  }

  RowAction operator()(const KeepWanted&) const {
    return [x = input(0), out = work.places[id], width = node().width](const RowCursor& at) {
      std::copy_n(x.row(at.row.among_all), width, at(out));
    };
  }

  std::monostate operator()(const MatMul&) const { return {}; }
  std::monostate operator()(const ExpertMatMul&) const { return {}; }

  using OwnStep = std::unique_ptr<Step>;

  OwnStep operator()(const Attention& op) const {
    if (std::holds_alternative<RankedBlocks>(op.mask)) return ranked_attention_step(work, id);
    return std::holds_alternative<Selected>(op.mask) ? sparse_attention_step(work, id)
                                                     : attention_step(work, id);
  }

  OwnStep operator()(const RankBlocks&) const { return ranking_step(work, id); }
  OwnStep operator()(const FullAttention& op) const {
    return rounds_patches(work, op) ? patch_attention_step(work, id) : full_attention_step(work, id);
  }
  OwnStep operator()(const SelectKeys&) const { return selection_step(work, id); }
  OwnStep operator()(const EmbedNgrams&) const { return ngram_step(work, id); }
  OwnStep operator()(const PoolBlocks&) const { return pooling_step(work, id); }
  OwnStep operator()(const SelectBlocks&) const { return block_selection_step(work, id); }
  OwnStep operator()(const CompressedAttention&) const { return compressed_attention_step(work, id); }
  OwnStep operator()(const CausalConv&) const { return convolution_step(work, id); }
  OwnStep operator()(const GatedDelta&) const { return delta_step(work, id); }
  OwnStep operator()(const SelectiveScan&) const { return scan_step(work, id); }
  OwnStep operator()(const LinearAttention&) const { return linear_attention_step(work, id); }
};

}  // namespace

NodeWork work_for(Workspace& work, NodeId id) {
  const WorkMaker make{work, id};
  return dispatch([&](const auto& op) -> NodeWork { return make(op); }, work.plan.nodes[id].op);
}

}  // namespace norma::cpu

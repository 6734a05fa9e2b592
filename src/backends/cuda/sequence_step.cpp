#include <algorithm>

#include "backends/cuda/workspace.h"
#include "base/error.h"
#include "base/match.h"

namespace norma::cuda {
namespace {

constexpr int sequence_warps = 4;
constexpr int sequence_threads = sequence_warps * warp_size;

/// More rows than this fill the device without sharing out their pages.
constexpr int most_split_rows = 64;
constexpr size_t most_result_bytes = size_t{256} << 20;

/// The most pages that a tile's queries see, if no sequence has more than `pages`.
int pages_seen(const AttentionArguments& attention, int pages) {
  if (attention.window == 0) return pages;
  return std::min(pages,
                  parts_in(int64_t{attention.window} + TiledAttention::queries_in_tile, plan::page_size) + 1);
}

size_t result_bytes(const AttentionArguments& attention, int rows, int pages) {
  return sizeof(float) * rows * attention.heads * pages_seen(attention, pages) *
         (attention.cache.values.size + 2);
}

void launch_plain(const AttentionArguments& attention, Place selection, int rows, Runtime& runtime) {
  runtime.launch({{rows, attention.heads},
                  warp_size,
                  PlainAttention::shared_bytes,
                  PlainAttention{attention, selection}});
}

Step attention_step(Workspace& work, plan::Rows which, const AttentionArguments& attention) {
  const size_t room =
      std::min(most_result_bytes, result_bytes(attention, std::min(most_split_rows, work.options.batch_size),
                                               Batch::page_bound(work.options.context)));
  const Cache& cache = attention.cache;
  const bool in_halves = !cache.keys.in_floats && !cache.values.in_floats;
  if (in_halves) work.scratch.reserve(room);

  return [&work, which, attention, room, in_halves](const Shape& shape, Runtime& runtime) {
    const auto [rows, longest] = shape.of(which);
    TiledAttention kernel{attention};
    const int64_t shared_bytes = int64_t{sequence_warps} * kernel.warp_bytes();
    if (!in_halves || shared_bytes > runtime.device().shared_bytes)
      return launch_plain(attention, {}, rows, runtime);

    const bool split =
        shape.pages > 1 && rows <= most_split_rows && result_bytes(attention, rows, shape.pages) <= room;
    if (split) kernel.results = {work.scratch.as<float>(), pages_seen(attention, shape.pages)};
    const int64_t tiles = parts_in(int64_t{longest} * attention.group(), TiledAttention::queries_in_tile);
    const Grid blocks{parts_in(tiles * (split ? kernel.results.pages : 1), sequence_warps),
                      attention.cache.heads * parts_in(attention.cache.values.size, TiledAttention::columns),
                      shape.spans};
    runtime.launch({blocks, sequence_threads, static_cast<int>(shared_bytes), kernel});
    if (!split) return;
    runtime.launch({{rows, attention.heads},
                    threads_for(4 * attention.cache.values.size),
                    0,
                    MergePages{attention, kernel.results}});
  };
}

/// A visitor of ops.
struct SequenceStepMaker {
  Workspace& work;
  plan::NodeId id;
  plan::Rows which = work.node(id).rows;
  BatchView batch = work.batch.view(which);

  Place in(int index) const { return work.input(id, index); }
  Place out() const { return work.place(id); }

  Step operator()(const plan::Attention& op) const {
    AttentionArguments attention{.batch = batch,
                                 .cache = work.cache(work.node(id).inputs[1]),
                                 .queries = in(0),
                                 .out = out(),
                                 .heads = op.heads,
                                 .scale = op.scale,
                                 .cap = op.score_cap.value_or(0),
                                 .causal = true,
                                 .sinks = work.floats(op.sinks)};
    return match(
        op.mask, [&](plan::Causal) { return attention_step(work, which, attention); },
        [&](plan::Window window) {
          attention.window = window.size;
          return attention_step(work, which, attention);
        },
        [&](plan::Selected) -> Step {
          return [attention, selection = in(2), rows = which](const Shape& shape, Runtime& runtime) {
            launch_plain(attention, selection, shape.of(rows).count, runtime);
          };
        });
  }

  Step operator()(const plan::FullAttention& op) const {
    const Cache cache = work.passing_cache(op.heads, out().width / op.heads);
    const RowChains store{work.batch.view(plan::Rows::All), {0, 1}, {StoreRow{cache, in(1), in(2)}}};
    const Step attend = attention_step(work, which, {batch, cache, in(0), out(), op.heads, op.scale});
    return [store, attend, threads = threads_for(out().width)](const Shape& shape, Runtime& runtime) {
      runtime.launch({{shape.of(plan::Rows::All).count}, threads, reduction_bytes, store});
      attend(shape, runtime);
    };
  }

  Step operator()(const plan::SelectKeys&) const {
    const int context = work.options.context;
    work.scratch.reserve(sizeof(float) * context * work.options.batch_size);
    const SelectPositions blank{batch, work.cache(work.node(id).inputs[2]), in(0),
                                in(1), {nullptr, context, context},         out()};
    return [&scratch = work.scratch, blank, rows = which](const Shape& shape, Runtime& runtime) {
      SelectPositions kernel = blank;
      kernel.scores.data = scratch.as<float>();
      runtime.launch(
          {{shape.of(rows).count}, threads_for(shape.pages * plan::page_size), selection_bytes, kernel});
    };
  }

  Step operator()(const plan::CausalConv& op) const {
    const Convolution kernel{batch, op.taps, work.floats(op.weights), work.state_of(id), in(0), out()};
    return [kernel, rows = which](const Shape& shape, Runtime& runtime) {
      const int columns = parts_in(kernel.x.width, sequence_threads);
      runtime.launch({{columns, shape.spans, parts_in(shape.of(rows).longest, 8)},
                      sequence_threads,
                      0,
                      Convolve{kernel}});
      runtime.launch({{columns, shape.spans}, sequence_threads, 0, KeepHistory{kernel}});
    };
  }

  Step operator()(const plan::GatedDelta& op) const {
    const DeltaRule kernel{batch,
                           op.key_heads,
                           op.value_heads,
                           op.head_size,
                           op.epsilon,
                           work.floats(op.decay),
                           work.state_of(id),
                           in(0),
                           in(1),
                           in(2),
                           out()};
    return [kernel](const Shape& shape, Runtime& runtime) {
      runtime.launch({{parts_in(kernel.out.width, sequence_warps), shape.spans},
                      sequence_threads,
                      4 * sequence_warps * kernel.head_size,
                      kernel});
    };
  }

  /// Any other op is a row's, or does not compile in row_step().
  Step operator()(const auto&) const { fail("the CUDA back end has no kernel for '{}'", work.node(id).name); }
};

}  // namespace

Step sequence_step(Workspace& work, plan::NodeId id) {
  return std::visit(SequenceStepMaker{work, id}, work.node(id).op);
}

}  // namespace norma::cuda

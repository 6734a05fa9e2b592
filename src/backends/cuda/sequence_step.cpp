#include <algorithm>
#include <utility>

#include "backends/cuda/head_launch.h"
#include "base/error.h"
#include "base/match.h"

namespace norma::cuda {
namespace {

constexpr int sequence_warps = 4;
constexpr int sequence_threads = sequence_warps * warp_size;

/// More rows than this fill the device without sharing out their pages.
constexpr int most_split_rows = 64;
constexpr size_t most_result_bytes = size_t{256} << 20;

/// The most pages that a block's queries see, if no sequence has more than `pages`.
int pages_seen(const AttentionArguments& attention, int pages) {
  constexpr int most_queries = HalvesAttention::most_warps * HalvesAttention::queries_in_tile;
  if (attention.window.size == 0) return pages;
  const bool sees_ahead = attention.most_ahead < attention.window.size;
  const int64_t keys = int64_t{attention.window.size} + (sees_ahead ? attention.most_ahead : 0);
  return std::min(pages, parts_in(keys + most_queries, plan::page_size) + 1);
}

size_t result_bytes(const AttentionArguments& attention, int rows, int pages) {
  return sizeof(float) * rows * attention.heads * pages_seen(attention, pages) *
         PageResults::floats_for(attention.cache);
}

void launch_untiled(const auto& kernel, int rows, Runtime& runtime) {
  runtime.launch({{rows, kernel.heads}, kernel.threads(), kernel.shared_bytes(), kernel});
}

Step untiled_step(plan::Rows which, const auto& kernel) {
  return [which, kernel](const Shape& shape, Runtime& runtime) {
    launch_untiled(kernel, shape.of(which).count, runtime);
  };
}

/// Nothing if shared memory has no room for even one warp.
std::optional<HalvesAttention> lay_out(const AttentionArguments& attention, const DeviceInfo& device) {
  const CachePart& keys = attention.cache.keys;
  const CachePart& values = attention.cache.values;
  if (keys.size > device.shared_bytes) return std::nullopt;
  HalvesAttention kernel{attention};
  kernel.keys_offset = HalvesAttention::values_offset +
                       2 * plan::page_size * std::min(values.padded_size, HalvesAttention::columns);
  const int room = device.shared_bytes - kernel.keys_offset;
  const int staged_bytes = keys.halves_bytes() + HalvesAttention::units_bytes;
  // Only halves can be read where they lie.
  const int least_warps = keys.is_quantized() ? 1 : HalvesAttention::most_warps;
  kernel.stages_keys = staged_bytes + least_warps * kernel.tile_bytes() <= room;
  if (keys.is_quantized() && !kernel.stages_keys) return std::nullopt;
  kernel.queries_offset = kernel.keys_offset + (kernel.stages_keys ? staged_bytes : 0);
  return kernel.tile_bytes() <= room ? std::optional(kernel) : std::nullopt;
}

/// `most_room` bounds the results of pages that are shared out.
Step attention_step(Workspace& work, plan::Rows which, const AttentionArguments& attention,
                    size_t most_room = most_result_bytes) {
  const size_t room =
      std::min(most_room, result_bytes(attention, std::min(most_split_rows, work.options.batch_size),
                                       Batch::page_bound(work.options.context)));
  const Cache& cache = attention.cache;
  const bool in_halves = !cache.keys.in_floats && !cache.values.in_floats;
  if (in_halves) work.scratch.reserve(room);

  return [&work, which, attention, room, in_halves](const Shape& shape, Runtime& runtime) {
    const auto [rows, longest] = shape.of(which);
    std::optional<HalvesAttention> laid_out = in_halves ? lay_out(attention, runtime.device()) : std::nullopt;
    if (!laid_out) return launch_untiled(PlainAttention{{attention}}, rows, runtime);
    HalvesAttention& kernel = *laid_out;
    const int tiles = parts_in(int64_t{longest} * attention.group, HalvesAttention::queries_in_tile);
    const int warps = std::min(HalvesAttention::most_warps,
                               (runtime.device().shared_bytes - kernel.queries_offset) / kernel.tile_bytes());

    const bool split =
        shape.pages > 1 && rows <= most_split_rows && result_bytes(attention, rows, shape.pages) <= room;
    if (split) kernel.results = {work.scratch.as<float>(), pages_seen(attention, shape.pages)};
    const Grid blocks{parts_in(tiles, warps) * (split ? kernel.results.pages : 1),
                      attention.cache.heads * parts_in(attention.cache.values.size, HalvesAttention::columns),
                      shape.spans};
    runtime.launch({blocks, warps * warp_size, kernel.queries_offset + warps * kernel.tile_bytes(),
                    tiles == 1 && warps == HalvesAttention::most_warps ? Kernel{ShortAttention{kernel}}
                                                                       : TiledAttention{kernel}});
    if (!split) return;
    runtime.launch({{rows, attention.heads},
                    threads_for(4 * attention.cache.values.size),
                    0,
                    MergePages{attention, kernel.results}});
  };
}

/// `scoring` is a Selection that lacks only its orders.
Step selection_step(Workspace& work, plan::Rows which, auto scoring) {
  const auto most_groups = [scoring](int positions) {
    const int blocks = positions / scoring.block;
    return scoring.groups_of(scoring.among.width > 0 ? std::min(blocks, scoring.among.width) : blocks);
  };
  scoring.orders_stride = most_groups(work.options.context);
  work.scratch.reserve(sizeof(uint32_t) * scoring.orders_stride * work.options.batch_size);

  return [&scratch = work.scratch, which, scoring, most_groups](const Shape& shape, Runtime& runtime) {
    constexpr int most_blocks = 1024;  // Of a row.
    auto kernel = scoring;
    kernel.orders = scratch.template as<uint32_t>();
    const int rows = shape.of(which).count;
    const int groups = most_groups(shape.pages * plan::page_size);
    const int blocks = std::clamp(parts_in(groups, sequence_threads), 1, most_blocks);
    runtime.launch({{rows, 1, blocks}, std::min(sequence_threads, threads_for(4 * groups)), 0, kernel});
    runtime.launch({{rows}, threads_for(groups), selection_bytes, ChooseGroups{kernel}});
  };
}

/// For a kernel whose warps each keep a column of a state in shared memory.
Step by_columns(const auto& kernel, int state_rows) {
  return [kernel, state_rows](const Shape& shape, Runtime& runtime) {
    runtime.launch({{parts_in(kernel.out.width, sequence_warps), shape.spans},
                    sequence_threads,
                    4 * sequence_warps * state_rows,
                    kernel});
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

  // For a node whose third input is a StoreBlocks, and whose fourth, if it has one, is a SelectBlocks.
  const BlockCache& blocks() const { return work.blocks(work.node(id).inputs[2]); }
  Place selected_blocks() const { return work.node(id).inputs.size() > 3 ? in(3) : Place{}; }

  Step operator()(const plan::Attention& op) const {
    AttentionArguments attention{.batch = work.view_for(work.node(id).inputs[1], which),
                                 .cache = work.cache(work.node(id).inputs[1]),
                                 .queries = in(0),
                                 .out = out(),
                                 .heads = op.heads,
                                 .group = op.heads / work.cache(work.node(id).inputs[1]).heads,
                                 .scale = op.scale,
                                 .cap = op.score_cap.value_or(0),
                                 .sinks = work.floats(op.sinks)};
    return match(
        op.mask,
        [&](plan::Causal causal) {
          if (causal.is_strict) attention.most_ahead = 0;
          return attention_step(work, which, attention);
        },
        [&](plan::Window window) {
          attention.window = window;
          return attention_step(work, which, attention);
        },
        [](auto) -> Step { fail("CUDA has no kernel for this mask"); },
        [&](plan::Selected) { return untiled_step(which, PlainAttention{{attention, in(2)}}); });
  }

  Step operator()(const plan::CompressedAttention& op) const {
    const AttentionArguments attention{.batch = work.view_for(work.node(id).inputs[1], which),
                                       .cache = work.cache(work.node(id).inputs[1]),
                                       .queries = in(0),
                                       .out = out(),
                                       .heads = op.heads,
                                       .group = op.heads,
                                       .scale = op.scale,
                                       .window = op.window,
                                       .sinks = work.floats(op.sinks)};
    return untiled_step(which, BlockAttention{{attention, selected_blocks()}, blocks(), batch});
  }

  Step operator()(const plan::FullAttention& op) const {
    const Cache cache = work.passing_cache(op.heads / op.sharing, out().width / op.heads);
    const auto path = [&](Place x, const CachePart& part) {
      return HeadPath{.x = x, .heads = cache.heads, .size = part.size, .cached = part};
    };
    const Launch blank =
        launch_of({work.batch.view(plan::Rows::All), {path(in(1), cache.keys), path(in(2), cache.values)}});
    AttentionArguments attention{batch, cache, in(0), out(), op.heads, op.sharing, op.scale};
    if (op.radius) {
      attention.window = {*op.radius + 1};
      attention.most_ahead = *op.radius;
    }
    if (op.is_in_windows) {  // So a row's keys start at its position.
      attention.batch = work.batch.view_of_windows(which);
      attention.window = {1};
    }
    const Step attend = attention_step(work, which, attention, op.is_in_windows ? 0 : most_result_bytes);
    return [blank, attend](const Shape& shape, Runtime& runtime) {
      runtime.launch(for_rows(blank, shape.of(plan::Rows::All).count, runtime.device()));
      attend(shape, runtime);
    };
  }

  /// A block of keys is a group of positions, and the unfinished one is always kept.
  Step operator()(const plan::SelectKeys& op) const {
    const Selection selection{.batch = batch,
                              .block = 1,
                              .group = op.block,
                              .keeps_newest = true,
                              .has_open_group = true,
                              .queries = in(0),
                              .head_weights = in(1),
                              .out = out()};
    return selection_step(work, which, ScoreKeys{selection, work.cache(work.node(id).inputs[2])});
  }

  Step operator()(const plan::SelectBlocks& op) const {
    const Selection selection{.batch = batch,
                              .block = blocks().size,
                              .among = selected_blocks(),
                              .group = op.group,
                              .keeps_newest = op.keeps_newest,
                              .queries = in(0),
                              .head_weights = in(1),
                              .out = out()};
    return selection_step(work, which, ScoreBlocks{selection, blocks()});
  }

  Step operator()(const plan::PoolBlocks& op) const {
    const PoolColumns kernel{batch, op.size, work.floats(op.bias), work.state_of(id), in(0), in(1), out()};
    return [kernel](const Shape& shape, Runtime& runtime) {
      runtime.launch(
          {{parts_in(kernel.out.width, sequence_threads), shape.spans}, sequence_threads, 0, kernel});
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
                           op.decays_by_row,
                           op.lower_bound,
                           work.state_of(id),
                           in(0),
                           in(1),
                           in(2),
                           out()};
    return by_columns(kernel, op.head_size);
  }

  Step operator()(const plan::SelectiveScan& op) const {
    return by_columns(ScanColumns{batch, op.head_size, op.state_size, op.groups, work.floats(op.decay),
                                  op.decays_by_row() ? op.heads : 0, work.floats(op.skip), work.state_of(id),
                                  in(0), in(1), out()},
                      op.state_size);
  }

  /// Any other op is a row's, or is left to another device by Device::supports().
  Step operator()(const auto&) const { fail("the CUDA back end has no kernel for '{}'", work.node(id).name); }
};

}  // namespace

Step sequence_step(Workspace& work, plan::NodeId id) {
  return dispatch(SequenceStepMaker{work, id}, work.node(id).op);
}

}  // namespace norma::cuda

#include <algorithm>
#include <climits>

#include "backends/vulkan/steps.h"
#include "base/error.h"
#include "base/match.h"

namespace norma::vulkan {
namespace {

/// Attention takes as many segments at a time as the scratch memory holds the results of.
AddLaunches attend(Workspace& work, const shader::AttentionArguments& attention) {
  const size_t running_bytes = sizeof(float) * 2 * attention.heads;
  const size_t segment_bytes =
      running_bytes + sizeof(float) * attention.heads * attention.values.pieces * shader::piece_values;
  const size_t most_rows = work.options.batch_size;
  const int most_segments = parts_in(work.options.context, shader::segment_keys);
  const size_t usual_room = std::min<uint64_t>(64 << 20, work.abilities.largest_buffer / 16);
  const size_t room =
      std::clamp(usual_room, most_rows * segment_bytes, most_rows * segment_bytes * most_segments);
  work.scratch.reserve(most_rows * running_bytes + room);

  const shader::Address arguments = work.put(attention);
  const int sharing = attention.sharing;
  const int heads = attention.heads;
  const double work_of_a_key = 4.0 * shader::tile_queries * (attention.keys.size + attention.values.size);
  return [=](const Shape& shape, int rows, std::vector<Launch>& launches) {
    const int segments =
        std::min(most_segments, parts_in(int64_t{shape.pages} * plan::page_size, shader::segment_keys));
    const int at_once = static_cast<int>(std::min<size_t>(segments, room / (rows * segment_bytes)));
    const int longest = std::min(rows, shape.of(plan::Rows::All).longest);
    const int tiles = parts_in(int64_t{longest} * sharing, shader::tile_queries);
    for (int from = 0; from < segments; from += at_once) {
      const int count = std::min(at_once, segments - from);
      const shader::Push push{.arguments = arguments,
                              .rows = rows,
                              .from = from,
                              .count = count,
                              .is_last = from + count == segments};
      launches.push_back({{Shader::Attention},
                          {tiles * count, heads / sharing, shape.spans},
                          work_of_a_key * shader::segment_keys,
                          push});
      launches.push_back({{Shader::Merging}, {rows, heads, 1}, work_of_a_key * count, push});
    }
  };
}

/// For a shader whose workgroups each take some columns through a span. They cannot share out its tokens, so
/// a long span takes several launches.
AddLaunches by_columns(const Variant& variant, shader::Address arguments, int workgroups,
                       double work_of_a_token) {
  constexpr int tokens_at_once = 128;
  return [=](const Shape& shape, int /*rows*/, std::vector<Launch>& launches) {
    const int longest = shape.of(plan::Rows::All).longest;
    for (int from = 0; from < longest; from += tokens_at_once) {
      const int count = std::min(tokens_at_once, longest - from);
      launches.push_back({variant,
                          {workgroups, shape.spans, 1},
                          work_of_a_token * count,
                          {.arguments = arguments, .from = from, .count = count}});
    }
  };
}

/// A visitor of ops.
struct SequenceStepMaker {
  Workspace& work;
  plan::NodeId id;
  gpu::BatchView batch = work.batch.view(work.node(id).rows);

  Place in(int index) const { return work.input(id, index); }
  Place out() const { return work.place(id); }

  shader::AttentionArguments attention_to(const Cache& cache, const auto& op) const {
    return {.batch = batch,
            .queries = in(0),
            .result = out(),
            .pages = cache.table,
            .slopes = work.floats(op.bias.slopes),
            .biases = work.floats(op.bias.table),
            .keys = cache.keys,
            .values = cache.values,
            .heads = op.heads,
            .sharing = op.heads / cache.heads,
            .most_ahead = INT_MAX,
            .reach = op.bias.reach,
            .scale = op.scale};
  }

  AddLaunches operator()(const plan::Attention& op) const {
    shader::AttentionArguments attention = attention_to(work.cache(work.node(id).inputs[1]), op);
    attention.sinks = work.floats(op.sinks);
    attention.cap = op.score_cap.value_or(0);
    if (const auto* window = std::get_if<plan::Window>(&op.mask)) {
      attention.window = window->size;
      attention.is_chunked = window->is_chunked;
    } else if (std::get<plan::Causal>(op.mask).is_strict) {
      attention.most_ahead = 0;
    }
    return attend(work, attention);
  }

  AddLaunches operator()(const plan::FullAttention& op) const {
    const Cache& cache = work.passing_cache(op.heads / op.sharing, out().width / op.heads);
    RowChains storing(work, plan::Rows::All);
    for (const int input : {1, 2}) {
      storing.follow(work.node(id).inputs[input]);
      storing.add_store(in(input), cache, input == 1 ? cache.keys : cache.values);
    }
    shader::AttentionArguments attention = attention_to(cache, op);
    attention.all_rows = work.batch.view(plan::Rows::All);
    attention.sees_only_span = 1;
    if (op.radius) {
      attention.window = *op.radius + 1;
      attention.most_ahead = *op.radius;
    }
    if (op.is_in_windows) {  // So a row's keys start at its position.
      attention.batch = work.batch.view_of_windows(work.node(id).rows);
      attention.window = 1;
    }
    return [store = storing.step().add_launches, then = attend(work, attention)](
               const Shape& shape, int rows, std::vector<Launch>& launches) {
      store(shape, shape.of(plan::Rows::All).count, launches);
      then(shape, rows, launches);
    };
  }

  AddLaunches operator()(const plan::CausalConv& op) const {
    const shader::Convolution convolution{batch, work.state_of(id),       in(0),
                                          out(), work.floats(op.weights), op.taps};
    return by_columns({Shader::Convolution}, work.put(convolution), parts_in(out().width, shader::threads),
                      16.0 * shader::threads * op.taps);
  }

  AddLaunches recur(int kind, shader::Recurrence recurrence) const {
    recurrence.batch = batch;
    recurrence.states = work.state_of(id);
    recurrence.result = out();
    int held = 16;
    while (held * shader::column_threads < recurrence.state_rows) held *= 2;
    return by_columns({Shader::Recurrence, {kind, held}}, work.put(recurrence),
                      parts_in(out().width, shader::threads / shader::column_threads),
                      32.0 * shader::threads * held);
  }

  AddLaunches operator()(const plan::GatedDelta& op) const {
    const int keys = op.key_heads * op.head_size;
    return recur(shader::delta_rule, {.queries = part_of(in(0), 0, keys),
                                      .keys = part_of(in(0), keys, keys),
                                      .values = part_of(in(0), 2 * keys, out().width),
                                      .decays = in(1),
                                      .rates = in(2),
                                      .head_decays = work.floats(op.decay),
                                      .head_size = op.head_size,
                                      .state_rows = op.head_size,
                                      .key_heads = op.key_heads,
                                      .decays_by_row = op.decays_by_row,
                                      .epsilon = op.epsilon,
                                      .lower_bound = op.lower_bound});
  }

  AddLaunches operator()(const plan::SelectiveScan& op) const {
    const int keys = op.groups * op.state_size;
    return recur(shader::selective_scan, {.queries = part_of(in(0), out().width + keys, keys),
                                          .keys = part_of(in(0), out().width, keys),
                                          .values = part_of(in(0), 0, out().width),
                                          .decays = in(1),
                                          .head_decays = work.floats(op.decay),
                                          .skip = work.floats(op.skip),
                                          .head_size = op.head_size,
                                          .state_rows = op.state_size,
                                          .key_heads = op.groups,
                                          .decays_by_row = op.decays_by_row()});
  }

  AddLaunches operator()(const plan::LinearAttention& op) const {
    const bool erases = work.node(id).inputs.size() > 4;
    return recur(shader::linear_attention, {.queries = in(0),
                                            .keys = in(1),
                                            .values = in(2),
                                            .decays = in(3),
                                            .probes = erases ? in(4) : Place{},
                                            .erasers = erases ? in(5) : Place{},
                                            .head_size = op.head_size,
                                            .state_rows = op.head_size,
                                            .key_heads = op.heads});
  }

  /// Any other op is a row's, or is left to another device by Device::supports().
  AddLaunches operator()(const auto&) const { fail("Vulkan has no shader for '{}'", work.node(id).name); }
};

}  // namespace

Step sequence_step(Workspace& work, plan::NodeId id) {
  return {work.node(id).rows, dispatch(SequenceStepMaker{work, id}, work.node(id).op)};
}

}  // namespace norma::vulkan

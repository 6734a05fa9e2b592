#include "backends/vulkan/row_chains.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/match.h"

namespace norma::vulkan {
namespace {

static_assert(shader::most_experts == plan::Route::max_experts &&
              plan::Sinkhorn::max_side <= shader::threads);
static_assert(static_cast<int>(plan::Route::Score::RootOfSoftplus) == shader::by_root_of_softplus);
static_assert(static_cast<int>(plan::Activation::Softplus) == shader::soft_plus);

/// For a run of values, of which each thread takes about 8. The order of a norm's sums depends on nothing
/// else.
int team_for(int size) {
  return std::min(shader::threads, static_cast<int>(std::bit_ceil<unsigned>(parts_in(size, 8))));
}

/// A visitor of ops.
struct RowOpAdder {
  RowChains& chains;
  Workspace& work;
  plan::NodeId id;

  Place in(size_t index) const {
    return index < work.node(id).inputs.size() ? work.input(id, static_cast<int>(index)) : Place{};
  }
  Place out() const { return work.place(id); }

  shader::Map map_of(int formula, std::array<float, 4> reals = {}, std::array<int, 2> integers = {}) const {
    return {
        in(0), in(1), out(), formula, {integers[0], integers[1]}, {reals[0], reals[1], reals[2], reals[3]}};
  }

  void add(const shader::Map& map) const {
    chains.add(map.formula < shader::first_rare_formula ? shader::map_op : shader::rare_map_op, map,
               map.a.width);
  }

  void operator()(const plan::KeepWanted&) const { add(map_of(shader::keep_wanted)); }
  void operator()(const plan::Add&) const { add(map_of(shader::add)); }
  void operator()(const plan::Multiply&) const { add(map_of(shader::multiply)); }
  void operator()(const plan::Scale& op) const { add(map_of(shader::scale_by, {op.factor})); }
  void operator()(const plan::Clamp& op) const { add(map_of(shader::clamp_to, {op.low, op.high})); }
  void operator()(const plan::SoftCap& op) const { add(map_of(shader::soft_cap, {op.cap})); }
  void operator()(const plan::Activate& op) const {
    add(map_of(shader::activate, {}, {static_cast<int>(op.function)}));
  }
  void operator()(const plan::Glu& op) const {
    add(map_of(shader::gate, {}, {static_cast<int>(op.function)}));
  }
  void operator()(const plan::Xielu& op) const {
    add(map_of(shader::xielu, {op.positive, op.negative, op.beta, op.epsilon}));
  }
  void operator()(const plan::Power& op) const { add(map_of(shader::power, {op.exponent})); }
  void operator()(const plan::SignedRoot& op) const { add(map_of(shader::signed_root, {op.floor})); }
  void operator()(const plan::Exp&) const { add(map_of(shader::exponential)); }
  void operator()(const plan::Log&) const { add(map_of(shader::logarithm)); }
  void operator()(const plan::ScaleByPosition& op) const {
    add(map_of(shader::by_position, {op.growth}, {op.period, op.offset}));
  }
  void operator()(const plan::ScaleByPowerOfPosition& op) const {
    add(map_of(shader::by_power_of_position, {op.power}, {op.period}));
  }
  void operator()(const plan::ScaleByLogOfPosition& op) const {
    add(map_of(shader::by_log_of_position, {op.growth}, {op.period}));
  }
  void operator()(const plan::Pick&) const { add(map_of(shader::pick)); }
  void operator()(const plan::SumParts&) const { add(map_of(shader::sum_parts)); }
  void operator()(const plan::MixParts& op) const { add(map_of(shader::mix_parts, {}, {op.size})); }
  void operator()(const plan::Softmax&) const { chains.add(shader::softmax_op, map_of(0), out().width); }
  void operator()(const plan::Normalize& op) const { chains.add_norm(op, in(0), out()); }

  void operator()(const plan::MixExperts&) const {
    shader::Map map = map_of(shader::mix_parts, {}, {out().width});
    map.b = part_of(in(1), in(1).width / 2, in(1).width / 2);
    add(map);
  }

  void operator()(const plan::Sinkhorn& op) const {
    chains.add(shader::sinkhorn_op,
               map_of(0, {op.epsilon, op.starts_with_softmax ? 1.0f : 0.0f}, {op.side, op.rounds}),
               out().width);
  }

  void operator()(const plan::StoreKv& op) const {
    const Cache& cache = work.cache(id);
    chains.add_store(in(0), cache, cache.keys);
    if (op.value_size > 0) chains.add_store(in(1), cache, cache.values);
  }

  /// Whole turns drop out of an integer's product, so an angle is as exact at any position.
  shader::Rotation on_device(const plan::Rotation& rotation) const {
    std::vector<uint64_t> turns;
    for (const double frequency : rotation.frequencies) {
      const double part = std::remainder(frequency / (2 * std::numbers::pi), 1);
      turns.push_back(std::isfinite(part) ? static_cast<uint64_t>(std::llround(part * 0x1p63)) << 1 : 0);
    }
    return {work.arena.copy_of<uint64_t>(turns), rotation.gain};
  }

  void operator()(const plan::Rope& op) const {
    const shader::RopeArguments rope{
        .x = in(0),
        .result = out(),
        .rotation = on_device(op.rotation),
        .when_long = op.when_long ? on_device(op.when_long->rotation) : shader::Rotation{},
        .axes = work.arena.copy_of<int>(op.axes),
        .coordinates = work.batch.coordinates(),
        .original_context = op.when_long ? op.when_long->original_context : 0,
        .head_size = op.head_size,
        .first = op.first,
        .pairs = static_cast<int>(op.rotation.frequencies.size()),
        .adjacent = op.layout == plan::Rope::Layout::Adjacent,
        .delay = op.delay};
    chains.add(shader::rope_op, rope, out().width);
  }

  void operator()(const plan::Rearrange& op) const {
    std::vector<shader::Piece> pieces;
    int to = 0;
    for (const auto [input, first, size] : op.pieces) {
      pieces.push_back({part_of(in(input), first, size), to});
      to += size;
    }
    const shader::Rearrangement all{out(), work.arena.copy_of<shader::Piece>(pieces),
                                    static_cast<int>(pieces.size())};
    chains.add(shader::rearrange_op, all, out().width);
  }

  void operator()(const plan::Route& op) const {
    const shader::Routing routing{.logits = in(0),
                                  .given_experts = op.experts_are_given ? in(1) : Place{},
                                  .result = out(),
                                  .selection_bias = work.floats(op.selection_bias),
                                  .score = static_cast<int>(op.score),
                                  .renormalise = op.renormalise,
                                  .groups = op.groups,
                                  .used_groups = op.used_groups,
                                  .counts_two = op.group_merit == plan::Route::GroupMerit::BestTwo,
                                  .scale = op.scale,
                                  .jitter = op.jitter};
    chains.add(shader::route_op, routing, in(0).width);
  }

  /// Any other op is not a row's, or is left to another device by Device::supports().
  void operator()(const auto&) const { fail("Vulkan has no shader for '{}'", work.node(id).name); }
};

}  // namespace

void RowChains::add_nodes(std::span<const plan::NodeId> nodes) {
  for (const std::vector<plan::NodeId>& chain : gpu::chains_among(work_.plan, nodes)) {
    current_ = chains_.size();
    chains_.push_back({chain});
    for (const plan::NodeId id : chain) dispatch(RowOpAdder{*this, work_, id}, work_.node(id).op);
  }
}

void RowChains::follow(plan::NodeId id) {
  const auto has_it = [&](const Chain& chain) { return std::ranges::count(chain.nodes, id) > 0; };
  current_ = std::ranges::find_if(chains_, has_it) - chains_.begin();
  if (current_ == chains_.size()) chains_.push_back({{id}});
}

void RowChains::add_norm(const plan::Normalize& op, Place x, Place result) {
  const std::optional<plan::NormParts> parts = work_.norm(op.norm);
  if (!parts) return add(shader::map_op, shader::Map{x, {}, result, shader::scale_by, {}, {1}}, x.width);
  const shader::NormArguments norm{.x = x,
                                   .result = result,
                                   .weight = parts->weight,
                                   .bias = parts->bias,
                                   .size = op.size,
                                   .team = team_for(op.size),
                                   .parameters = parts->parameters,
                                   .centred = parts->centred,
                                   .epsilon = parts->epsilon,
                                   .root_of_epsilon = std::sqrt(parts->epsilon)};
  add(shader::norm_op, norm, x.width);
}

void RowChains::add_store(Place x, const Cache& cache, const shader::CachePart& part) {
  add(shader::store_op, shader::Store{x, cache.table, part, team_for(part.size)}, x.width);
}

Step RowChains::step() const {
  constexpr double work_of_a_value = 256;  // As in a norm.
  std::vector<shader::RowOp> ops;
  std::vector<int> starts{0};
  for (const Chain& chain : chains_) {
    ops.insert(ops.end(), chain.ops.begin(), chain.ops.end());
    starts.push_back(static_cast<int>(ops.size()));
  }
  const bool has_rare_ops =
      std::ranges::any_of(ops, [](shader::RowOp op) { return op.kind >= shader::first_rare_op; });
  const shader::Chains chains{work_.batch.view(rows_), work_.arena.copy_of<shader::RowOp>(ops),
                              work_.arena.copy_of<int>(starts)};
  const int count = static_cast<int>(chains_.size());
  const Launch blank{
      {Shader::Rows, {has_rare_ops}}, {0, count, 1}, work_of_a_value * values_ / count, {work_.put(chains)}};
  return {rows_, [blank](const Shape&, int rows, std::vector<Launch>& launches) {
            launches.emplace_back(blank).workgroups[0] = rows;
          }};
}

}  // namespace norma::vulkan

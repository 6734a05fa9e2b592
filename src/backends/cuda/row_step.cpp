#include <algorithm>
#include <stdexcept>

#include "backends/cuda/head_launch.h"

namespace norma::cuda {
namespace {

/// Its data is null if the whole's is, as when memory is only counted.
Place part_of(Place whole, int first, int size) {
  return {whole.data != nullptr ? whole.data + first : nullptr, whole.stride, size};
}

/// A visitor of ops.
struct RowOpMaker {
  Workspace& work;
  plan::NodeId id;

  Place in(int index) const { return work.input(id, index); }
  Place out() const { return work.place(id); }

  template <class Op>
    requires std::constructible_from<MapRow::Formula, Op>
  RowOp operator()(const Op& op) const {
    return MapRow{op, in(0), work.node(id).inputs.size() > 1 ? in(1) : Place{}, out()};
  }

  RowOp operator()(const plan::Multiply& op) const {
    if (in(1).width < out().width) return ScalePartsRow{in(0), in(1), out()};
    return MapRow{op, in(0), in(1), out()};
  }

  RowOp operator()(const plan::Normalize& op) const {
    const auto parts = work.norm(op.norm);
    return parts ? NormalizeRow{*parts, in(0), out()} : (*this)(plan::Scale{1});
  }

  RowOp operator()(const plan::Rearrange& op) const {
    std::vector<RearrangeRow::Piece> pieces;
    int to = 0;
    for (const auto [input, first, size] : op.pieces) {
      pieces.push_back({part_of(in(input), first, size), to});
      to += size;
    }
    return RearrangeRow{work.arena.copy_of<RearrangeRow::Piece>(pieces), static_cast<int>(pieces.size()),
                        out()};
  }

  RowOp operator()(const plan::Route& op) const {
    return RouteRow{.score = op.score,
                    .renormalise = op.renormalise,
                    .scale = op.scale,
                    .groups = op.groups,
                    .used_groups = op.used_groups,
                    .group_merit = op.group_merit,
                    .jitter = op.jitter,
                    .selection_bias = work.floats(op.selection_bias),
                    .logits = in(0),
                    .given_experts = op.experts_are_given ? in(1) : Place{},
                    .out = out()};
  }

  RowOp operator()(const plan::MixExperts&) const {
    const int used = in(1).width / 2;
    return MixRow{out().width, in(0), part_of(in(1), used, used), out()};
  }

  RowOp operator()(const plan::MixParts& op) const { return MixRow{op.size, in(0), in(1), out()}; }
  RowOp operator()(const plan::SignedRoot& op) const { return RareMapRow{op, in(0), out()}; }
  RowOp operator()(const plan::Power& op) const { return RareMapRow{op, in(0), out()}; }
  RowOp operator()(const plan::SumParts&) const { return SumPartsRow{in(0), out()}; }
  RowOp operator()(const plan::Softmax&) const { return SoftmaxRow{in(0), out()}; }
  RowOp operator()(const plan::Pick&) const { return PickRow{in(0), in(1), out()}; }
  RowOp operator()(const plan::Sinkhorn& op) const { return SinkhornRow{op, in(0), out()}; }
  RowOp operator()(const plan::StoreBlocks&) const { return StoreBlockRow{work.blocks(id), in(0)}; }

  /// Any other op has a launch of its own, or is left to another device by Device::supports().
  template <class Op>
    requires(!std::constructible_from<MapRow::Formula, Op>)
  RowOp operator()(const Op&) const {
    throw std::logic_error("an op in a row stage is not a row's");
  }
};

/// It lacks only the number of rows.
Launch launch_of_chains(Workspace& work, plan::Rows rows, std::span<const plan::NodeId> nodes) {
  RowChains kernel{work.batch.view(rows)};
  int chains = 0;
  int count = 0;
  int width = 0;
  int shared_bytes = reduction_bytes;
  for (const std::vector<plan::NodeId>& chain : chains_among(work.plan, nodes)) {
    for (const plan::NodeId id : chain) {
      RowOp& op = kernel.ops[count++];
      op = std::visit(RowOpMaker{work, id}, work.node(id).op);
      if (const auto* route = std::get_if<RouteRow>(&op)) {
        shared_bytes = std::max(shared_bytes, route->shared_bytes());
        width = std::max(width, 4 * route->logits.width);  // A thread for each expert.
      }
      if (const auto* square = std::get_if<SinkhornRow>(&op))
        shared_bytes = std::max(shared_bytes, square->shared_bytes());
      width = std::max({width, work.node(id).width, work.input(id, 0).width});
    }
    kernel.starts[++chains] = count;
  }
  return {{0, chains}, threads_for(width), shared_bytes, kernel};
}

/// Moves nodes from `rest` to the result while `take` accepts them, passing over any that must wait for one
/// left.
std::vector<plan::NodeId> take_ready(const plan::Plan& plan, std::vector<plan::NodeId>& rest, auto take) {
  std::vector<plan::NodeId> taken;
  std::vector<plan::NodeId> left;
  for (const plan::NodeId id : rest) {
    const bool waits = std::ranges::find_first_of(left, plan.nodes[id].inputs) != left.end();
    (!waits && take(id) ? taken : left).push_back(id);
  }
  rest = std::move(left);
  return taken;
}

}  // namespace

Step row_step(Workspace& work, plan::Rows rows, const plan::RowStage& stage) {
  std::vector<Launch> launches;
  for (std::vector<plan::NodeId> rest = stage.nodes; !rest.empty();) {
    int count = 0;
    const auto whole = take_ready(work.plan, rest, [&](plan::NodeId id) {
      if (works_on_heads(work, id) || count == RowChains::max_ops) return false;
      ++count;
      return true;
    });
    if (!whole.empty()) launches.push_back(launch_of_chains(work, rows, whole));
    HeadLaunch heads(work, rows);
    if (!take_ready(work.plan, rest, [&](plan::NodeId id) {
           return works_on_heads(work, id) && heads.take(id);
         }).empty())
      launches.push_back(heads.launch());
  }
  return [rows, launches](const Shape& shape, Runtime& runtime) {
    for (const Launch& launch : launches)
      runtime.launch(for_rows(launch, shape.of(rows).count, runtime.device()));
  };
}

}  // namespace norma::cuda

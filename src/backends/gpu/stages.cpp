#include "backends/gpu/stages.h"

#include <algorithm>

#include "backends/gpu/compact_packing.h"
#include "backends/gpu/packing.h"
#include "base/match.h"

namespace norma::gpu {
namespace {

using plan::NodeId;

bool share_a_format(gguf::TensorType a, gguf::TensorType b) {
  return format_for(a) == format_for(b) && compact_format_for(a) == compact_format_for(b);
}

class StageMaker {
 public:
  explicit StageMaker(const plan::Plan& plan) : plan_(plan), readers_(plan), done_(plan.nodes.size()) {
    made_.lifetimes.resize(plan.nodes.size());
    for (NodeId id = 0; id < plan.size(); ++id) done_[id] = is_made_by_host(node(id).op);
  }

  Stages run() && {
    for (const plan::Stage& stage : plan::fuse(plan_).stages) {
      match(
          stage.work, [&](const plan::RowStage& work) { add_rows(stage.rows, work.nodes); },
          [&](const plan::ProductStage& work) { add_product(stage.rows, work); },
          [&](const plan::SequenceStage& work) {
            if (done_[work.node]) return;
            note_node(work.node);
            made_.stages.push_back({stage.rows, work});
          });
    }
    for (const plan::Output& output : plan_.outputs) note_read(output.node);
    return std::move(made_);
  }

 private:
  const plan::Node& node(NodeId id) const { return plan_.nodes[id]; }
  const plan::Matrix* weights(NodeId id) const { return node(id).traits().weights; }

  // These are about the stage that is added next.

  void note_made(NodeId id) {
    const int stage = static_cast<int>(made_.stages.size());
    made_.lifetimes[id] = {stage, stage};
    done_[id] = true;
  }

  void note_read(NodeId id) {
    if (auto& lifetime = made_.lifetimes[id]) lifetime->last_read = static_cast<int>(made_.stages.size());
  }

  void note_node(NodeId id) {
    note_made(id);
    for (const NodeId input : node(id).inputs) note_read(input);
  }

  /// A norm of any kind, of a whole row that only products read.
  bool is_fused_norm(NodeId id) const {
    const auto* op = std::get_if<plan::Normalize>(&node(id).op);
    const auto takes_it_whole = [&](NodeId reader) {
      return weights(reader) != nullptr && weights(reader)->inputs == op->size;
    };
    return op != nullptr && op->size == node(id).width && !readers_.is_output(id) &&
           std::ranges::all_of(readers_.of(id), takes_it_whole);
  }

  void add_rows(plan::Rows rows, std::vector<NodeId> nodes) {
    std::erase_if(nodes, [&](NodeId id) { return done_[id] || is_fused_norm(id); });
    if (nodes.empty()) return;
    for (const NodeId id : nodes) note_node(id);
    made_.stages.push_back({rows, plan::RowStage{std::move(nodes)}});
  }

  /// Makes the result's only reader the result, if its op is an `Op`.
  template <class Op>
  const Op* absorb(FusedOutput& output) {
    const std::optional<NodeId> reader = readers_.only(output.result);
    if (!reader) return nullptr;
    const Op* op = std::get_if<Op>(&node(*reader).op);
    if (op == nullptr) return nullptr;
    for (const NodeId input : node(*reader).inputs) {
      if (input == output.result) continue;
      if (!done_[input]) return nullptr;
      output.addend = input;
    }
    absorbed_.push_back(output.result);
    output.result = *reader;
    return op;
  }

  FusedOutput with_followers(FusedOutput output) {
    if (!output.second) {
      if (const auto* clamp = absorb<plan::Clamp>(output)) output.clamp = *clamp;
      if (const auto* activate = absorb<plan::Activate>(output)) output.function = activate->function;
    }
    absorb<plan::Add>(output);
    return output;
  }

  void add_product(plan::Rows rows, const plan::ProductStage& stage) {
    FusedProduct product{stage.inputs[0]};
    if (is_fused_norm(stage.inputs[0])) product = {node(stage.inputs[0]).inputs[0], stage.inputs[0]};
    if (stage.inputs.size() > 1) product.choices = stage.inputs[1];

    std::vector<NodeId> unfused_glus;  // A kernel takes a gate and its up in the same format.
    for (const auto& [result, up, gate] : stage.outputs) {
      if (!gate) {
        product.outputs.push_back(with_followers({result, up}));
      } else if (*gate != up && share_a_format(weights(*gate)->type, weights(up)->type)) {
        product.outputs.push_back(
            with_followers({result, *gate, up, std::get<plan::Glu>(node(result).op).function}));
      } else {
        product.outputs.insert(product.outputs.end(), {{*gate, *gate}, {up, up}});
        unfused_glus.push_back(result);
      }
    }

    for (const NodeId id : std::exchange(absorbed_, {})) done_[id] = true;
    note_read(product.source);
    if (product.choices) note_read(*product.choices);
    for (const FusedOutput& output : product.outputs) {
      note_made(output.result);
      if (output.addend) note_read(*output.addend);
    }
    made_.stages.push_back({rows, std::move(product)});
    add_rows(rows, std::move(unfused_glus));
  }

  const plan::Plan& plan_;
  plan::Readers readers_;
  std::vector<bool> done_;        // By an earlier stage, or by the host.
  std::vector<NodeId> absorbed_;  // By the stage being made.
  Stages made_;
};

}  // namespace

bool is_made_by_host(const plan::Op& op) {
  return traits(op).stage == plan::Traits::Stage::Source || std::holds_alternative<plan::EmbedNgrams>(op);
}

Stages stages_of(const plan::Plan& plan) { return StageMaker(plan).run(); }

std::vector<std::vector<plan::NodeId>> chains_among(const plan::Plan& plan,
                                                    std::span<const plan::NodeId> nodes) {
  std::vector<std::vector<plan::NodeId>> chains;
  for (const plan::NodeId id : nodes) {
    std::vector<plan::NodeId> joined;
    std::erase_if(chains, [&](const std::vector<plan::NodeId>& chain) {
      const bool feeds = std::ranges::find_first_of(chain, plan.nodes[id].inputs) != chain.end();
      if (feeds) joined.insert(joined.end(), chain.begin(), chain.end());
      return feeds;
    });
    joined.push_back(id);
    chains.push_back(std::move(joined));
  }
  return chains;
}

}  // namespace norma::gpu

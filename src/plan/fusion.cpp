#include "plan/fusion.h"

#include <algorithm>

namespace norma::plan {
namespace {

bool is_product(const Op& op) { return weights_of(op) != nullptr; }

bool reads_other_tokens(const Op& op) {
  return std::holds_alternative<Attention>(op) || std::holds_alternative<FullAttention>(op) ||
         std::holds_alternative<SelectKeys>(op) || recurrent_floats(op) > 0;
}

/// Takes every node that it can into a RowStage, then the earliest of the rest with its siblings, and
/// repeats.
class Scheduler {
 public:
  explicit Scheduler(const Plan& plan)
      : plan_(plan), readers_(plan.nodes.size()), placed_(plan.nodes.size()) {
    schedule_.lifetimes.resize(plan.nodes.size());
    for (NodeId id = 0; id <= plan.output(); ++id) {
      for (const NodeId input : node(id).inputs) readers_[input].push_back(id);
    }
  }

  Schedule run() && {
    for (NodeId id = 0; id <= plan_.output(); ++id) {
      if (placed_[id]) continue;
      add_ready_rows(id, Rows::All);
      add_ready_rows(id, Rows::Wanted);
      if (placed_[id]) continue;
      if (is_product(node(id).op)) {
        add_products(id);
      } else {
        schedule_.stages.push_back({node(id).rows, SequenceStage{id}});
        place(id);
      }
    }
    note_read(plan_.output(), last_stage() + 1);
    return std::move(schedule_);
  }

 private:
  const Node& node(NodeId id) const { return plan_.nodes[id]; }
  int last_stage() const { return static_cast<int>(schedule_.stages.size()) - 1; }

  void note_read(NodeId id, int stage) {
    if (auto& lifetime = schedule_.lifetimes[id]) lifetime->last_read = std::max(lifetime->last_read, stage);
  }

  void place(NodeId id) {
    placed_[id] = true;
    schedule_.lifetimes[id] = {last_stage(), last_stage()};
    for (const NodeId input : node(id).inputs) note_read(input, last_stage());
  }

  /// Makes sure that the last stage is a RowStage of these rows.
  RowStage& row_stage(Rows rows) {
    auto& stages = schedule_.stages;
    if (stages.empty() || stages.back().rows != rows ||
        !std::holds_alternative<RowStage>(stages.back().work)) {
      stages.push_back({rows, RowStage{}});
    }
    return std::get<RowStage>(stages.back().work);
  }

  void add_ready_rows(NodeId from, Rows rows) {
    for (NodeId id = from; id <= plan_.output(); ++id) {
      const Node& next = node(id);
      if (placed_[id] || next.rows != rows || is_product(next.op) || reads_other_tokens(next.op)) continue;
      if (!std::ranges::all_of(next.inputs, [this](NodeId input) { return bool{placed_[input]}; })) continue;
      row_stage(rows).nodes.push_back(id);
      place(id);
    }
  }

  void add_products(NodeId first) {
    const Node& model = node(first);
    const auto is_sibling = [&](NodeId id) {
      return !placed_[id] && is_product(node(id).op) && node(id).rows == model.rows &&
             node(id).inputs == model.inputs && weight_of(id).inputs == weight_of(first).inputs &&
             weight_of(id).count == weight_of(first).count;
    };
    const auto is_only_for_glu = [&](NodeId id) { return is_sibling(id) && readers_[id].size() == 1; };

    row_stage(model.rows);
    note_read(model.inputs[0], last_stage());
    schedule_.stages.push_back({model.rows, ProductStage{model.inputs}});
    auto& outputs = std::get<ProductStage>(schedule_.stages.back().work).outputs;
    for (const NodeId id : readers_[model.inputs[0]]) {
      if (!is_sibling(id)) continue;
      const NodeId reader = readers_[id].empty() ? id : readers_[id][0];
      if (std::holds_alternative<Glu>(node(reader).op) &&
          std::ranges::all_of(node(reader).inputs, is_only_for_glu)) {
        outputs.push_back({reader, node(reader).inputs[1], node(reader).inputs[0]});
        for (const NodeId absorbed : node(reader).inputs) placed_[absorbed] = true;
      } else {
        outputs.push_back({id, id});
      }
      placed_[outputs.back().result] = true;
      schedule_.lifetimes[outputs.back().result] = {last_stage(), last_stage()};
    }
    if (model.inputs.size() > 1) note_read(model.inputs[1], last_stage());
  }

  const Matrix& weight_of(NodeId id) const { return *weights_of(node(id).op); }

  const Plan& plan_;
  std::vector<std::vector<NodeId>> readers_;
  std::vector<bool> placed_;
  Schedule schedule_;
};

}  // namespace

const Matrix* weights_of(const Op& op) {
  if (const auto* plain = std::get_if<MatMul>(&op)) return &plain->weight;
  if (const auto* experts = std::get_if<ExpertMatMul>(&op)) return &experts->weight;
  return nullptr;
}

Schedule fuse(const Plan& plan) { return Scheduler(plan).run(); }

}  // namespace norma::plan

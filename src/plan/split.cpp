#include "plan/split.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "gguf/layer_name.h"
#include "plan/passes.h"

namespace norma::plan {
namespace {

/// -1 for a node of no layer.
int layer_named_by(const Node& node) { return gguf::LayerName(node.name).layer.value_or(-1); }

bool embeds_tokens(const Node& node) {
  const auto* embed = std::get_if<Embed>(&node.op);
  return embed != nullptr && embed->index == Embed::Index::Token;
}

/// The last part finds each token's values as a row of a table, whose number it is given as the token.
class SplitBackend final : public Backend {
 public:
  SplitBackend(Split split, const BackendOptions& options, const Compiler& first, const Compiler& last)
      : table_(static_cast<size_t>(options.batch_size) * split.last.nodes[0].width),
        row_numbers_(options.batch_size) {
    std::iota(row_numbers_.begin(), row_numbers_.end(), 0);
    Matrix& table = std::get<Embed>(split.last.nodes[0].op).table;
    table.outputs = options.batch_size;
    table.data = reinterpret_cast<const std::byte*>(table_.data());
    last_ = last(std::move(split.last), options);
    first_ = first(std::move(split.first), options);
  }

  std::span<const float> run(std::span<const Span> batch) override {
    spans_.assign(batch.begin(), batch.end());
    for (Span& span : spans_) {
      span.wanted = static_cast<int>(span.tokens.size());
      span.best = 0;
    }
    std::ranges::copy(first_->run(spans_), table_.begin());

    spans_.assign(batch.begin(), batch.end());
    size_t row = 0;
    for (Span& span : spans_) {
      span.tokens = std::span(row_numbers_).subspan(row, span.tokens.size());
      row += span.tokens.size();
    }
    return last_->run(spans_);
  }

  void copy_page(int from, int to) override {
    first_->copy_page(from, to);
    last_->copy_page(from, to);
  }

  void release_page(int page, PagePart part) override {
    first_->release_page(page, part);
    last_->release_page(page, part);
  }

  /// The first part's state, the last part's, and the length of the first.
  void save_state(int sequence, Floats& state) const override {
    first_->save_state(sequence, state);
    const auto length = static_cast<uint32_t>(state.size());
    Floats rest;
    last_->save_state(sequence, rest);
    state.insert(state.end(), rest.begin(), rest.end());
    state.push_back(std::bit_cast<float>(length));
  }

  void restore_state(int sequence, std::span<const float> state) override {
    const auto length = std::bit_cast<uint32_t>(state.back());
    first_->restore_state(sequence, state.first(length));
    last_->restore_state(sequence, state.first(state.size() - 1).subspan(length));
  }

 private:
  Floats table_;
  std::vector<Token> row_numbers_;
  std::vector<Span> spans_;
  std::unique_ptr<Backend> first_;
  std::unique_ptr<Backend> last_;
};

}  // namespace

NodeId start_of_last_layers(const Plan& plan, int layers) {
  int count = 0;
  for (const Node& node : plan.nodes) count = std::max(count, layer_named_by(node) + 1);
  if (layers >= count) return 0;
  const auto start = std::ranges::find_if(
      plan.nodes, [&](const Node& node) { return layer_named_by(node) >= count - layers; });
  return static_cast<NodeId>(start - plan.nodes.begin());
}

Split split_at(const Plan& plan, NodeId cut) {
  enum class Use { None, HandedOver, Computed };
  std::vector<Use> uses(plan.nodes.size());
  std::fill(uses.begin() + cut, uses.end(), Use::Computed);
  std::vector<NodeId> handed_over;
  int width = 0;
  for (NodeId id = plan.output(); id >= 0; --id) {
    const Node& node = plan.nodes[id];
    if (embeds_tokens(node) && uses[id] == Use::Computed) uses[id] = Use::HandedOver;
    if (node.width == 0 && uses[id] == Use::HandedOver) uses[id] = Use::Computed;
    if (uses[id] == Use::HandedOver) {
      handed_over.push_back(id);
      width += node.width;
    }
    for (const NodeId input : node.inputs) {
      if (uses[id] == Use::Computed && uses[input] == Use::None) uses[input] = Use::HandedOver;
    }
  }

  Split split{exposing(plan, handed_over), plan};
  std::vector<Node>& nodes = split.last.nodes;
  nodes = {{"handover", Embed{{gguf::TensorType::F32, width, 0, 1, 0, nullptr}}, {}, width}};
  std::vector<NodeId> moved_to(plan.nodes.size());
  int first = 0;
  for (const NodeId id : handed_over) {
    const Node& node = plan.nodes[id];
    nodes.push_back({node.name, Rearrange{{{0, first, node.width}}}, {0}, node.width});
    moved_to[id] = split.last.output();
    first += node.width;
  }
  for (NodeId id = 0; id <= plan.output(); ++id) {
    if (uses[id] != Use::Computed) continue;
    for (NodeId& input : nodes.emplace_back(plan.nodes[id]).inputs) input = moved_to[input];
    moved_to[id] = split.last.output();
  }
  return split;
}

std::unique_ptr<Backend> compile_split(Split split, const BackendOptions& options, const Compiler& first,
                                       const Compiler& last) {
  return std::make_unique<SplitBackend>(std::move(split), options, first, last);
}

}  // namespace norma::plan

#include "inspection/topology.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/match.h"
#include "gguf/layer_name.h"
#include "plan/norm_parts.h"

namespace norma::inspection {
namespace {

using namespace plan;

template <class... Ops>
bool is_one_of(const Node& node) {
  return (std::holds_alternative<Ops>(node.op) || ...);
}

std::string norm_in_words(const Normalize& op, int width) {
  const auto parts = parts_of(op.norm);
  if (!parts) return "no norm";
  const auto* parameters = parts->bias != nullptr     ? "with weight and bias"
                           : parts->weight != nullptr ? "with weight"
                                                      : "without parameters";
  const std::string extent = op.size == width
                                 ? fmt::format("{} values", width)
                                 : fmt::format("each of {} heads of {}", width / op.size, op.size);
  return fmt::format("{} {}, epsilon {}, over {}", parts->centred ? "LayerNorm" : "RMSNorm", parameters,
                     parts->epsilon, extent);
}

std::string attention_in_words(const Plan& plan, const Node& node, const Attention& op) {
  const auto& cache = std::get<StoreKv>(plan.input(node, 1).op);
  const std::string sight = match(
      op.mask, [&](Causal) { return std::string(plan.is_prefix_lm ? "causal after the prompt" : "causal"); },
      [](Window window) {
        return fmt::format("{} of {}", window.is_chunked ? "chunks" : "window", window.size);
      },
      [&](RankedBlocks blocks) {
        return fmt::format("best {} blocks of {} keys", plan.input(node, 2).width / cache.heads, blocks.size);
      },
      [](OfPrompt) { return std::string("of the encoded prompt"); },
      [](OfReply) { return std::string("causal within the reply"); },
      [&](Selected) { return fmt::format("best {} keys", plan.input(node, 2).width); });
  return fmt::format("{} heads on {} cached, keys of {}, values of {}, {}", op.heads, cache.heads,
                     cache.key_size, cache.value_size, sight);
}

std::string_view name_of(Route::Score score) {
  switch (score) {
    case Route::Score::Softmax:
      return "softmax";
    case Route::Score::Sigmoid:
      return "sigmoid";
    case Route::Score::SparseMixer:
      return "sparsemixer";
    case Route::Score::RootOfSoftplus:
      return "root of softplus";
    case Route::Score::SigmoidOfChosen:
      return "sigmoid of the chosen";
  }
  __builtin_unreachable();
}

/// Empty for the ops that are not listed among a group's parts.
std::string part_in_words(const Plan& plan, const Node& node) {
  return match(
      node.op, [&](const Normalize& op) { return norm_in_words(op, node.width); },
      [&](const Attention& op) { return attention_in_words(plan, node, op); },
      [&](const CompressedAttention& op) {
        return fmt::format("{} heads of {} on 1 cached, window of {}, and {} blocks of {}", op.heads,
                           node.width / op.heads, op.window.size,
                           node.inputs.size() > 3 ? fmt::format("best {}", plan.input(node, 3).width) : "all",
                           std::get<StoreBlocks>(plan.input(node, 2).op).size);
      },
      [&](const FullAttention& op) {
        return fmt::format("{} heads of {}, bidirectional{}{}", op.heads, node.width / op.heads,
                           op.radius ? fmt::format(" within {}", *op.radius) : "",
                           op.bias.empty() ? "" : ", biased by distance");
      },
      [](const Rope& op) {
        return fmt::format("RoPE on {} of {} values, pairing {}", 2 * op.rotation.frequencies.size(),
                           op.head_size, op.layout == Rope::Layout::Adjacent ? "neighbours" : "halves");
      },
      [](const GatedDelta& op) {
        return fmt::format("{} heads on {} key heads, of {}", op.value_heads, op.key_heads, op.head_size);
      },
      [](const SelectiveScan& op) {
        return fmt::format("{} heads of {} in {} groups, with a state of {}", op.heads, op.head_size,
                           op.groups, op.state_size);
      },
      [&](const Route& op) {
        return fmt::format("{} of {} experts by {}", op.used, plan.input(node, 0).width, name_of(op.score));
      },
      [](const auto&) { return std::string(); });
}

/// What is added to the stream, as a formula.
struct Branch {
  std::string formula;
  NodeId source;  // The value of the stream that it starts from, before any norm.
  bool normed_before = false;
  bool normed_after = false;
  bool forked = false;  // Whether it holds both attention and a feed-forward part.
};

/// The stream is whatever the first embedding reaches through sums, scales and norms alone.
class ResidualStream {
 public:
  explicit ResidualStream(const Plan& plan) : plan_(plan), contains_(plan.nodes.size()) {
    const auto embedding = std::ranges::find_if(plan.nodes, is_one_of<Embed>) - plan.nodes.begin();
    for (NodeId id = 0; id < plan.size(); ++id) {
      const Node& node = plan.nodes[id];
      contains_[id] =
          id == embedding || (is_one_of<Add, Scale, Multiply, Normalize>(node) &&
                              std::ranges::any_of(node.inputs, [&](NodeId in) { return contains_[in]; }));
    }
  }

  /// What this node adds to the stream, if it is such a sum.
  std::optional<Branch> added_by(NodeId id) const {
    const Node& node = plan_.nodes[id];
    if (!contains_[id] || !is_one_of<Add>(node)) return std::nullopt;
    const bool stream_first = contains_[node.inputs[0]];
    const NodeId added = node.inputs[stream_first ? 1 : 0];
    if (contains_[added]) return std::nullopt;
    return branch_to(added, node.inputs[stream_first ? 0 : 1]);
  }

 private:
  Branch branch_to(NodeId id, NodeId stream) const {
    const Node& node = plan_.nodes[id];
    if (id == stream || (contains_[id] && !is_one_of<Normalize>(node))) return {"x", id};
    if (node.inputs.empty()) return {std::string(gguf::LayerName(node.name).site), id};

    if (is_one_of<MatMul, MixExperts>(node)) {
      NodeId entry = id;
      while (!contains_[entry] && !plan_.nodes[entry].inputs.empty()) entry = plan_.nodes[entry].inputs[0];
      Branch branch = branch_to(entry, stream);
      branch.formula = fmt::format("{}({})", kind_of_block(id), branch.formula);
      return branch;
    }
    Branch branch = branch_to(node.inputs[0], stream);
    if (is_one_of<Normalize>(node)) {
      branch.formula = fmt::format("{}({})", gguf::LayerName(node.name).site, branch.formula);
      (contains_[id] ? branch.normed_before : branch.normed_after) = true;
    } else if (const auto* scale = std::get_if<Scale>(&node.op)) {
      const bool is_sum = is_one_of<Add>(plan_.input(node, 0));
      branch.formula =
          fmt::format("{:.4g} * {}", scale->factor, is_sum ? '(' + branch.formula + ')' : branch.formula);
    } else if (is_one_of<Add>(node)) {
      branch.formula += " + " + branch_to(node.inputs[1], stream).formula;
      branch.forked = branch.formula.find("attention(") != std::string::npos;
    }
    return branch;
  }

  std::string_view kind_of_block(NodeId last) const {
    std::string_view kind = "linear";
    for (std::set<NodeId> pending{last}; !pending.empty();) {
      const Node& node = plan_.nodes[pending.extract(std::prev(pending.end())).value()];
      if (is_one_of<Attention, FullAttention, CompressedAttention>(node)) return "attention";
      if (is_one_of<GatedDelta>(node)) return "delta_net";
      if (is_one_of<SelectiveScan>(node)) return "state_space";
      if (is_one_of<LinearAttention>(node)) return "linear_attention";
      if (is_one_of<CausalConv>(node)) return "convolution";
      if (is_one_of<MixExperts>(node)) return "experts";
      if (is_one_of<Glu, Activate>(node)) kind = "ffn";
      std::ranges::copy_if(node.inputs, std::inserter(pending, pending.end()),
                           [&](NodeId in) { return !contains_[in]; });
    }
    return kind;
  }

  const Plan& plan_;
  std::vector<bool> contains_;
};

std::string topology_of(const std::vector<Branch>& branches) {
  std::vector<std::string_view> words;
  if (std::ranges::any_of(branches, &Branch::forked) ||
      std::ranges::adjacent_find(branches, {}, &Branch::source) != branches.end()) {
    words.emplace_back("parallel");
  }
  for (const Branch& branch : branches) {
    const std::string_view word = branch.normed_before ? (branch.normed_after ? "sandwich" : "pre-norm")
                                                       : (branch.normed_after ? "post-norm" : "no norm");
    if (std::ranges::find(words, word) == words.end()) words.push_back(word);
  }
  return fmt::format("{}", fmt::join(words, ", "));
}

LayerGroup stage_between(const Plan& plan, const ResidualStream& stream, NodeId first, NodeId end) {
  LayerGroup group;
  std::vector<Branch> branches;
  for (NodeId id = first; id < end; ++id) {
    const Node& node = plan.nodes[id];
    if (auto words = part_in_words(plan, node); !words.empty()) {
      group.parts.emplace_back(gguf::LayerName(node.name).site, std::move(words));
    }
    if (auto branch = stream.added_by(id)) {
      group.steps.push_back("x += " + branch->formula);
      branches.push_back(*std::move(branch));
    }
  }
  if (plan.nodes[first].layer) group.topology = topology_of(branches);
  return group;
}

/// Such as "Layers 0-2, 4".
std::string layers_in_words(const std::set<int>& layers) {
  std::vector<std::string> runs;
  for (const int first : layers) {
    if (layers.contains(first - 1)) continue;
    int last = first;
    while (layers.contains(last + 1)) ++last;
    runs.push_back(last == first ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return fmt::format("Layer{} {}", layers.size() == 1 ? "" : "s", fmt::join(runs, ", "));
}

}  // namespace

std::vector<LayerGroup> layer_groups(const Plan& plan) {
  const ResidualStream stream(plan);
  std::vector<LayerGroup> groups;
  std::vector<std::set<int>> layers;  // Of each group.
  for (NodeId first = 0, end = 0; first < plan.size(); first = end) {
    const std::optional<int> layer = plan.nodes[first].layer;
    while (end < plan.size() && plan.nodes[end].layer == layer) ++end;
    LayerGroup group = stage_between(plan, stream, first, end);
    if (group.steps.empty() && group.parts.empty()) continue;
    if (!layer) group.name = first == 0 ? "Input" : end == plan.size() ? "Output" : "Between layers";

    const auto index = std::ranges::find(groups, group) - groups.begin();
    if (index == std::ssize(groups)) groups.push_back(std::move(group));
    layers.resize(groups.size());
    if (layer) layers[index].insert(*layer);
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!layers[i].empty()) groups[i].name = layers_in_words(layers[i]);
  }
  return groups;
}

}  // namespace norma::inspection

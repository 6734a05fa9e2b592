#include "engine/loading/placement_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/number.h"
#include "plan/experts.h"
#include "plan/footprint.h"

namespace norma::engine {
namespace {

/// By layer, the most experts that one product has.
std::map<int, int> experts_by_layer(const plan::Plan& plan, const std::set<int>& routed) {
  std::map<int, int> counts;
  for (const plan::Node& node : plan.nodes) {
    const auto* op = std::get_if<plan::ExpertMatMul>(&node.op);
    if (op == nullptr || !node.layer || !routed.contains(*node.layer)) continue;
    const bool is_by_head = std::holds_alternative<plan::Constant>(plan.input(node, 1).op);
    if (!is_by_head) counts[*node.layer] = std::max(counts[*node.layer], op->weight.count);
  }
  return counts;
}

/// What a place has, in words.
std::vector<std::string> holdings_at(size_t place, const plan::Plan& plan, const Layout& layout,
                                     const plan::Plan& share) {
  std::vector<std::string> parts;
  std::vector<int> own;
  for (int layer = 0; layer + 1 < std::ssize(layout.layers); ++layer) {
    if (layout.layers[layer].place == place) own.push_back(layer);
  }
  if (!own.empty()) parts.push_back(layers_in_words(own));
  if (layout.layers.back().place == place) parts.emplace_back("the head");

  std::set<int> routed;
  for (const plan::ExpertBlock& block : expert_blocks(plan))
    routed.insert(plan.nodes[block.nodes.back()].layer.value_or(0));
  const std::map<int, int> all = experts_by_layer(plan, routed);
  std::vector<int> whole;
  std::vector<std::string> divided;
  for (const auto& [layer, count] : experts_by_layer(share, routed)) {
    if (count == all.at(layer)) {
      whole.push_back(layer);
    } else {
      divided.push_back(fmt::format("{} of layer {}'s {} experts", count, layer, all.at(layer)));
    }
  }
  if (!whole.empty()) parts.push_back("the experts of " + layers_in_words(whole));
  parts.insert(parts.end(), divided.begin(), divided.end());

  const auto others = std::ranges::count_if(share.nodes, [&](const plan::Node& node) {
    const Layout::Layer& home = node.layer ? layout.layers[*node.layer] : layout.layers.back();
    return std::holds_alternative<plan::MatMul>(node.op) && home.place != place;
  });
  if (others > 0)
    parts.push_back(fmt::format("{} {}", others, others == 1 ? "other matrix" : "other matrices"));
  return parts;
}

}  // namespace

std::string layers_in_words(std::span<const int> layers) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < layers.size(); first = ++last) {
    while (last + 1 < layers.size() && layers[last + 1] == layers[last] + 1) ++last;
    runs.push_back(first == last ? fmt::to_string(layers[first])
                                 : fmt::format("{}-{}", layers[first], layers[last]));
  }
  return fmt::format("layer{} {}", layers.size() == 1 ? "" : "s", fmt::join(runs, ", "));
}

std::vector<std::string> placement_report(const plan::Plan& plan, const Layout& layout,
                                          const plan::Partition& cut, const plan::BackendOptions& sizes) {
  std::vector<std::string> lines;
  for (size_t place = 0; place < layout.devices.size(); ++place) {
    const plan::Device& device = *layout.devices[place];
    const plan::Plan share = cut.share_of(device);
    const std::vector<std::string> parts = holdings_at(place, plan, layout, share);
    if (parts.empty()) continue;
    const std::string holder =
        place == host_place
            ? fmt::format("the CPU ({} MiB of weights)", mebibytes(plan::bytes_of_matrices(share)))
            : fmt::format("{}{} ({} of {} MiB free)", device.name(), place - 1,
                          mebibytes(cut.footprint_at(place, sizes).with_pages(sizes.pages, sizes)),
                          mebibytes(device.free_memory()));
    lines.push_back(fmt::format("{} runs {}", holder, fmt::join(parts, "; ")));
  }
  if (lines.size() == 1) lines.clear();
  return lines;
}

}  // namespace norma::engine

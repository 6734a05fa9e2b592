#include "backends/cuda/head_launch.h"

#include <algorithm>

namespace norma::cuda {
namespace {

/// The size of the heads of each input that a node uses.
std::vector<int> head_sizes(const plan::Op& op) {
  if (const auto* norm = std::get_if<plan::Normalize>(&op)) return {norm->size};
  if (const auto* rope = std::get_if<plan::Rope>(&op)) return {rope->head_size};
  const auto& store = std::get<plan::StoreKv>(op);
  return store.value_size > 0 ? std::vector{store.key_size, store.value_size} : std::vector{store.key_size};
}

/// A path takes its steps in this order.
int turn_of(const plan::Op& op) {
  if (std::holds_alternative<plan::Normalize>(op)) return 0;
  return std::holds_alternative<plan::Rope>(op) ? 1 : 2;
}

}  // namespace

bool works_on_heads(const Workspace& work, plan::NodeId id) {
  const plan::Node& node = work.node(id);
  if (const auto* norm = std::get_if<plan::Normalize>(&node.op)) {
    if (norm->size < node.width) return true;
    const std::optional<plan::NodeId> reader = work.readers.only(id);
    const auto* rope = reader ? std::get_if<plan::Rope>(&work.node(*reader).op) : nullptr;
    return rope != nullptr && rope->head_size == norm->size;
  }
  return std::holds_alternative<plan::Rope>(node.op) || std::holds_alternative<plan::StoreKv>(node.op);
}

bool HeadLaunch::take(plan::NodeId id) {
  const plan::Node& node = work_.node(id);
  const std::vector<int> sizes = head_sizes(node.op);
  std::vector<size_t> paths;
  size_t count = ends_.size();
  for (size_t i = 0; i < sizes.size(); ++i) {
    const plan::NodeId input = node.inputs[i];
    const size_t path = std::ranges::find(ends_, input) - ends_.begin();
    const bool is_new = path == ends_.size();
    if (!is_new && (kernel_.paths[path].size != sizes[i] ||
                    turn_of(work_.node(input).op) >= turn_of(node.op) || !work_.readers.only(input)))
      return false;
    paths.push_back(is_new ? count++ : path);
  }
  if (count > HeadPaths::max_paths) return false;
  if (node.traits().is_cache) {
    const bool is_in_slots = work_.cache(id).is_in_slots;
    if (stores_in_slots_.value_or(is_in_slots) != is_in_slots)
      return false;  // A launch has one table of pages.
    stores_in_slots_ = is_in_slots;
    kernel_.batch = work_.view_for(id, node.rows);
  }

  ends_.resize(count);
  for (int i = 0; i < std::ssize(paths); ++i) {
    HeadPath& path = kernel_.paths[paths[i]];
    if (path.size == 0) path = {work_.input(id, i), work_.input(id, i).width / sizes[i], sizes[i]};
    ends_[paths[i]] = id;
    path.out = work_.place(id);
    if (const auto* norm = std::get_if<plan::Normalize>(&node.op)) {
      const std::optional<plan::NormParts> parts = work_.norm(norm->norm);
      path.normalized = parts.has_value();
      path.norm = parts.value_or(plan::NormParts{});
    } else if (const auto* rope = std::get_if<plan::Rope>(&node.op)) {
      path.turns = work_.turns_for(*rope);
      path.adjacent = rope->layout == plan::Rope::Layout::Adjacent;
      path.first_turned = rope->first;
    } else {
      path.cached = i == 0 ? work_.cache(id).keys : work_.cache(id).values;
    }
  }
  return true;
}

Launch for_rows(Launch launch, int rows, const DeviceInfo& device) {
  // With enough blocks to fill the device, a warp does better to take several heads.
  const int filling = 8 * device.multiprocessors;
  launch.blocks.x = rows;
  launch.blocks.z = std::min(launch.blocks.z, parts_in(filling, rows * launch.blocks.y));
  return launch;
}

Launch launch_of(HeadPaths kernel) {
  constexpr int most_floats = 12 << 10;  // Of a block that has several warps.
  int paths = 0;
  int heads = 0;
  for (; paths < HeadPaths::max_paths && kernel.paths[paths].size > 0; ++paths) {
    heads = std::max(heads, kernel.paths[paths].heads);
    kernel.floats_in_warp = std::max(kernel.floats_in_warp, parts_in(kernel.paths[paths].size, 4) * 4);
  }
  const int warps = std::clamp(most_floats / kernel.floats_in_warp, 1, std::min(heads, 4));
  return {{0, paths, parts_in(heads, warps)}, warps * warp_size, 4 * warps * kernel.floats_in_warp, kernel};
}

}  // namespace norma::cuda

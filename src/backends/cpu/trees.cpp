#include "backends/cpu/trees.h"

namespace norma::cpu {

bool can_run_trees(const plan::Plan& plan) {
  return std::ranges::all_of(plan.nodes, [](const plan::Node& node) {
    if (const auto* op = std::get_if<plan::Attention>(&node.op))
      return std::holds_alternative<plan::Causal>(op->mask) || std::holds_alternative<plan::Window>(op->mask);
    const plan::Traits traits = node.traits();
    return traits.stage != plan::Traits::Stage::Sequence || traits.recurrent_floats > 0;
  });
}

Place Trees::room(size_t width) {
  return {rooms_.emplace_back(width * plan::max_tree_batch * sizeof(float), Memory::Use::WithHoles).floats(),
          width};
}

void Trees::add(int parts, bool has_trunk, Keeper keeper) {
  holders_.push_back({parts_, has_trunk, std::move(keeper)});
  parts_ += parts;
  has_state_ |= !has_trunk;
}

bool Trees::choose(std::span<const int> last) {
  kept_.clear();
  const plan::Row* root = batch_.rows(plan::Rows::All).data();
  for (const int index : last) {
    if (index > 0 && (has_state_ || !root[index].is_on_trunk())) kept_.push_back(root + index);
    root += root->span->size();
  }
  return !kept_.empty();
}

void Trees::run(int first_task, int end_task, int thread) {
  for (int task = first_task; task < end_task; ++task) {
    const plan::Row& last = *kept_[task / parts_];
    const int part = task % parts_;
    const Holder& holder = *std::prev(std::ranges::upper_bound(holders_, part, {}, &Holder::first_part));
    if (!holder.has_trunk || !last.is_on_trunk()) holder.keep(last, part - holder.first_part, thread);
  }
}

}  // namespace norma::cpu

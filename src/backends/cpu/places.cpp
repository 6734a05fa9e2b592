#include "backends/cpu/places.h"

#include <algorithm>
#include <map>

#include "plan/buffers.h"

namespace norma::cpu {

Places::Places(const plan::Plan& plan, const plan::Schedule& schedule, const plan::BackendOptions& options,
               Buffers& buffers)
    : places_(plan.nodes.size()) {
  std::vector<std::optional<plan::Lifetime>> shared = schedule.lifetimes;
  std::map<plan::NodeId, size_t> local_offsets;
  std::vector<size_t> local_floats_in(schedule.stages.size());
  size_t local_floats = 0;
  for (plan::NodeId id = 0; id < plan.size(); ++id) {
    const size_t bytes = plan.nodes[id].width * sizeof(float);
    std::optional<plan::Lifetime>& lifetime = shared[id];
    if (const auto* constant = std::get_if<plan::Constant>(&plan.nodes[id].op)) {
      places_[id] = {constants_.emplace_back(bytes).floats()};
      std::ranges::copy(constant->values, places_[id].data);
      lifetime.reset();
    } else if (lifetime && lifetime->last_read == lifetime->made) {
      size_t& used = local_floats_in[lifetime->made];
      local_offsets[id] = used;
      used += whole_lines(bytes) / sizeof(float);
      local_floats = std::max(local_floats, used);
      lifetime.reset();
    }
  }

  const auto take = [&](size_t floats) {
    return reinterpret_cast<float*>(buffers.take(floats * sizeof(float)));
  };
  for (const plan::Buffer& buffer : share_buffers(plan, shared)) {
    const size_t width = buffer.width;
    const Place rows{take(width * options.batch_size), width};
    for (const plan::NodeId id : buffer.values) places_[id] = rows;
  }

  float* locals = take(local_floats * options.threads);
  for (const auto& [id, offset] : local_offsets) places_[id] = {locals + offset, 0, local_floats};
}

}  // namespace norma::cpu

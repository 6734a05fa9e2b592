#include "backends/cpu/places.h"

#include <algorithm>
#include <map>

namespace norma::cpu {

Places::Places(const plan::Plan& plan, const plan::Schedule& schedule, const plan::BackendOptions& options)
    : places_(plan.nodes.size()) {
  struct Made {
    plan::NodeId id;
    int last_read;
  };
  std::vector<std::vector<Made>> made_in(schedule.stages.size());
  for (plan::NodeId id = 0; id <= plan.output(); ++id) {
    if (const auto& lifetime = schedule.lifetimes[id])
      made_in[lifetime->made].push_back({id, lifetime->last_read});
  }

  struct Shared {
    float* data;
    int last_read;
  };
  std::map<size_t, std::vector<Shared>> shared_by_width;
  std::map<plan::NodeId, size_t> local_offsets;
  size_t local_floats = 0;
  for (int stage = 0; stage < std::ssize(made_in); ++stage) {
    size_t used = 0;
    for (const auto [id, last_read] : made_in[stage]) {
      const size_t width = plan.nodes[id].width;
      if (const auto* constant = std::get_if<plan::Constant>(&plan.nodes[id].op)) {
        places_[id] = {buffers_.emplace_back(width * sizeof(float)).floats()};
        std::ranges::copy(constant->values, places_[id].data);
        continue;
      }
      if (last_read == stage) {
        local_offsets[id] = used;
        used += whole_lines(width * sizeof(float)) / sizeof(float);
        continue;
      }
      auto& candidates = shared_by_width[width];
      auto free = std::ranges::find_if(candidates, [=](Shared buffer) { return buffer.last_read < stage; });
      if (free == candidates.end()) {
        free = candidates.insert(
            free, {buffers_.emplace_back(width * options.batch_size * sizeof(float)).floats()});
      }
      free->last_read = last_read;
      places_[id] = {free->data, width};
    }
    local_floats = std::max(local_floats, used);
  }

  float* locals = buffers_.emplace_back(local_floats * options.threads * sizeof(float)).floats();
  for (const auto& [id, offset] : local_offsets) places_[id] = {locals + offset, 0, local_floats};
}

}  // namespace norma::cpu

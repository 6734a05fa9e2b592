#include "backends/gpu/workspace.h"

#include <algorithm>
#include <climits>

#include "backends/gpu/packing.h"
#include "base/error.h"
#include "plan/buffers.h"

namespace norma::gpu {

Workspace::Workspace(Stream* stream, const plan::Plan& its_plan, const Stages& stages,
                     const plan::BackendOptions& its_options, std::byte* shared)
    : plan(its_plan),
      options(its_options),
      readers(plan),
      arena(stream, shared),
      batch(arena, plan, options),
      places_(plan.nodes.size()) {
  for (const plan::Buffer& buffer : share_buffers(plan, stages.lifetimes)) {
    const Place rows = new_rows(buffer.width);
    for (const plan::NodeId id : buffer.values) places_[id] = rows;
  }
  size_t state_floats = 0;
  for (plan::NodeId id = 0; id < plan.size(); ++id) {
    const plan::Op& op = node(id).op;
    if (const auto* constant = std::get_if<plan::Constant>(&op)) {
      places_[id] = {arena.copy_of<float>(constant->values), 0, node(id).width};
    } else if (is_made_by_host(op)) {
      places_[id] = new_rows(node(id).width);
      batch.add_source(node(id), places_[id]);
    } else if (traits(op).recurrent_floats > 0) {
      state_offsets_[id] = static_cast<int>(state_floats);
      state_floats += traits(op).recurrent_floats;
    }
  }
  if (state_floats > INT_MAX)
    fail("the model's recurrent state of {} values is too large for a GPU", state_floats);
  const int width = static_cast<int>(state_floats);
  states_ = {arena.zeros<float>(state_floats * options.sequences, "recurrent state"), width, width};
}

Place Workspace::new_rows(int width) {
  return {arena.buffer<float>(static_cast<size_t>(width) * options.batch_size), width, width};
}

Place Workspace::state_of(plan::NodeId id) const {
  if (states_.data == nullptr || !state_offsets_.contains(id)) return {};
  return {states_.data + state_offsets_.at(id), states_.stride,
          static_cast<int>(node(id).traits().recurrent_floats)};
}

PackedMatrix Workspace::weights(const plan::Matrix& matrix) {
  const auto [entry, is_new] = weights_.try_emplace(matrix);
  if (!is_new) return entry->second;
  entry->second = pack(matrix, arena, options.threads, reads);
  if (arena.stream() != nullptr && options.on_loaded)
    options.on_loaded(matrix.row_bytes() * matrix.outputs * matrix.count);
  return entry->second;
}

std::optional<plan::NormParts> Workspace::norm(const Norm& norm) {
  std::optional<plan::NormParts> parts = plan::parts_of(norm);
  if (!parts) return parts;
  for (const float** values : {&parts->weight, &parts->bias}) {
    if (*values != nullptr) *values = floats({*values, static_cast<size_t>(parts->parameters)});
  }
  return parts;
}

void Workspace::save_state(int sequence, plan::Floats& state) const {
  state.resize(states_.width);
  if (!state.empty()) {
    arena.stream()->copy(Direction::ToHost, state.data(), states_.row(sequence),
                         std::span(state).size_bytes());
    arena.stream()->wait();
  }
  batch.save_state(sequence, state);
}

void Workspace::restore_state(int sequence, std::span<const float> state) {
  const std::span<const float> on_device = state.first(states_.width);
  if (!on_device.empty()) arena.upload(states_.row(sequence), std::as_bytes(on_device));
  batch.restore_state(sequence, state.subspan(on_device.size()));
}

}  // namespace norma::gpu

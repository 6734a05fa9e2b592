#include "backends/cuda/workspace.h"

#include <algorithm>
#include <climits>

#include "backends/cuda/packing.h"
#include "base/error.h"
#include "plan/buffers.h"
#include "plan/footprint.h"

namespace norma::cuda {

Workspace::Workspace(Runtime* runtime, const plan::Plan& its_plan, const Stages& stages,
                     const plan::BackendOptions& its_options)
    : plan(its_plan),
      options(its_options),
      readers(plan),
      arena(runtime),
      batch(arena, plan, options),
      places_(plan.nodes.size()) {
  for (const plan::Buffer& buffer : share_buffers(plan, stages.lifetimes)) {
    const Place rows = new_rows(buffer.width);
    for (const plan::NodeId id : buffer.values) places_[id] = rows;
  }
  size_t state_floats = 0;
  for (plan::NodeId id = 0; id < plan.size(); ++id) {
    const plan::Op& op = node(id).op;
    if (const auto* store = std::get_if<plan::StoreKv>(&op)) caches_[id] = new_cache(*store, options.pages);
    if (const auto* store = std::get_if<plan::StoreBlocks>(&op)) block_caches_[id] = new_cache(*store);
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
    fail("the model's recurrent state of {} values is too large for CUDA", state_floats);
  const int width = static_cast<int>(state_floats);
  states_ = {arena.zeros<float>(state_floats * options.sequences, "recurrent state"), width, width};
}

Place Workspace::new_rows(int width) {
  return {arena.allocate<float>(static_cast<size_t>(width) * options.batch_size, "buffers"), width, width};
}

/// It starts as zeros, and the columns that pad a head stay so.
Cache Workspace::new_cache(const plan::StoreKv& op, int pages) {
  const auto part = [&](int size, CacheType type) {
    CachePart made{nullptr, size, type == CacheType::F32};
    made.data = arena.zeros<std::byte>(made.head_bytes * op.heads * pages, "KV cache");
    return made;
  };
  return {part(op.key_size, options.key_type), part(op.value_size, options.value_type), op.heads};
}

BlockCache Workspace::new_cache(const plan::StoreBlocks& op) {
  const int in_page = blocks_in_page(op);
  return {arena.zeros<float>(static_cast<size_t>(op.width) * in_page * options.pages, "KV cache"), op.size,
          op.width, in_page};
}

Cache Workspace::passing_cache(int heads, int size) {
  const auto [entry, is_new] = passing_caches_.try_emplace({heads, size});
  if (is_new) entry->second = new_cache({heads, size, size}, Batch::encoder_pages(options));
  return entry->second;
}

Place Workspace::state_of(plan::NodeId id) const {
  if (states_.data == nullptr || !state_offsets_.contains(id)) return {};
  return {states_.data + state_offsets_.at(id), states_.stride,
          static_cast<int>(node(id).traits().recurrent_floats)};
}

PackedMatrix Workspace::weights(const plan::Matrix& matrix) {
  const auto [entry, is_new] = weights_.try_emplace(matrix);
  if (!is_new) return entry->second;
  entry->second = pack(matrix, arena, options.threads);
  if (arena.runtime() != nullptr && options.on_loaded)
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

Place Workspace::turns_for(const plan::Rope& op) {
  for (const auto& [known, kernel] : turns_) {
    if (known->turns_like(op)) return kernel.out;
  }
  const auto on_device = [this](const plan::Rotation& rotation) {
    return Turns::Rotation{arena.copy_of<double>(rotation.frequencies), rotation.gain};
  };
  Turns kernel{batch.view(plan::Rows::All), on_device(op.rotation),
               new_rows(2 * static_cast<int>(op.rotation.frequencies.size())), op.delay};
  if (op.when_long) {
    kernel.original_context = op.when_long->original_context;
    kernel.when_long = on_device(op.when_long->rotation);
  }
  if (!op.axes.empty()) {
    kernel.axes = arena.copy_of<int>(op.axes);
    kernel.coordinates = batch.coordinates();
  }
  return turns_.emplace_back(&op, kernel).second.out;
}

void Workspace::allocate_scratch() {
  for (Scratch* each : {&scratch, &units, &slice_sums, &groups, &sorted}) each->allocate(arena);
}

}  // namespace norma::cuda

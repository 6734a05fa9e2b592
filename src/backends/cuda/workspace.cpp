#include "backends/cuda/workspace.h"

#include "plan/footprint.h"

namespace norma::cuda {

Workspace::Workspace(Runtime* runtime, const plan::Plan& its_plan, const Stages& stages,
                     const plan::BackendOptions& its_options)
    : gpu::Workspace(runtime, its_plan, stages, its_options) {
  for (plan::NodeId id = 0; id < plan.size(); ++id) {
    const plan::Op& op = node(id).op;
    if (const auto* store = std::get_if<plan::StoreKv>(&op)) caches_[id] = new_cache(*store, options.pages);
    if (const auto* store = std::get_if<plan::StoreBlocks>(&op)) block_caches_[id] = new_cache(*store);
  }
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

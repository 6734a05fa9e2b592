#include "backends/cuda/workspace.h"

#include "plan/footprint.h"

namespace norma::cuda {
namespace {

int bits_of(CacheType type) {
  switch (type) {
    case CacheType::F32:
      return 32;
    case CacheType::F16:
      return 16;
    case CacheType::Q8_0:
      return 8;
    case CacheType::Q4_0:
      return 4;
  }
  __builtin_unreachable();
}

}  // namespace

Workspace::Workspace(Runtime* runtime, const plan::Plan& its_plan, const Stages& stages,
                     const plan::BackendOptions& its_options, std::byte* shared)
    : gpu::Workspace(runtime, its_plan, stages, its_options, shared), windows(arena, plan, options) {
  reads = Reads::CompactFormatsToo;
  for (plan::NodeId id = 0; id < plan.size(); ++id) {
    const plan::Op& op = node(id).op;
    if (const auto* store = std::get_if<plan::StoreKv>(&op)) {
      const bool is_windowed = window_of(plan, id) > 0;
      Cache& cache = caches_[id] =
          new_cache(*store, cache_form(plan, id, options), is_windowed ? windows.slots() : options.pages);
      cache.is_in_slots = is_windowed;
      for (const CachePart& part : {cache.keys, cache.values}) {
        if (is_windowed && part.size > 0) windows.add_part(part.data, cache.heads * part.head_bytes);
      }
    }
    if (const auto* store = std::get_if<plan::StoreBlocks>(&op)) block_caches_[id] = new_cache(*store);
  }
}

/// It starts as zeros, and the columns that pad a head stay so.
Cache Workspace::new_cache(const plan::StoreKv& op, plan::CacheForm form, int pages) {
  const auto part = [&](int size, CacheType type) {
    CachePart made{nullptr, size, bits_of(type)};
    made.data = arena.zeros<std::byte>(made.head_bytes * op.heads * pages, "KV cache");
    return made;
  };
  return {part(op.key_size, form.keys), part(op.value_size, form.values), op.heads};
}

BlockCache Workspace::new_cache(const plan::StoreBlocks& op) {
  const int in_page = blocks_in_page(op);
  return {arena.zeros<float>(static_cast<size_t>(op.width) * in_page * options.pages, "KV cache"), op.size,
          op.width, in_page};
}

Cache Workspace::passing_cache(int heads, int size) {
  const auto [entry, is_new] = passing_caches_.try_emplace({heads, size});
  const auto unquantized = [](CacheType type) { return type == CacheType::F32 ? type : CacheType::F16; };
  const plan::CacheForm form{unquantized(options.key_type), unquantized(options.value_type)};
  if (is_new) entry->second = new_cache({heads, size, size}, form, Batch::encoder_pages(options));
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

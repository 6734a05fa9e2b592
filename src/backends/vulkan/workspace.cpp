#include "backends/vulkan/workspace.h"

#include <algorithm>

namespace norma::vulkan {
namespace {

static_assert(shader::page_positions == plan::page_size);

shader::CachePart cache_part(int offset, int size, CacheType type) {
  const int pieces = parts_in(size, shader::piece_values);
  const bool in_floats = type == CacheType::F32;
  const int position_bytes = in_floats || size == 0 ? 32 * pieces : 16 * pieces + 4;
  return {offset, plan::page_size * position_bytes, size, pieces, in_floats};
}

}  // namespace

Workspace::Workspace(gpu::Stream* stream, const Abilities& its_abilities, const plan::Plan& its_plan,
                     const gpu::Stages& stages, const plan::BackendOptions& its_options, std::byte* shared)
    : gpu::Workspace(stream, its_plan, stages, its_options, shared), abilities(its_abilities) {
  for (plan::NodeId id = 0; id < plan.size(); ++id) {
    if (const auto* store = std::get_if<plan::StoreKv>(&node(id).op))
      caches_[id] = new_cache(*store, options.pages);
  }
}

Cache Workspace::new_cache(const plan::StoreKv& op, int pages) {
  Cache made{.heads = op.heads, .keys = cache_part(0, op.key_size, options.key_type)};
  made.values = cache_part(op.heads * made.keys.head_bytes, op.value_size, options.value_type);
  made.page_bytes = static_cast<size_t>(op.heads) * (made.keys.head_bytes + made.values.head_bytes);
  const size_t in_buffer = std::max<size_t>(1, abilities.largest_buffer / made.page_bytes);
  while (std::ssize(made.pages) < pages) {
    const size_t count = std::min(in_buffer, pages - made.pages.size());
    auto* buffer = arena.allocate<std::byte>(count * made.page_bytes, "KV cache");
    for (size_t i = 0; i < count; ++i)
      made.pages.push_back(buffer != nullptr ? buffer + i * made.page_bytes : nullptr);
  }
  made.table = static_cast<const void*>(arena.copy_of<std::byte*>(made.pages));
  return made;
}

const Cache& Workspace::passing_cache(int heads, int size) {
  const auto [entry, is_new] = passing_caches_.try_emplace({heads, size});
  if (is_new) entry->second = new_cache({heads, size, size}, gpu::Batch::encoder_pages(options));
  return entry->second;
}

Place Workspace::passing_rows(int width) {
  const auto [entry, is_new] = passing_rows_.try_emplace(width);
  if (is_new) entry->second = new_rows(width);
  return entry->second;
}

}  // namespace norma::vulkan

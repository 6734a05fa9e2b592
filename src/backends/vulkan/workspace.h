#pragma once

#include <functional>

#include "backends/gpu/workspace.h"
#include "backends/vulkan/adapter.h"
#include "backends/vulkan/launch.h"

namespace norma::vulkan {

using gpu::parts_in;
using gpu::Place;
using gpu::Shape;

/// Adds the launches of some of a stage's work, for a batch in which it has so many rows: at least one.
using AddLaunches = std::function<void(const Shape&, int rows, std::vector<Launch>&)>;

struct Step {
  plan::Rows rows;
  AddLaunches add_launches;
};

/// A paged KV cache. Each page has an address of its own, so no buffer need hold them all.
struct Cache {
  int heads;
  shader::CachePart keys, values;
  size_t page_bytes;
  std::vector<std::byte*> pages;
  shader::Address table;  // Of those, on the device.
};

/// All that a plan has on the device.
class Workspace : public gpu::Workspace {
 public:
  /// With no stream it only counts the bytes.
  Workspace(gpu::Stream* stream, const Abilities& its_abilities, const plan::Plan& its_plan,
            const gpu::Stages& stages, const plan::BackendOptions& its_options, std::byte* shared);

  const Cache& cache(plan::NodeId store) const { return caches_.at(store); }
  const std::map<plan::NodeId, Cache>& caches() const { return caches_; }

  /// Holds a FullAttention's keys and values while it runs.
  const Cache& passing_cache(int heads, int size);

  /// Holds a norm's result until a product has staged it.
  Place passing_rows(int width);

  /// Copies a shader's arguments to the device.
  template <class T>
  shader::Address put(const T& arguments) {
    return arena.copy_of<T>({&arguments, 1});
  }

  const Abilities abilities;
  gpu::Scratch scratch;

 private:
  Cache new_cache(const plan::StoreKv& op, int pages);

  std::map<plan::NodeId, Cache> caches_;
  std::map<std::pair<int, int>, Cache> passing_caches_;
  std::map<int, Place> passing_rows_;
};

/// The part of each row that starts at `first`. Its data is null if the whole's is.
inline Place part_of(Place whole, int first, int size) {
  return {whole.data != nullptr ? whole.data + first : nullptr, whole.stride, size};
}

}  // namespace norma::vulkan

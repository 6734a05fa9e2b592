#pragma once

#include <map>

#include "backends/gpu/batch.h"
#include "backends/gpu/packing.h"
#include "backends/gpu/stages.h"
#include "plan/norm_parts.h"

namespace norma::gpu {

/// Memory that each step may use for as long as it runs. It is as large as the largest request.
class Scratch {
 public:
  void reserve(size_t bytes) { bytes_ = std::max(bytes_, bytes); }
  void allocate(Arena& arena) { data_ = arena.buffer<std::byte>(bytes_); }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  size_t bytes_ = 0;
  std::byte* data_ = nullptr;
};

/// The buffers of back ends that take turns on one stream.
struct SharedBuffers {
  SharedBuffers(std::shared_ptr<Stream> its_stream, size_t bytes)
      : stream(std::move(its_stream)), arena(stream.get()), data(arena.buffer<std::byte>(bytes)) {}

  std::shared_ptr<Stream> stream;
  Arena arena;
  std::byte* data;
};

/// For counting all but the pages.
inline plan::BackendOptions without_pages(plan::BackendOptions options) {
  options.pages = 0;
  return options;
}

/// What a plan has on the device, but for its caches, whose layout is each back end's own. Steps add to it
/// while they are made.
class Workspace {
 public:
  /// With no stream it only counts the bytes. `shared` is as in Arena.
  Workspace(Stream* stream, const plan::Plan& its_plan, const Stages& stages,
            const plan::BackendOptions& its_options, std::byte* shared = nullptr);

  const plan::Node& node(plan::NodeId id) const { return plan.nodes[id]; }
  Place place(plan::NodeId id) const { return places_[id]; }
  Place input(plan::NodeId id, int index) const { return places_[node(id).inputs[index]]; }

  /// A row for each sequence, with the recurrent state that is on the device.
  Place states() const { return states_; }
  Place state_of(plan::NodeId id) const;

  PackedMatrix weights(const plan::Matrix& matrix);

  /// Null if there are none.
  const float* floats(std::span<const float> values) { return arena.copy_of(values); }

  /// With its parameters on the device. Nothing for the identity.
  std::optional<plan::NormParts> norm(const Norm& norm);

  /// Room for a batch.
  Place new_rows(int width);

  // As in plan::Backend.
  void save_state(int sequence, plan::Floats& state) const;
  void restore_state(int sequence, std::span<const float> state);

  const plan::Plan& plan;
  const plan::BackendOptions options;
  const plan::Readers readers;
  Arena arena;
  Batch batch;
  Reads reads = Reads::Formats;

 private:
  std::vector<Place> places_;
  std::map<plan::Matrix, PackedMatrix> weights_;
  Place states_;
  std::map<plan::NodeId, int> state_offsets_;
};

}  // namespace norma::gpu

#include <algorithm>
#include <bit>

#include "plan/partition.h"

namespace norma::plan {
namespace {

class PartitionBackend final : public Backend {
 public:
  PartitionBackend(Partition partition, BackendOptions options)
      : ports_(std::move(partition.outputs)), outputs_(ports_.size()) {
    for (Partition::Segment& segment : partition.segments) {
      Link& link = links_.emplace_back(Link{.sources = std::move(segment.sources)});
      for (size_t port = 0; port < segment.plan.outputs.size(); ++port)
        link.widths.push_back(segment.plan.output_width(port));
      link.backend = segment.device->compile(std::move(segment.plan), options);
      for (const auto packed : link.backend->host_weights().packed) options.weight_memory.take(packed.size());
    }
  }

  Outputs run(std::span<const Span> batch) override {
    for (Link& link : links_) link.outputs = link.backend->run(with_inputs(batch, link));
    std::ranges::transform(ports_, outputs_.begin(), [this](Partition::Port port) {
      return links_[port.segment.value()].outputs[port.index];
    });
    return outputs_;
  }

  bool takes_trees() const override {
    return std::ranges::all_of(links_, [](const Link& link) { return link.backend->takes_trees(); });
  }

  void keep(std::span<const int> last) override {
    for (const Link& link : links_) link.backend->keep(last);
  }

  void copy_page(int from, int to) override {
    for (const Link& link : links_) link.backend->copy_page(from, to);
  }

  void release_page(int page, PagePart part) override {
    for (const Link& link : links_) link.backend->release_page(page, part);
  }

  /// Each segment's state, after its length.
  void save_state(int sequence, Floats& state) const override {
    state.clear();
    Floats part;
    for (const Link& link : links_) {
      link.backend->save_state(sequence, part);
      state.push_back(std::bit_cast<float>(static_cast<uint32_t>(part.size())));
      state.insert(state.end(), part.begin(), part.end());
    }
  }

  void restore_state(int sequence, std::span<const float> state) override {
    for (const Link& link : links_) {
      const auto length = std::bit_cast<uint32_t>(state.front());
      link.backend->restore_state(sequence, state.subspan(1, length));
      state = state.subspan(1 + length);
    }
  }

  HostWeights host_weights() const override {
    HostWeights all;
    for (const Link& link : links_) all.add(link.backend->host_weights());
    return all;
  }

 private:
  struct Link {
    std::vector<Partition::Port> sources;
    std::vector<size_t> widths = {};  // Of its outputs.
    std::unique_ptr<Backend> backend = {};

    // For this batch.
    std::vector<Span> spans = {};
    std::vector<InputRows> inputs = {};
    Outputs outputs = {};
  };

  /// The rows are not copied: a back end's outputs last until it runs again.
  std::span<const Span> with_inputs(std::span<const Span> batch, Link& link) const {
    const std::span<const Partition::Port> sources = link.sources;
    link.spans.assign(batch.begin(), batch.end());
    link.inputs.resize(batch.size() * sources.size());
    size_t first_row = 0;
    for (size_t i = 0; i < batch.size(); ++i) {
      const Span& span = batch[i];
      const std::span inputs = std::span(link.inputs).subspan(i * sources.size(), sources.size());
      std::ranges::transform(sources, inputs.begin(), [&](Partition::Port source) {
        if (!source.segment) return span.inputs[source.index];
        const Link& earlier = links_[*source.segment];
        return InputRows{earlier.outputs[source.index].data() + first_row * earlier.widths[source.index],
                         span.size()};
      });
      if (!sources.empty()) link.spans[i].inputs = inputs;
      first_row += span.size();
    }
    return link.spans;
  }

  std::vector<Link> links_;
  std::vector<Partition::Port> ports_;
  std::vector<std::span<const float>> outputs_;
};

}  // namespace

std::unique_ptr<Backend> compile(Partition partition, BackendOptions options) {
  if (partition.segments.size() == 1) {
    Partition::Segment& only = partition.segments.front();
    return only.device->compile(std::move(only.plan), options);
  }
  return std::make_unique<PartitionBackend>(std::move(partition), std::move(options));
}

}  // namespace norma::plan

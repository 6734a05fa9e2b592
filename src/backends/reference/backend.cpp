#include "backends/reference/backend.h"

#include "backends/reference/node_step.h"
#include "base/os/machine.h"
#include "plan/footprint.h"

namespace norma::reference {
namespace {

using namespace plan;

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend(Plan plan, const BackendOptions& options)
      : plan_(std::move(plan)), options_(options), batch_(plan_, 0) {}

  Outputs run(std::span<const Span> spans) override {
    batch_.assign(spans);
    results_.assign(plan_.outputs.size(), {});
    for (std::span<const Row> rest = batch_.rows(Rows::All); !rest.empty();) {
      // A token goes alone, unless it sees later ones.
      const std::span<const Row> rows = rest.first(rest[0].last_key - rest[0].position + 1);
      const std::vector<std::vector<Floats>> values = all_values(rows);
      for (size_t i = 0; i < rows.size(); ++i) add_results(rows[i], values[i]);
      rest = rest.subspan(rows.size());
    }
    outputs_.assign(results_.begin(), results_.end());
    return outputs_;
  }

  void copy_page(int from, int to) override {
    release_page(to, PagePart::Whole);
    for (const auto& [key, entry] : state_.cache) {
      const auto [store, place] = key;
      if (place / page_size == from) state_.cache[{store, to * page_size + place % page_size}] = entry;
    }
  }

  void release_page(int page, PagePart part) override {
    std::erase_if(state_.cache, [&](const auto& item) {
      const auto [store, place] = item.first;
      return place / page_size == page && (part == PagePart::Whole || window_of(plan_, store) > 0);
    });
  }

  void save_state(int sequence, Floats& state) const override {
    state.clear();
    for (const auto& [key, floats] : state_.recurrent) {
      if (key.second == sequence) state.insert(state.end(), floats.begin(), floats.end());
    }
  }

  void restore_state(int sequence, std::span<const float> state) override {
    for (NodeId id = 0; id < plan_.size(); ++id) {
      const std::span<const float> part = state.first(plan_.nodes[id].traits().recurrent_floats);
      state_.recurrent[{id, sequence}].assign(part.begin(), part.end());
      state = state.subspan(part.size());
    }
  }

  HostWeights host_weights() const override {
    HostWeights weights;
    for (const Node& node : plan_.nodes) {
      if (const Matrix* matrix = node.traits().weights) weights.in_file.insert(*matrix);
    }
    return weights;
  }

 private:
  void add_results(const Row& row, const std::vector<Floats>& values) {
    for (size_t port = 0; port < results_.size(); ++port) {
      const Output& output = plan_.outputs[port];
      if (output.rows == Rows::Wanted && !row.is_wanted) continue;
      results_[port].insert(results_[port].end(), values[output.node].begin(), values[output.node].end());
    }
  }

  std::vector<std::vector<Floats>> all_values(std::span<const Row> rows) {
    std::vector<std::vector<Floats>> values(rows.size());
    for (NodeId id = 0; id < plan_.size(); ++id) {
      for (int i = 0; i < std::ssize(values); ++i)
        values[i].push_back(compute({plan_, options_, state_, rows[i], id, values, i}));
    }
    return values;
  }

  Plan plan_;
  BackendOptions options_;
  Batch batch_;
  State state_;
  std::vector<Floats> results_;  // By port.
  std::vector<std::span<const float>> outputs_;
};

}  // namespace

uint64_t Device::free_memory() const { return os::usable_memory(); }

std::unique_ptr<plan::Backend> compile(plan::Plan plan, const plan::BackendOptions& options) {
  return std::make_unique<ReferenceBackend>(std::move(plan), options);
}

Recompute recompute_nodes(const plan::Plan& plan, const plan::BackendOptions& options) {
  return [&plan, options, state = State{}](const Row& row, int token, NodeId id, SpanValues values) mutable {
    return compute({plan, options, state, row, id, values, token});
  };
}

}  // namespace norma::reference

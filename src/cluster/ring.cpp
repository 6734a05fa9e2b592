#include "cluster/ring.h"

#include <algorithm>

#include "base/match.h"
#include "cluster/wire.h"
#include "plan/packed_batch.h"
#include "plan/page_changes.h"

namespace norma::cluster {
namespace {

// Only a Run and a Save come back to rank 0.

struct Nothing {};

struct Run {
  std::vector<std::byte> batch;
};

struct Keep {
  std::vector<int> last;
};

struct Save {
  int sequence;
  plan::Floats states;  // Of the ranks so far.
};

struct Restore {
  int sequence;
  plan::Floats states;  // Of the ranks to come.
};

struct Call {
  std::vector<plan::PageChange> page_changes;  // They come first.
  std::variant<Nothing, Run, Keep, Save, Restore> kind;
};

/// The first stage on rank 0. It stands for all the other ranks, but has no outputs.
class Departure final : public plan::Backend {
 public:
  Departure(std::shared_ptr<Network> network, std::vector<int> input_widths, bool takes_trees)
      : network_(std::move(network)), input_widths_(std::move(input_widths)), takes_trees_(takes_trees) {
    call_.page_changes.reserve(most_page_changes);
  }

  plan::Outputs run(std::span<const plan::Span> batch) override {
    pack_batch(batch, input_widths_, call_.kind.emplace<Run>().batch);
    send_call();
    return {};
  }

  bool takes_trees() const override { return takes_trees_; }

  void keep(std::span<const int> last) override {
    call_.kind = Keep{{last.begin(), last.end()}};
    send_call();
  }

  void copy_page(int from, int to) override { change_page({to, from}); }
  void release_page(int page, plan::PagePart part) override { change_page({page, std::nullopt, part}); }

  void save_state(int sequence, plan::Floats& state) const override {
    send(*network_, 1, Call{.kind = Save{sequence}});
    state = std::get<Save>(receive<Call>(*network_, network_->size() - 1).kind).states;
  }

  void restore_state(int sequence, std::span<const float> state) override {
    call_.kind = Restore{sequence, plan::Floats(state.begin(), state.end())};
    send_call();
  }

 private:
  static constexpr size_t most_page_changes = 4096;

  void change_page(plan::PageChange change) {
    call_.page_changes.push_back(change);
    if (call_.page_changes.size() == most_page_changes) send_call();
  }

  void send_call() {
    send(*network_, 1, call_);
    call_.page_changes.clear();
    call_.kind = Nothing{};
  }

  std::shared_ptr<Network> network_;
  std::vector<int> input_widths_;
  bool takes_trees_;
  Call call_;  // The next.
};

/// The second, whose outputs are what the last rank passes on.
class Arrival final : public plan::Backend {
 public:
  Arrival(std::shared_ptr<Network> network, std::vector<int> widths)
      : network_(std::move(network)), widths_(std::move(widths)), rows_(widths_.size()) {}

  plan::Outputs run(std::span<const plan::Span> /*batch*/) override {
    const auto call = receive<Call>(*network_, network_->size() - 1);
    const std::span<const plan::Span> batch = unpacked_.assign(std::get<Run>(call.kind).batch, widths_);
    for (size_t port = 0; port < widths_.size(); ++port) {
      rows_[port].clear();
      for (const plan::Span& span : batch) {
        const std::span own(span.inputs[port].first, static_cast<size_t>(widths_[port]) * span.size());
        rows_[port].insert(rows_[port].end(), own.begin(), own.end());
      }
    }
    outputs_.assign(rows_.begin(), rows_.end());
    return outputs_;
  }

  bool takes_trees() const override { return true; }
  void copy_page(int /*from*/, int /*to*/) override {}
  void release_page(int /*page*/, plan::PagePart /*part*/) override {}
  void save_state(int /*sequence*/, plan::Floats& state) const override { state.clear(); }
  void restore_state(int /*sequence*/, std::span<const float> /*state*/) override {}

 private:
  std::shared_ptr<Network> network_;
  std::vector<int> widths_;
  plan::UnpackedBatch unpacked_;
  std::vector<plan::Floats> rows_;
  std::vector<std::span<const float>> outputs_;
};

/// Spans with other inputs.
class Rewired {
 public:
  /// `picks` count through a span's first `arriving` inputs, and then through the `outputs`.
  std::span<const plan::Span> assign(std::span<const plan::Span> batch, const Wiring& wiring,
                                     std::span<const size_t> picks, plan::Outputs outputs) {
    spans_.assign(batch.begin(), batch.end());
    inputs_.clear();
    inputs_.reserve(batch.size() * picks.size());
    size_t first_row = 0;
    for (plan::Span& span : spans_) {
      for (const size_t pick : picks) {
        inputs_.push_back(pick < wiring.arriving ? span.inputs[pick]
                                                 : plan::InputRows{outputs[pick - wiring.arriving].data() +
                                                                       first_row * wiring.widths[pick],
                                                                   span.size()});
      }
      first_row += span.size();
      if (!picks.empty() || !span.tokens.empty()) span.inputs = std::span(inputs_).last(picks.size());
    }
    return spans_;
  }

 private:
  std::vector<plan::Span> spans_;
  std::vector<plan::InputRows> inputs_;
};

std::vector<int> widths_passed(const Wiring& wiring) {
  std::vector<int> widths;
  widths.reserve(wiring.passed.size());
  for (const size_t pick : wiring.passed) widths.push_back(wiring.widths[pick]);
  return widths;
}

}  // namespace

std::unique_ptr<plan::Backend> ring_backend(const Ring& ring, std::shared_ptr<Network> network,
                                            std::unique_ptr<plan::Backend> own, bool takes_trees) {
  plan::Pipeline pipeline = pipeline_for(ring.partition, network->size());
  const std::vector<int> widths = widths_passed(ring.wirings.back());
  plan::PipelineStage arrival{.lane = 1, .awaited = {0}};
  arrival.backend = std::make_unique<Arrival>(network, widths);
  for (const int width : widths) arrival.outputs.push_back({width, plan::Rows::All});

  plan::PipelineStage last = stage_for(ring.partition.segments.back());
  last.lane = 2;
  last.backend = std::move(own);
  for (plan::Port& source : last.sources) {
    if (source.segment)
      source = {1, static_cast<size_t>(std::ranges::find(ring.returning, source) - ring.returning.begin())};
  }
  for (plan::Port& output : pipeline.outputs) output.segment = 2;

  pipeline.stages.emplace_back().backend =
      std::make_unique<Departure>(std::move(network), pipeline.input_widths, takes_trees);
  pipeline.stages.push_back(std::move(arrival));
  pipeline.stages.push_back(std::move(last));
  return pipelined(std::move(pipeline));
}

void serve_in_ring(Network& network, const Wiring& wiring, plan::Backend& own) {
  const int next = (network.rank() + 1) % network.size();
  const std::vector<int> passed_widths = widths_passed(wiring);
  // The last batch lives on, for a Keep.
  std::vector<std::byte> packed;
  plan::UnpackedBatch unpacked;
  Rewired for_own;
  Rewired for_next;
  for (;;) {
    auto call = receive<Call>(network, network.rank() - 1);
    for (const plan::PageChange& change : call.page_changes) change.apply_to(own);
    match(
        call.kind, [](Nothing) {},
        [&](Run& run) {
          packed = std::exchange(run.batch, {});
          const auto batch = unpacked.assign(packed, std::span(wiring.widths).first(wiring.arriving));
          const plan::Outputs outputs = own.run(for_own.assign(batch, wiring, wiring.sources, {}));
          pack_batch(for_next.assign(batch, wiring, wiring.passed, outputs), passed_widths, run.batch);
        },
        [&](const Keep& keep) { own.keep(keep.last); },
        [&](Save& save) { append_state(own, save.sequence, save.states); },
        [&](Restore& restore) {
          const size_t left = restore_first_state(own, restore.sequence, restore.states).size();
          restore.states.erase(restore.states.begin(), restore.states.end() - static_cast<ptrdiff_t>(left));
        });
    if (next != 0 || std::holds_alternative<Run>(call.kind) || std::holds_alternative<Save>(call.kind))
      send(network, next, call);
  }
}

}  // namespace norma::cluster

#include "plan/pipeline.h"

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "plan/packed_batch.h"
#include "plan/page_changes.h"
#include "plan/pieces.h"

namespace norma::plan {
namespace {

/// Up to this many changes to pages go with the next batch. A further one waits for the pipeline to empty.
constexpr size_t most_page_changes = 1024;

/// A stage's output, for as long as anything is still to read it.
struct Carried {
  std::span<const float> rows;
  Floats copy;
  int readers = 0;
};

/// A batch, or a piece of one, on its way through the stages.
struct Flight {
  std::span<const Span> spans;
  std::vector<PageChange> page_changes;       // They come before it.
  std::vector<std::vector<Carried>> outputs;  // By stage.
  std::vector<size_t> done_in_lane;
  size_t stages_left = 0;
  bool is_awaited = false;
  bool is_alone = false;  // No other follows until its outputs have been used.
  bool has_failed = false;

  // A copy of the spans, if run() returns before the flight has finished.
  std::vector<std::byte> packed;
  UnpackedBatch unpacked;
};

/// Any thread takes any stage that is ready, and wakes another only if there is more to do than that. So a
/// batch whose stages follow one another runs on the caller's thread alone.
class PipelineBackend final : public Backend {
 public:
  explicit PipelineBackend(Pipeline pipeline)
      : line_(std::move(pipeline)),
        stations_(line_.stages.size()),
        flights_(line_.depth),
        gathered_(line_.outputs.size()),
        outputs_(line_.outputs.size()) {
    for (size_t index = 0; index < line_.stages.size(); ++index) {
      PipelineStage& stage = line_.stages[index];
      lanes_.resize(std::max(lanes_.size(), stage.lane + 1));
      stations_[index].turn_in_lane = lanes_[stage.lane].stages.size();
      stations_[index].readers.resize(stage.outputs.size());
      lanes_[stage.lane].stages.push_back(index);
      for (const Port source : stage.sources) {
        if (!source.segment) continue;
        stage.awaited.push_back(*source.segment);
        ++stations_[*source.segment].readers[source.index];
      }
    }
    size_t ports = 0;
    for (const PipelineStage& stage : line_.stages) ports += stage.outputs.size();
    spare_.reserve(ports * flights_.size());
    for (const Port port : line_.outputs) ++stations_[port.segment.value()].readers[port.index];
    for (Flight& flight : flights_) {
      for (const PipelineStage& stage : line_.stages) flight.outputs.emplace_back(stage.outputs.size());
      flight.page_changes.reserve(most_page_changes);
      flight.done_in_lane.resize(lanes_.size());
    }
    page_changes_.reserve(most_page_changes);
    try {
      for (const Lane& lane : lanes_) {
        if (!lane.stages.empty()) workers_.emplace_back([this] { work_until_stopped(); });
      }
    } catch (...) {
      stop();
      throw;
    }
  }

  ~PipelineBackend() override {
    finish_all();
    stop();
  }

  Outputs run(std::span<const Span> batch) override {
    int tokens = 0;
    int wanted = 0;
    for (const Span& span : batch) {
      tokens += span.size();
      wanted += span.wanted;
    }
    const bool is_awaited = wanted > 0 || std::ranges::any_of(line_.outputs, [this](Port port) {
                              return line_.stages[port.segment.value()].outputs[port.index].rows == Rows::All;
                            });
    pieces_.assign(batch, is_awaited ? std::clamp(tokens / line_.least_piece, 1, line_.depth) : 1,
                   line_.input_widths);

    Lock lock(mutex_);
    if (lasting_error_) std::rethrow_exception(lasting_error_);
    const size_t first = started_;
    for (size_t piece = 0; piece < pieces_.size(); ++piece) start(pieces_[piece], is_awaited, lock);
    std::ranges::fill(outputs_, std::span<const float>());
    if (!is_awaited) {
      has_work_.notify_one();
      return outputs_;
    }
    help_until(lock, started_);
    if (const std::exception_ptr error = std::exchange(error_, nullptr); error || lasting_error_)
      std::rethrow_exception(lasting_error_ ? lasting_error_ : error);
    for (size_t port = 0; port < outputs_.size(); ++port) outputs_[port] = gather(port, first);
    return outputs_;
  }

  bool takes_trees() const override {
    return std::ranges::all_of(line_.stages, [](const auto& stage) { return stage.backend->takes_trees(); });
  }

  void keep(std::span<const int> last) override {
    for (const PipelineStage& stage : line_.stages) stage.backend->keep(last);
  }

  void copy_page(int from, int to) override { change_page({to, from}); }
  void release_page(int page, PagePart part) override { change_page({page, std::nullopt, part}); }

  void save_state(int sequence, Floats& state) const override {
    // What is under way is part of the state already.
    const_cast<PipelineBackend&>(*this).finish_all();
    state.clear();
    for (const PipelineStage& stage : line_.stages) append_state(*stage.backend, sequence, state);
  }

  void restore_state(int sequence, std::span<const float> state) override {
    finish_all();
    for (const PipelineStage& stage : line_.stages)
      state = restore_first_state(*stage.backend, sequence, state);
  }

  HostWeights host_weights() const override {
    HostWeights all;
    for (const PipelineStage& stage : line_.stages) all.add(stage.backend->host_weights());
    return all;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Lane {
    std::vector<size_t> stages;
    bool is_busy = false;
  };

  struct Station {
    size_t turn_in_lane = 0;
    std::vector<int> readers;  // Of each output.
    size_t flights_done = 0;

    // For the last batch that it ran.
    std::vector<Span> spans;
    std::vector<InputRows> inputs;
  };

  Flight& flight_at(size_t number) { return flights_[number % flights_.size()]; }

  void start(std::span<const Span> spans, bool is_awaited, Lock& lock) {
    if (started_ >= flights_.size()) help_until(lock, started_ + 1 - flights_.size());
    Flight& flight = flight_at(started_);
    if (!is_awaited) {
      flight.packed.clear();
      pack_batch(spans, line_.input_widths, flight.packed);
      spans = flight.unpacked.assign(flight.packed, line_.input_widths);
    }
    flight.spans = spans;
    std::ranges::fill(flight.done_in_lane, 0);
    flight.page_changes.clear();
    flight.page_changes.swap(page_changes_);
    flight.stages_left = line_.stages.size();
    flight.is_awaited = is_awaited;
    flight.is_alone = is_awaited && pieces_.size() == 1;
    flight.has_failed = false;
    ++started_;
  }

  /// The oldest flight's first, among the stages that could run now.
  std::optional<size_t> ready_stage() {
    for (size_t number = finished_; number < started_; ++number) {
      std::optional<size_t> first;
      for (size_t lane = 0; lane < lanes_.size(); ++lane) {
        const size_t done = flight_at(number).done_in_lane[lane];
        if (lanes_[lane].is_busy || done == lanes_[lane].stages.size()) continue;
        const size_t stage = lanes_[lane].stages[done];
        const auto is_done = [&](size_t other) { return stations_[other].flights_done > number; };
        if (stations_[stage].flights_done == number &&
            std::ranges::all_of(line_.stages[stage].awaited, is_done))
          first = std::min(stage, first.value_or(stage));
      }
      if (first) return first;
    }
    return std::nullopt;
  }

  /// False if no stage is ready.
  bool run_a_stage(Lock& lock) {
    const std::optional<size_t> index = ready_stage();
    if (!index) return false;
    const PipelineStage& stage = line_.stages[*index];
    Station& station = stations_[*index];
    Flight& flight = flight_at(station.flights_done);
    lanes_[stage.lane].is_busy = true;
    if (ready_stage()) has_work_.notify_one();
    for (size_t port = 0; port < stage.outputs.size(); ++port) {
      Carried& carried = flight.outputs[*index][port];
      carried.readers = station.readers[port];
      if (carried.copy.capacity() > 0 || spare_.empty()) continue;
      carried.copy = std::move(spare_.back());
      spare_.pop_back();
    }
    const bool is_skipped = flight.has_failed;

    lock.unlock();
    std::exception_ptr error;
    try {
      for (const PageChange& change : flight.page_changes) change.apply_to(*stage.backend);
      if (!is_skipped) run_stage(*index, flight);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();

    if (error) {
      flight.has_failed = true;
      if (std::exception_ptr& kept = flight.is_awaited ? error_ : lasting_error_; !kept) kept = error;
    }
    for (const Port source : stage.sources) {
      if (!source.segment) continue;
      Carried& carried = flight.outputs[*source.segment][source.index];
      if (--carried.readers == 0 && carried.copy.capacity() > 0)
        spare_.push_back(std::exchange(carried.copy, {}));
    }
    lanes_[stage.lane].is_busy = false;
    ++station.flights_done;
    ++flight.done_in_lane[stage.lane];
    if (--flight.stages_left == 0) {
      ++finished_;
      has_landed_.notify_one();
    }
    return true;
  }

  void run_stage(size_t index, Flight& flight) {
    const PipelineStage& stage = line_.stages[index];
    const Outputs outputs = stage.backend->run(with_inputs(index, flight));
    const bool last_long_enough =
        flight.is_alone && stations_[index].turn_in_lane + 1 == lanes_[stage.lane].stages.size();
    for (size_t port = 0; port < stage.outputs.size(); ++port) {
      Carried& carried = flight.outputs[index][port];
      if (!last_long_enough) carried.copy.assign(outputs[port].begin(), outputs[port].end());
      carried.rows = last_long_enough ? outputs[port] : carried.copy;
    }
  }

  std::span<const Span> with_inputs(size_t index, const Flight& flight) {
    const std::span<const Port> sources = line_.stages[index].sources;
    Station& station = stations_[index];
    station.spans.assign(flight.spans.begin(), flight.spans.end());
    station.inputs.resize(flight.spans.size() * sources.size());
    size_t first_row = 0;
    for (size_t i = 0; i < flight.spans.size() && !sources.empty(); ++i) {
      const Span& span = flight.spans[i];
      const std::span inputs = std::span(station.inputs).subspan(i * sources.size(), sources.size());
      std::ranges::transform(sources, inputs.begin(), [&](Port source) {
        if (!source.segment) return span.inputs[source.index];
        const size_t width = line_.stages[*source.segment].outputs[source.index].width;
        return InputRows{flight.outputs[*source.segment][source.index].rows.data() + first_row * width,
                         span.size()};
      });
      station.spans[i].inputs = inputs;
      first_row += span.size();
    }
    return station.spans;
  }

  /// An output's rows, joined from the flights from `first` on.
  std::span<const float> gather(size_t output, size_t first) {
    const Port port = line_.outputs[output];
    const auto rows_of = [&](size_t number) {
      return flight_at(number).outputs[port.segment.value()][port.index].rows;
    };
    if (first + 1 == started_) return rows_of(first);
    Floats& all = gathered_[output];
    all.clear();
    for (size_t number = first; number < started_; ++number)
      all.insert(all.end(), rows_of(number).begin(), rows_of(number).end());
    return all;
  }

  /// Runs stages on this thread until `count` flights have finished.
  void help_until(Lock& lock, size_t count) {
    while (finished_ < count) {
      if (!run_a_stage(lock)) has_landed_.wait(lock);
    }
    if (finished_ < started_) has_work_.notify_one();
  }

  void finish_all() {
    Lock lock(mutex_);
    help_until(lock, started_);
  }

  void change_page(PageChange change) {
    Lock lock(mutex_);
    if (finished_ < started_ && page_changes_.size() < most_page_changes)
      return page_changes_.push_back(change);
    help_until(lock, started_);
    for (const PipelineStage& stage : line_.stages) {
      for (const PageChange& earlier : page_changes_) earlier.apply_to(*stage.backend);
      change.apply_to(*stage.backend);
    }
    page_changes_.clear();
  }

  void work_until_stopped() {
    Lock lock(mutex_);
    while (!is_stopping_) {
      if (!run_a_stage(lock)) has_work_.wait(lock);
    }
  }

  void stop() {
    {
      const Lock lock(mutex_);
      is_stopping_ = true;
    }
    has_work_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  Pipeline line_;
  std::vector<Station> stations_;  // One for each stage.
  std::vector<Lane> lanes_;
  std::vector<Flight> flights_;  // A ring.
  Pieces pieces_;
  std::vector<Floats> gathered_;
  std::vector<std::span<const float>> outputs_;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_landed_;
  size_t started_ = 0;  // Flights, which finish in that order.
  size_t finished_ = 0;
  std::vector<PageChange> page_changes_;  // For the next flight.
  std::vector<Floats> spare_;
  std::exception_ptr error_;
  std::exception_ptr lasting_error_;  // From a batch whose run() had returned. All later ones fail with it.
  bool is_stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace

void append_state(const Backend& backend, int sequence, Floats& states) {
  Floats own;
  backend.save_state(sequence, own);
  states.push_back(std::bit_cast<float>(static_cast<uint32_t>(own.size())));
  states.insert(states.end(), own.begin(), own.end());
}

std::span<const float> restore_first_state(Backend& backend, int sequence, std::span<const float> states) {
  const auto length = std::bit_cast<uint32_t>(states.front());
  backend.restore_state(sequence, states.subspan(1, length));
  return states.subspan(1 + length);
}

std::unique_ptr<Backend> pipelined(Pipeline pipeline) {
  return std::make_unique<PipelineBackend>(std::move(pipeline));
}

}  // namespace norma::plan

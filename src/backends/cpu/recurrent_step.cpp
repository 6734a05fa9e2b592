#include "backends/cpu/recurrent_step.h"

#include <utility>

#include "plan/ngram_lookup.h"

namespace norma::cpu {
namespace {

/// Consecutive rows of a sequence, and where a node's values for them are.
struct Run {
  int first;
  int count;
  std::span<const Place> inputs;
  Place out;

  Columns input(size_t index, int column) const {
    return {inputs[index].row(first) + column, inputs[index].row_stride};
  }
  Columns output(int column) const { return {out.row(first) + column, out.row_stride}; }
};

/// A task is one part of the state of one span's sequence. Guesses advance a copy of it, and those that are
/// kept advance the state itself afterwards, from their saved inputs.
class RecurrentStep : public Step {
 public:
  RecurrentStep(Workspace& work, plan::NodeId id, int parts, size_t part_floats)
      : batch_(work.batch),
        scratch_(work.scratch),
        parts_(parts),
        part_floats_(part_floats),
        states_(work.states.add(part_floats * parts, work.options.sequences)),
        out_(work.places[id]) {
    first_rows_.reserve(work.options.sequences);
    const plan::Node& node = work.plan.nodes[id];
    for (const plan::NodeId input : node.inputs) inputs_.push_back(work.places[input]);
    if (work.trees == nullptr) return;
    for (const plan::NodeId input : node.inputs)
      saved_.push_back(work.trees->room(work.plan.nodes[input].width));
    work.scratch.reserve_per_thread(std::max<size_t>(part_floats, node.width) * sizeof(float));
    work.trees->add_state(parts, [this](const plan::Row& last, int part, int thread) {
      follow_path(last, part, state_of(last, part), saved_, {spare(thread)});
    });
  }

  int prepare() final {
    first_rows_.clear();
    for (const plan::Row& row : batch_.rows(plan::Rows::All)) {
      if (row.among_span == 0) first_rows_.push_back(&row);
    }
    return static_cast<int>(first_rows_.size()) * parts_;
  }

  void run(int first_task, int end_task, int thread) final {
    for (int task = first_task; task < end_task; ++task) {
      const plan::Row& first = *first_rows_[task / parts_];
      const int part = task % parts_;
      const auto guesses = static_cast<int>(first.span->parents.size());
      float* state = state_of(first, part);
      if (first.position == 0) std::fill_n(state, part_floats_, 0);
      advance(part, state, {first.among_all, first.span->size() - guesses, inputs_, out_});
      try_guesses({&first + 1, &first + 1 + guesses}, part, state, spare(thread));
    }
  }

 protected:
  const plan::Row& row_at(int index) const { return batch_.rows(plan::Rows::All)[index]; }

 private:
  virtual void advance(int part, float* state, const Run& rows) const = 0;

  float* state_of(const plan::Row& row, int part) const {
    return states_ + (static_cast<size_t>(row.span->sequence) * parts_ + part) * part_floats_;
  }

  float* spare(int thread) const { return reinterpret_cast<float*>(scratch_.of_thread(thread)); }

  void follow_path(const plan::Row& last, int part, float* state, std::span<const Place> inputs,
                   Place out) const {
    for_each_run(batch_, last,
                 [&](int first, int count) { advance(part, state, {first, count, inputs, out}); });
  }

  /// A guess that several paths share is computed for each, to the same bits.
  void try_guesses(std::span<const plan::Row> guesses, int part, const float* state, float* copy) const {
    for (const plan::Row& row : guesses) {
      for (size_t i = 0; row.among_span % parts_ == part && i < saved_.size(); ++i)
        std::copy_n(inputs_[i].row(row.among_all), saved_[i].row_stride, saved_[i].row(row.among_all));
      if (std::ranges::count(row.span->parents, row.among_span) > 0) continue;
      std::copy_n(state, part_floats_, copy);
      follow_path(row, part, copy, inputs_, out_);
    }
  }

  const plan::Batch& batch_;
  const Scratch& scratch_;
  int parts_;
  size_t part_floats_;
  float* states_;
  std::vector<Place> inputs_;
  std::vector<Place> saved_;
  Place out_;
  std::vector<const plan::Row*> first_rows_;
};

/// A part is a band of columns. Its state is the band's last rows, oldest first.
class ConvolutionStep final : public RecurrentStep {
 public:
  ConvolutionStep(Workspace& work, plan::NodeId id, const plan::CausalConv& op)
      : RecurrentStep(work, id, (work.plan.nodes[id].width + band - 1) / band, (op.taps - 1) * size_t{band}),
        kernels_(work.kernels),
        op_(op),
        width_(work.plan.nodes[id].width) {}

 private:
  static constexpr int band = 512;

  void advance(int part, float* state, const Run& rows) const override {
    const int first = part * band;
    const int size = std::min(band, width_ - first);
    const int remembered = op_.taps - 1;
    // Counts through the state's rows, and on into the span's.
    const auto input = [&](ptrdiff_t row) {
      return row < remembered ? state + row * band
                              : rows.inputs[0].row(rows.first + row - remembered) + first;
    };
    kernels_.recurrent.convolve({.tokens = rows.count,
                                 .taps = op_.taps,
                                 .size = size,
                                 .weights = &op_.weights[first],
                                 .tap_stride = static_cast<size_t>(width_),
                                 .earlier = {state, band},
                                 .x = rows.input(0, first),
                                 .out = rows.output(first)});
    for (int row = 0; row < remembered; ++row) std::copy_n(input(rows.count + row), size, input(row));
  }

  const Kernels& kernels_;
  const plan::CausalConv& op_;
  int width_;
};

/// A part is a head, so that threads wait for the disk together. Its state is the last tokens, latest first.
class NgramStep final : public RecurrentStep {
 public:
  NgramStep(Workspace& work, plan::NodeId id, const plan::EmbedNgrams& op)
      : RecurrentStep(work, id, static_cast<int>(op.heads.size()), op.multipliers.size() - 1),
        file_(work.plan.file.get()),
        op_(op),
        stored_(whole_lines(op.table.row_bytes()) * op.heads.size() * work.options.sequences) {}

 private:
  void advance(int part, float* earlier, const Run& rows) const override {
    const size_t size = op_.table.inputs;
    const size_t task = row_at(rows.first).span->sequence * op_.heads.size() + part;
    std::byte* stored = stored_.data() + task * whole_lines(op_.table.row_bytes());
    for (int index = rows.first; index < rows.first + rows.count; ++index) {
      read_ngram_row(op_.table, file_, next_ngram_row(op_, op_.heads[part], row_at(index), earlier), stored,
                     rows.out.row(index) + part * size);
    }
  }

  const gguf::File* file_;
  const plan::EmbedNgrams& op_;
  Memory stored_;  // A row as the file has it, for each part of each sequence.
};

/// A part is a band of columns. Its state is the Pool of this block and, if they overlap, that of the next.
class PoolingStep final : public RecurrentStep {
 public:
  PoolingStep(Workspace& work, plan::NodeId id, const plan::PoolBlocks& op)
      : RecurrentStep(work, id, (work.plan.nodes[id].width + pool_band - 1) / pool_band,
                      (op.overlaps ? 2 : 1) * sizeof(Pool) / sizeof(float)),
        pool_(work.kernels.compressed.pool),
        op_(op),
        width_(work.plan.nodes[id].width) {}

 private:
  void advance(int part, float* state, const Run& rows) const override {
    const int first = part * pool_band;
    const int size = std::min(pool_band, width_ - first);
    Pool* pools = reinterpret_cast<Pool*>(state);
    for (int row = rows.first; row < rows.first + rows.count; ++row) {
      const int place = row_at(row).position % op_.size;
      const float* bias = &op_.bias[op_.bias.size() / op_.size * place];
      const auto add = [&](int column, Pool& pool) {
        pool_(rows.inputs[0].row(row) + column, rows.inputs[1].row(row) + column, bias + column, size, pool);
      };
      add(op_.overlaps ? width_ + first : first, pools[0]);
      if (op_.overlaps) add(first, pools[1]);

      float* out = rows.out.row(row) + first;
      if (place == op_.size - 1) {
        for (int i = 0; i < size; ++i) out[i] = pools[0].sums[i] / pools[0].totals[i];
        pools[0] = op_.overlaps ? std::exchange(pools[1], {}) : Pool{};
      } else {
        std::fill_n(out, size, 0);
      }
    }
  }

  decltype(CompressedKernels::pool) pool_;
  const plan::PoolBlocks& op_;
  int width_;
};

/// A part is a value head.
class DeltaStep final : public RecurrentStep {
 public:
  DeltaStep(Workspace& work, plan::NodeId id, const plan::GatedDelta& op)
      : RecurrentStep(work, id, op.value_heads, op.head_size * round_up(op.head_size, state_strip)),
        kernels_(work.kernels),
        op_(op) {}

 private:
  void advance(int head, float* state, const Run& rows) const override {
    const int size = op_.head_size;
    const int key_head = head % op_.key_heads;
    kernels_.recurrent.delta_rule({.tokens = rows.count,
                                   .size = size,
                                   .epsilon = op_.epsilon,
                                   .decay = op_.decay[head],
                                   .decays_by_row = op_.decays_by_row,
                                   .lower_bound = op_.lower_bound,
                                   .queries = rows.input(0, key_head * size),
                                   .keys = rows.input(0, (op_.key_heads + key_head) * size),
                                   .values = rows.input(0, (2 * op_.key_heads + head) * size),
                                   .alpha = rows.input(1, op_.decays_by_row ? head * size : head),
                                   .beta = rows.input(2, head),
                                   .out = rows.output(head * size),
                                   .state = state});
  }

  const Kernels& kernels_;
  const plan::GatedDelta& op_;
};

/// A part is a head, or a strip of heads if they have one value each and decay by row.
class ScanStep final : public RecurrentStep {
 public:
  ScanStep(Workspace& work, plan::NodeId id, const plan::SelectiveScan& op)
      : RecurrentStep(work, id, (op.heads + heads_in_part(op) - 1) / heads_in_part(op), floats_in_part(op)),
        scan_(op.decays_by_row() ? work.kernels.recurrent.scan_strip : work.kernels.recurrent.scan_head),
        op_(op) {}

 private:
  static int heads_in_part(const plan::SelectiveScan& op) { return op.decays_by_row() ? state_strip : 1; }

  static size_t floats_in_part(const plan::SelectiveScan& op) {
    return op.state_size * round_up(op.head_size, state_strip) + (op.decays_by_row() ? 0 : state_strip);
  }

  void advance(int part, float* state, const Run& rows) const override {
    const int head = part * heads_in_part(op_);
    const int group = head / (op_.heads / op_.groups);
    const int first_b = op_.heads * op_.head_size + group * op_.state_size;
    scan_({.tokens = rows.count,
           .size = std::min(heads_in_part(op_), op_.heads - head) * op_.head_size,
           .state_size = op_.state_size,
           .decay = &op_.decay[head],
           .decay_stride = static_cast<size_t>(op_.heads),
           .skip = &op_.skip[head],
           .x = rows.input(0, head * op_.head_size),
           .b = rows.input(0, first_b),
           .c = rows.input(0, first_b + op_.groups * op_.state_size),
           .steps = rows.input(1, head),
           .out = rows.output(head * op_.head_size),
           .state = state});
  }

  void (*scan_)(const ScanPart&);
  const plan::SelectiveScan& op_;
};

/// A part is a head.
class LinearAttentionStep final : public RecurrentStep {
 public:
  LinearAttentionStep(Workspace& work, plan::NodeId id, const plan::LinearAttention& op)
      : RecurrentStep(work, id, op.heads, op.head_size * round_up(op.head_size, state_strip)),
        kernels_(work.kernels),
        size_(op.head_size) {}

 private:
  void advance(int head, float* state, const Run& rows) const override {
    const auto input = [&](size_t index) {
      return index < rows.inputs.size() ? rows.input(index, head * size_) : Columns{};
    };
    kernels_.recurrent.linear_attention({.tokens = rows.count,
                                         .size = size_,
                                         .queries = input(0),
                                         .keys = input(1),
                                         .values = input(2),
                                         .decays = input(3),
                                         .probes = input(4),
                                         .erasers = input(5),
                                         .out = rows.output(head * size_),
                                         .state = state});
  }

  const Kernels& kernels_;
  int size_;
};

}  // namespace

std::unique_ptr<Step> convolution_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<ConvolutionStep>(work, id, std::get<plan::CausalConv>(work.plan.nodes[id].op));
}

std::unique_ptr<Step> ngram_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<NgramStep>(work, id, std::get<plan::EmbedNgrams>(work.plan.nodes[id].op));
}

std::unique_ptr<Step> pooling_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<PoolingStep>(work, id, std::get<plan::PoolBlocks>(work.plan.nodes[id].op));
}

std::unique_ptr<Step> delta_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<DeltaStep>(work, id, std::get<plan::GatedDelta>(work.plan.nodes[id].op));
}

std::unique_ptr<Step> scan_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<ScanStep>(work, id, std::get<plan::SelectiveScan>(work.plan.nodes[id].op));
}

std::unique_ptr<Step> linear_attention_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<LinearAttentionStep>(work, id,
                                               std::get<plan::LinearAttention>(work.plan.nodes[id].op));
}

}  // namespace norma::cpu

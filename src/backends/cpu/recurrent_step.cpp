#include "backends/cpu/recurrent_step.h"

#include <utility>

#include "plan/ngram_lookup.h"

namespace norma::cpu {
namespace {

Columns columns_from(const Place& place, int row, int column) {
  return {place.row(row) + column, place.row_stride};
}

/// A task is one part of the state of one span's sequence.
class RecurrentStep : public Step {
 public:
  RecurrentStep(Workspace& work, int parts, size_t part_floats)
      : batch_(work.batch),
        parts_(parts),
        part_floats_(part_floats),
        states_(work.states.add(part_floats * parts, work.options.sequences)) {
    first_rows_.reserve(work.options.sequences);
  }

  int prepare() final {
    first_rows_.clear();
    for (const plan::Row& row : batch_.rows(plan::Rows::All)) {
      if (row.position == row.span->position) first_rows_.push_back(&row);
    }
    return static_cast<int>(first_rows_.size()) * parts_;
  }

  void run(int first_task, int end_task, int /*thread*/) final {
    for (int task = first_task; task < end_task; ++task) {
      const plan::Row& first = *first_rows_[task / parts_];
      const int part = task % parts_;
      float* state = states_ + (static_cast<size_t>(first.span->sequence) * parts_ + part) * part_floats_;
      if (first.position == 0) std::fill_n(state, part_floats_, 0);
      advance(part, state, first.among_all, first.span->size());
    }
  }

 protected:
  const plan::Row& row_at(int index) const { return batch_.rows(plan::Rows::All)[index]; }

 private:
  virtual void advance(int part, float* state, int first_row, int rows) const = 0;

  const plan::Batch& batch_;
  int parts_;
  size_t part_floats_;
  float* states_;
  std::vector<const plan::Row*> first_rows_;
};

/// A part is a band of columns. Its state is the band's last rows, oldest first.
class ConvolutionStep final : public RecurrentStep {
 public:
  ConvolutionStep(Workspace& work, const plan::Node& node, const plan::CausalConv& op, Place out)
      : RecurrentStep(work, (node.width + band - 1) / band, (op.taps - 1) * size_t{band}),
        kernels_(work.kernels),
        op_(op),
        width_(node.width),
        x_(work.places[node.inputs[0]]),
        out_(out) {}

 private:
  static constexpr int band = 512;

  void advance(int part, float* state, int first_row, int rows) const override {
    const int first = part * band;
    const int size = std::min(band, width_ - first);
    const int remembered = op_.taps - 1;
    // Counts through the state's rows, and on into the span's.
    const auto input = [&](ptrdiff_t row) {
      return row < remembered ? state + row * band : x_.row(first_row + row - remembered) + first;
    };
    kernels_.recurrent.convolve({.tokens = rows,
                                 .taps = op_.taps,
                                 .size = size,
                                 .weights = &op_.weights[first],
                                 .tap_stride = static_cast<size_t>(width_),
                                 .earlier = {state, band},
                                 .x = columns_from(x_, first_row, first),
                                 .out = columns_from(out_, first_row, first)});
    for (int row = 0; row < remembered; ++row) std::copy_n(input(rows + row), size, input(row));
  }

  const Kernels& kernels_;
  const plan::CausalConv& op_;
  int width_;
  Place x_;
  Place out_;
};

/// A part is a head, so that threads wait for the disk together. Its state is the last tokens, latest first.
class NgramStep final : public RecurrentStep {
 public:
  NgramStep(Workspace& work, const plan::EmbedNgrams& op, Place out)
      : RecurrentStep(work, static_cast<int>(op.heads.size()), op.multipliers.size() - 1),
        file_(work.plan.file.get()),
        op_(op),
        out_(out),
        stored_(whole_lines(op.table.row_bytes()) * op.heads.size() * work.options.sequences) {}

 private:
  void advance(int part, float* earlier, int first_row, int rows) const override {
    const size_t size = op_.table.inputs;
    const size_t task = row_at(first_row).span->sequence * op_.heads.size() + part;
    std::byte* stored = stored_.data() + task * whole_lines(op_.table.row_bytes());
    for (int index = first_row; index < first_row + rows; ++index) {
      read_ngram_row(op_.table, file_, next_ngram_row(op_, op_.heads[part], row_at(index), earlier), stored,
                     out_.row(index) + part * size);
    }
  }

  const gguf::File* file_;
  const plan::EmbedNgrams& op_;
  Place out_;
  Memory stored_;  // A row as the file has it, for each part of each sequence.
};

/// A part is a band of columns. Its state is the Pool of this block and, if they overlap, that of the next.
class PoolingStep final : public RecurrentStep {
 public:
  PoolingStep(Workspace& work, const plan::Node& node, const plan::PoolBlocks& op, Place out)
      : RecurrentStep(work, (node.width + pool_band - 1) / pool_band,
                      (op.overlaps ? 2 : 1) * sizeof(Pool) / sizeof(float)),
        pool_(work.kernels.compressed.pool),
        op_(op),
        width_(node.width),
        x_(work.places[node.inputs[0]]),
        gates_(work.places[node.inputs[1]]),
        out_(out) {}

 private:
  void advance(int part, float* state, int first_row, int rows) const override {
    const int first = part * pool_band;
    const int size = std::min(pool_band, width_ - first);
    Pool* pools = reinterpret_cast<Pool*>(state);
    for (int row = first_row; row < first_row + rows; ++row) {
      const int place = row_at(row).position % op_.size;
      const float* bias = &op_.bias[op_.bias.size() / op_.size * place];
      const auto add = [&](int column, Pool& pool) {
        pool_(x_.row(row) + column, gates_.row(row) + column, bias + column, size, pool);
      };
      add(op_.overlaps ? width_ + first : first, pools[0]);
      if (op_.overlaps) add(first, pools[1]);

      float* out = out_.row(row) + first;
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
  Place x_;
  Place gates_;
  Place out_;
};

/// A part is a value head.
class DeltaStep final : public RecurrentStep {
 public:
  DeltaStep(Workspace& work, const plan::Node& node, const plan::GatedDelta& op, Place out)
      : RecurrentStep(work, op.value_heads, op.head_size * round_up(op.head_size, state_strip)),
        kernels_(work.kernels),
        op_(op),
        qkv_(work.places[node.inputs[0]]),
        alpha_(work.places[node.inputs[1]]),
        beta_(work.places[node.inputs[2]]),
        out_(out) {}

 private:
  void advance(int head, float* state, int first_row, int rows) const override {
    const auto columns = [&](const Place& place, int first) { return columns_from(place, first_row, first); };
    const int size = op_.head_size;
    const int key_head = head % op_.key_heads;
    kernels_.recurrent.delta_rule({.tokens = rows,
                                   .size = size,
                                   .epsilon = op_.epsilon,
                                   .decay = op_.decay[head],
                                   .decays_by_row = op_.decays_by_row,
                                   .lower_bound = op_.lower_bound,
                                   .queries = columns(qkv_, key_head * size),
                                   .keys = columns(qkv_, (op_.key_heads + key_head) * size),
                                   .values = columns(qkv_, (2 * op_.key_heads + head) * size),
                                   .alpha = columns(alpha_, op_.decays_by_row ? head * size : head),
                                   .beta = columns(beta_, head),
                                   .out = columns(out_, head * size),
                                   .state = state});
  }

  const Kernels& kernels_;
  const plan::GatedDelta& op_;
  Place qkv_;
  Place alpha_;
  Place beta_;
  Place out_;
};

/// A part is a head, or a strip of heads if they have one value each and decay by row.
class ScanStep final : public RecurrentStep {
 public:
  ScanStep(Workspace& work, const plan::Node& node, const plan::SelectiveScan& op, Place out)
      : RecurrentStep(work, (op.heads + heads_in_part(op) - 1) / heads_in_part(op), floats_in_part(op)),
        scan_(op.decays_by_row() ? work.kernels.recurrent.scan_strip : work.kernels.recurrent.scan_head),
        op_(op),
        xbc_(work.places[node.inputs[0]]),
        steps_(work.places[node.inputs[1]]),
        out_(out) {}

 private:
  static int heads_in_part(const plan::SelectiveScan& op) { return op.decays_by_row() ? state_strip : 1; }

  static size_t floats_in_part(const plan::SelectiveScan& op) {
    return op.state_size * round_up(op.head_size, state_strip) + (op.decays_by_row() ? 0 : state_strip);
  }

  void advance(int part, float* state, int first_row, int rows) const override {
    const auto columns = [&](const Place& place, int first) { return columns_from(place, first_row, first); };
    const int head = part * heads_in_part(op_);
    const int group = head / (op_.heads / op_.groups);
    const int first_b = op_.heads * op_.head_size + group * op_.state_size;
    scan_({.tokens = rows,
           .size = std::min(heads_in_part(op_), op_.heads - head) * op_.head_size,
           .state_size = op_.state_size,
           .decay = &op_.decay[head],
           .decay_stride = static_cast<size_t>(op_.heads),
           .skip = &op_.skip[head],
           .x = columns(xbc_, head * op_.head_size),
           .b = columns(xbc_, first_b),
           .c = columns(xbc_, first_b + op_.groups * op_.state_size),
           .steps = columns(steps_, head),
           .out = columns(out_, head * op_.head_size),
           .state = state});
  }

  void (*scan_)(const ScanPart&);
  const plan::SelectiveScan& op_;
  Place xbc_;
  Place steps_;
  Place out_;
};

/// A part is a head.
class LinearAttentionStep final : public RecurrentStep {
 public:
  LinearAttentionStep(Workspace& work, const plan::Node& node, const plan::LinearAttention& op, Place out)
      : RecurrentStep(work, op.heads, op.head_size * round_up(op.head_size, state_strip)),
        kernels_(work.kernels),
        size_(op.head_size),
        out_(out) {
    for (const plan::NodeId input : node.inputs) inputs_.push_back(work.places[input]);
  }

 private:
  void advance(int head, float* state, int first_row, int rows) const override {
    const auto input = [&](size_t index) {
      return index < inputs_.size() ? columns_from(inputs_[index], first_row, head * size_) : Columns{};
    };
    kernels_.recurrent.linear_attention({.tokens = rows,
                                         .size = size_,
                                         .queries = input(0),
                                         .keys = input(1),
                                         .values = input(2),
                                         .decays = input(3),
                                         .probes = input(4),
                                         .erasers = input(5),
                                         .out = columns_from(out_, first_row, head * size_),
                                         .state = state});
  }

  const Kernels& kernels_;
  int size_;
  std::vector<Place> inputs_;
  Place out_;
};

}  // namespace

std::unique_ptr<Step> convolution_step(Workspace& work, plan::NodeId id) {
  const plan::Node& node = work.plan.nodes[id];
  return std::make_unique<ConvolutionStep>(work, node, std::get<plan::CausalConv>(node.op), work.places[id]);
}

std::unique_ptr<Step> ngram_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<NgramStep>(work, std::get<plan::EmbedNgrams>(work.plan.nodes[id].op),
                                     work.places[id]);
}

std::unique_ptr<Step> pooling_step(Workspace& work, plan::NodeId id) {
  const plan::Node& node = work.plan.nodes[id];
  return std::make_unique<PoolingStep>(work, node, std::get<plan::PoolBlocks>(node.op), work.places[id]);
}

std::unique_ptr<Step> delta_step(Workspace& work, plan::NodeId id) {
  const plan::Node& node = work.plan.nodes[id];
  return std::make_unique<DeltaStep>(work, node, std::get<plan::GatedDelta>(node.op), work.places[id]);
}

std::unique_ptr<Step> scan_step(Workspace& work, plan::NodeId id) {
  const plan::Node& node = work.plan.nodes[id];
  return std::make_unique<ScanStep>(work, node, std::get<plan::SelectiveScan>(node.op), work.places[id]);
}

std::unique_ptr<Step> linear_attention_step(Workspace& work, plan::NodeId id) {
  const plan::Node& node = work.plan.nodes[id];
  return std::make_unique<LinearAttentionStep>(work, node, std::get<plan::LinearAttention>(node.op),
                                               work.places[id]);
}

}  // namespace norma::cpu

#include "backends/cpu/product_step.h"

#include <numeric>

namespace norma::cpu {
namespace {

/// The most rows that are multiplied together. Their sums stay in the second-level cache.
constexpr int max_group_rows = 256;

/// Sorts a batch's slots by the matrix that each is multiplied by. A slot is one expert of one token.
/// Those that name the matrix after the last are in no group.
class SlotGroups {
 public:
  struct Group {
    int matrix;
    int first;
    int count;
  };

  SlotGroups(int max_slots, int matrices) : slots_(max_slots), ends_(matrices + 1) {
    groups_.reserve(matrices + max_slots / max_group_rows);
  }

  void sort(int slots, auto matrix_of) {
    std::ranges::fill(ends_, 0);
    for (int slot = 0; slot < slots; ++slot) ++ends_[matrix_of(slot)];
    std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), 0);
    for (int slot = 0; slot < slots; ++slot) {
      int& end = ends_[matrix_of(slot)];
      slots_[end] = slot;
      ++end;
    }

    groups_.clear();
    const int multiplied = ends_[ends_.size() - 2];
    idle_ = std::span(slots_).first(slots).subspan(multiplied);
    for (int matrix = 0, first = 0; first < multiplied; ++matrix) {
      for (int parts = (ends_[matrix] - first + max_group_rows - 1) / max_group_rows; parts > 0; --parts) {
        groups_.push_back({matrix, first, (ends_[matrix] - first) / parts});
        first += groups_.back().count;
      }
    }
  }

  std::span<const Group> groups() const { return groups_; }
  std::span<const int> idle() const { return idle_; }
  std::span<const int> slots(const Group& group) const {
    return std::span(slots_).subspan(group.first, group.count);
  }

 private:
  std::vector<int> slots_;
  std::vector<int> ends_;
  std::vector<Group> groups_;
  std::span<const int> idle_;
};

/// Which vectors of activations are multiplied in two parts: as bytes, and as the bytes of what those leave.
enum class Refinement { None, OfOutliers, All };

/// Q8_0 is too fine for one part. The logits of some models, such as GPT-2, are small beside the outliers
/// that their head is given.
Refinement refinement_for(const PackedMatrix& weights, const plan::Plan& plan) {
  if (weights.kernels.encoding.find_rest == nullptr) return Refinement::None;
  if (weights.source.type == gguf::TensorType::Q8_0) return Refinement::All;
  return weights.source.outputs == plan.vocabulary_size ? Refinement::OfOutliers : Refinement::None;
}

/// The activations in one encoding. With a refinement, the records of the rests follow those of the vectors.
struct Encoded {
  Encoding encoding;
  Refinement refinement;
  size_t records_at;             // In the shared scratch.
  std::vector<char> is_refined;  // For each vector, with a refinement.

  int parts() const { return refinement == Refinement::None ? 1 : 2; }
};

/// One MatMul or ExpertMatMul.
struct Factor {
  const PackedMatrix* weights;
  std::span<const float> scales;  // Empty, or one for each matrix.
  std::span<const float> bias;
  size_t encoded;  // Its index.
};

struct Output {
  Factor main;
  std::optional<Factor> gate;
  plan::Activation function;
  float* rows;

  /// With padding to whole strips.
  int panels() const { return main.weights->strips() * strip_panels; }
};

/// A task is one panel of one output, for one group of slots.
class ProductStep final : public Step {
 public:
  ProductStep(Workspace& work, const plan::ProductStage& stage, plan::Rows rows, RowStep& before)
      : work_(work),
        rows_(rows),
        shape_(*work.plan.nodes[stage.outputs[0].product].traits().weights),
        choices_(stage.inputs.size() > 1 ? std::optional(work.places[stage.inputs[1]]) : std::nullopt),
        slots_per_row_(choices_ ? work.plan.nodes[stage.inputs[1]].width / 2 : 1),
        vectors_per_row_(work.plan.nodes[stage.inputs[0]].width / shape_.inputs),
        groups_(work.options.batch_size * slots_per_row_, shape_.count) {
    for (const auto& [result, product, gate] : stage.outputs) {
      Output& output =
          outputs_.emplace_back(Output{.main = factor(work, product), .rows = work.places[result].data});
      if (gate) {
        output.gate = factor(work, *gate);
        output.function = std::get<plan::Glu>(work.plan.nodes[result].op).function;
      }
      panels_ += output.panels();
    }
    before.add([this, x = work.places[stage.inputs[0]]](const RowCursor& at) {
      encode(at(x), at.index, at.thread);
    });
  }

  int prepare() override {
    groups_.sort(work_.batch.count(rows_) * slots_per_row_, [this](int slot) {
      return choices_ ? static_cast<int>(choices_->row(slot / slots_per_row_)[slot % slots_per_row_]) : 0;
    });
    for (const Output& output : outputs_) {
      const size_t width = output.main.weights->source.outputs;
      for (const int slot : groups_.idle()) std::fill_n(output.rows + slot * width, width, 0);
    }
    return static_cast<int>(groups_.groups().size()) * panels_;
  }

  void run(int first_task, int end_task, int thread) override {
    for (int task = first_task; task < end_task;) {
      const Output* output = outputs_.data();
      int panel = task % panels_;
      for (; panel >= output->panels(); ++output) panel -= output->panels();
      const int tasks = std::min(end_task - task, strip_panels - panel % strip_panels);
      const int count = std::min(tasks, output->main.weights->panels - panel);
      if (count > 0) run_strip(*output, groups_.groups()[task / panels_], panel, count, thread);
      task += tasks;
    }
  }

  int grain() const override { return strip_panels; }

 private:
  int strip_size() const { return strip_panels * work_.kernels.panel_outputs; }
  size_t sums_floats() const { return size_t{2} * max_group_rows * strip_size(); }  // With room for rests.
  int vectors() const { return vectors_per_row_ * work_.batch.count(rows_); }

  /// Weights of different types share activations if they want the same encoding.
  Factor factor(Workspace& work, plan::NodeId id) {
    const plan::Op& op = work.plan.nodes[id].op;
    const PackedMatrix& weights = work.weights[*traits(op).weights];
    const Encoding encoding = weights.kernels.encoding;
    const Refinement refinement = refinement_for(weights, work.plan);
    const size_t index = std::ranges::find_if(encoded_,
                                              [&](const Encoded& known) {
                                                return known.encoding.encode == encoding.encode &&
                                                       known.refinement == refinement;
                                              }) -
                         encoded_.begin();
    if (index == encoded_.size()) {
      const size_t most = static_cast<size_t>(vectors_per_row_) * work.options.batch_size;
      encoded_.push_back({encoding, refinement, records_bytes_,
                          std::vector<char>(refinement == Refinement::None ? 0 : most)});
      const size_t chunks = (shape_.inputs + chunk_size - 1) / chunk_size;
      records_bytes_ += whole_lines(chunks * encoding.record_bytes * most * encoded_.back().parts());
    }
    work.scratch.reserve_shared(records_bytes_);
    work.scratch.reserve_per_thread(2 * sums_floats() * sizeof(float) + weights.scratch_bytes());
    work.scratch.reserve_per_thread(shape_.inputs * sizeof(float));

    if (const auto* plain = std::get_if<plan::MatMul>(&op))
      return {&weights, {&plain->scale, 1}, plain->bias, index};
    const auto& experts = std::get<plan::ExpertMatMul>(op);
    return {&weights, experts.scales, experts.bias, index};
  }

  /// All vectors' records of one chunk lie together, which is the order in which products read them.
  size_t chunk_stride(const Encoded& as) const { return as.encoding.record_bytes * vectors() * as.parts(); }

  std::byte* record(const Encoded& as, size_t vector) const {
    return work_.scratch.shared() + as.records_at + vector * as.encoding.record_bytes;
  }

  void encode(const float* x, size_t row, int thread) {
    auto* rest = reinterpret_cast<float*>(work_.scratch.of_thread(thread));
    for (size_t vector = row * vectors_per_row_; vector < (row + 1) * vectors_per_row_;
         ++vector, x += shape_.inputs) {
      for (Encoded& as : encoded_) {
        as.encoding.encode(x, shape_.inputs, record(as, vector), chunk_stride(as));
        if (as.refinement == Refinement::None) continue;
        const bool is_refined =
            as.refinement == Refinement::All || work_.kernels.rows.has_outliers(x, shape_.inputs);
        as.is_refined[vector] = static_cast<char>(is_refined);
        if (!is_refined) continue;
        as.encoding.find_rest(x, shape_.inputs, record(as, vector), chunk_stride(as), rest);
        as.encoding.encode(rest, shape_.inputs, record(as, vectors() + vector), chunk_stride(as));
      }
    }
  }

  void run_strip(const Output& output, const SlotGroups::Group& group, int panel, int panels,
                 int thread) const {
    const std::span<const int> slots = groups_.slots(group);
    int records[2 * max_group_rows];
    if (vectors_per_row_ == slots_per_row_) {
      std::ranges::copy(slots, records);
    } else {
      std::ranges::transform(slots, records, [this](int slot) { return slot / slots_per_row_; });
    }

    auto* sums = reinterpret_cast<float*>(work_.scratch.of_thread(thread));
    auto* unpacked = reinterpret_cast<std::byte*>(sums + 2 * sums_floats());
    const int first_output = panel * work_.kernels.panel_outputs;
    const int outputs = output.main.weights->source.outputs;
    const auto multiply = [&](const Factor& factor, float* into) {
      const Encoded& as = encoded_[factor.encoded];
      const auto for_each_rest = [&](auto body) {
        for (int i = 0; as.refinement != Refinement::None && i < group.count; ++i) {
          if (as.is_refined[records[i]] != 0) body(i);
        }
      };
      int count = group.count;
      for_each_rest([&](int i) { records[count++] = vectors() + records[i]; });
      std::fill_n(into, size_t(count) * strip_size(), 0);
      factor.weights->multiply(group.matrix, panel,
                               {.panel_count = panels,
                                .inputs = shape_.inputs,
                                .records = record(as, 0),
                                .chunk_stride = chunk_stride(as),
                                .rows = records,
                                .row_count = count,
                                .sums = into},
                               unpacked);
      const float* of_rest = into + size_t(group.count) * strip_size();
      for_each_rest([&](int i) {
        float* whole = into + size_t(i) * strip_size();
        work_.kernels.rows.add(whole, of_rest, whole, strip_size());
        of_rest += strip_size();
      });
      return ScaledSums{
          into, factor.scales.empty() ? 1 : factor.scales[group.matrix],
          factor.bias.empty() ? nullptr : &factor.bias[size_t(group.matrix) * outputs + first_output]};
    };

    const ScaledSums gate = output.gate ? multiply(*output.gate, sums + sums_floats()) : ScaledSums{};
    work_.kernels.finish({multiply(output.main, sums), output.gate ? &gate : nullptr, output.function,
                          std::min(panels * work_.kernels.panel_outputs, outputs - first_output),
                          slots.data(), group.count, output.rows + first_output,
                          static_cast<size_t>(outputs)});
  }

  const Workspace& work_;
  plan::Rows rows_;
  plan::Matrix shape_;  // Its inputs and count are those of every factor.
  std::optional<Place> choices_;
  int slots_per_row_;
  int vectors_per_row_;  // Of activations: one, or one for each slot.
  SlotGroups groups_;
  std::vector<Output> outputs_;
  int panels_ = 0;
  std::vector<Encoded> encoded_;
  size_t records_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Step> product_step(Workspace& work, const plan::ProductStage& stage, plan::Rows rows,
                                   RowStep& before) {
  return std::make_unique<ProductStep>(work, stage, rows, before);
}

}  // namespace norma::cpu

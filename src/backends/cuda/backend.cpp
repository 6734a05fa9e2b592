#include "backends/cuda/backend.h"

#include <algorithm>

#include "backends/cuda/outputs.h"
#include "backends/cuda/workspace.h"
#include "base/error.h"
#include "base/match.h"
#include "base/number.h"
#include "plan/passes.h"

namespace norma::cuda {
namespace {

/// Larger batches take long enough to hide their launches, and seldom repeat a shape.
constexpr int most_rows_in_graph = 64;
constexpr size_t most_graphs = 256;

class CudaBackend final : public plan::Backend {
 public:
  /// With no runtime it cannot run, but knows its footprint.
  CudaBackend(std::shared_ptr<Runtime> runtime, plan::Plan plan, const plan::BackendOptions& options)
      : runtime_(std::move(runtime)),
        plan_(plan::drop_unwanted_rows(std::move(plan))),
        stages_(stages_of(plan_)),
        work_(runtime_.get(), plan_, stages_, options),
        outputs_(work_) {
    for (const Stage& stage : stages_.stages) {
      steps_.push_back(match(
          stage.work, [&](const plan::RowStage& work) { return row_step(work_, stage.rows, work); },
          [&](const FusedProduct& work) { return product_step(work_, stage.rows, work); },
          [&](const plan::SequenceStage& work) { return sequence_step(work_, work.node); }));
    }
    work_.allocate_scratch();
  }

  uint64_t bytes() const { return work_.arena.bytes(); }

  uint64_t bytes_on(const DeviceInfo& device) const {
    constexpr int grains_for_graphs = 32;
    const size_t caches = 2 * work_.caches().size() + work_.block_caches().size();
    return work_.arena.bytes_on(device.grain) + (caches + grains_for_graphs) * (device.grain - 1);
  }

  uint64_t page_bytes() const {
    uint64_t bytes = 0;
    for (const auto& [id, cache] : work_.caches())
      bytes += cache.heads * (cache.keys.head_bytes + cache.values.head_bytes);
    for (const auto& [id, blocks] : work_.block_caches()) bytes += blocks.page_bytes();
    return bytes;
  }

  plan::Outputs run(std::span<const plan::Span> batch) override {
    Shape shape = work_.batch.upload(*runtime_, batch);
    shape.best_only = shape.best_only && outputs_.is_worth_selecting();
    const int rows = shape.of(plan::Rows::All).count;
    if (rows > most_rows_in_graph) {
      launch_all(shape);
    } else if (rows > 0) {
      launch_as_a_graph(shape);
    }
    return outputs_.download(shape, *runtime_);
  }

  void copy_page(int from, int to) override {
    for (const auto& [id, cache] : work_.caches()) {
      for (const CachePart& part : {cache.keys, cache.values}) {
        if (part.size == 0) continue;
        runtime_->copy(Direction::WithinDevice, cache.head_of(part, to, 0), cache.head_of(part, from, 0),
                       cache.heads * part.head_bytes);
      }
    }
    for (const auto& [id, blocks] : work_.block_caches()) {
      runtime_->copy(Direction::WithinDevice, blocks.row(to * blocks.in_page),
                     blocks.row(from * blocks.in_page), blocks.page_bytes());
    }
  }

  /// Every page is allocated at the start.
  void release_page(int /*page*/, plan::PagePart /*part*/) override {}

  void save_state(int sequence, plan::Floats& state) const override { work_.save_state(sequence, state); }
  void restore_state(int sequence, std::span<const float> state) override {
    work_.restore_state(sequence, state);
  }

 private:
  void launch_all(const Shape& shape) const {
    for (const auto& [rope, kernel] : work_.turns())
      runtime_->launch({{shape.of(plan::Rows::All).count}, threads_for(2 * kernel.out.width), 0, kernel});
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (shape.of(stages_.stages[i].rows).count > 0) steps_[i](shape, *runtime_);
    }
    outputs_.launch(shape, *runtime_);
  }

  void launch_as_a_graph(const Shape& shape) {
    try {
      graph_for(shape).launch();
    } catch (const CaptureInterrupted&) {  // Nothing has run, and the next such step captures again.
      launch_all(shape);
    }
  }

  Graph& graph_for(const Shape& shape) {
    if (const auto known = graphs_.find(shape); known != graphs_.end()) return *known->second;
    if (graphs_.size() == most_graphs) graphs_.clear();
    return *graphs_.emplace(shape, runtime_->capture([&] { launch_all(shape); })).first->second;
  }

  std::shared_ptr<Runtime> runtime_;
  plan::Plan plan_;
  Stages stages_;
  Workspace work_;
  Outputs outputs_;
  std::vector<Step> steps_;  // One for each stage.
  std::map<Shape, std::unique_ptr<Graph>> graphs_;
};

plan::BackendOptions without_pages(plan::BackendOptions options) {
  options.pages = 0;
  return options;
}

}  // namespace

DeviceInfo first_device() { return open_runtime()->device(); }

plan::Footprint footprint(const plan::Plan& plan, const plan::BackendOptions& options) {
  const CudaBackend counted(nullptr, plan, without_pages(options));
  return {.weights = counted.bytes(), .page = counted.page_bytes()};
}

plan::Footprint footprint_on(const DeviceInfo& device, const plan::Plan& plan,
                             const plan::BackendOptions& options) {
  const CudaBackend counted(nullptr, plan, without_pages(options));
  return {.weights = counted.bytes_on(device), .page = counted.page_bytes()};
}

std::unique_ptr<plan::Backend> compile_on(std::shared_ptr<Runtime> runtime, plan::Plan plan,
                                          const plan::BackendOptions& options) {
  const plan::Footprint bytes = cuda::footprint(plan, options);
  const DeviceInfo& device = runtime->device();
  if (bytes.weights + bytes.page * options.pages > device.free_memory) {
    throw OutOfMemory(fmt::format(
        "the model needs {} MiB of GPU memory and its KV cache {} MiB, but {} has {} MiB free; lower -ngl or "
        "-c",
        mebibytes(bytes.weights), mebibytes(bytes.page * options.pages), device.name,
        mebibytes(device.free_memory)));
  }
  return std::make_unique<CudaBackend>(std::move(runtime), std::move(plan), options);
}

}  // namespace norma::cuda

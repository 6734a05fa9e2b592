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
  CudaBackend(std::shared_ptr<Runtime> runtime, plan::Plan plan, const plan::BackendOptions& options,
              std::shared_ptr<SharedBuffers> shared = {})
      : runtime_(std::move(runtime)),
        shared_(std::move(shared)),
        plan_(plan::drop_unwanted_rows(std::move(plan))),
        stages_(stages_of(plan_)),
        work_(runtime_.get(), plan_, stages_, options, shared_ ? shared_->data : nullptr),
        outputs_(work_) {
    for (const Stage& stage : stages_.stages) {
      steps_.push_back(match(
          stage.work, [&](const plan::RowStage& work) { return row_step(work_, stage.rows, work); },
          [&](const FusedProduct& work) { return product_step(work_, stage.rows, work); },
          [&](const plan::SequenceStage& work) { return sequence_step(work_, work.node); }));
    }
    work_.allocate_scratch();
  }

  const Arena& arena() const { return work_.arena; }

  /// Together, the graphs of back ends that share buffers are as large as a whole model's.
  plan::Footprint footprint_in(uint64_t grain) const {
    constexpr int grains_for_graphs = 32;
    const size_t caches = 2 * work_.caches().size() + work_.block_caches().size();
    const uint64_t lasting = arena().lasting_bytes_on(grain);
    const uint64_t buffers =
        std::max(arena().bytes_on(grain) - lasting, arena().buffer_bytes()) + grains_for_graphs * (grain - 1);
    return {.weights = lasting + caches * (grain - 1) + buffers,
            .page = page_bytes(),
            .windowed = work_.windows.page_bytes(),
            .window = work_.windows.window(),
            .buffers = buffers};
  }

  uint64_t page_bytes() const {
    uint64_t bytes = 0;
    for (const auto& [id, cache] : work_.caches())
      bytes += cache.heads * (cache.keys.head_bytes + cache.values.head_bytes);
    for (const auto& [id, blocks] : work_.block_caches()) bytes += blocks.page_bytes();
    return bytes;
  }

  plan::Outputs run(std::span<const plan::Span> batch) override {
    work_.windows.prepare(*runtime_, batch);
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
    work_.windows.copy_page(*runtime_, from, to);
    for (const auto& [id, cache] : work_.caches()) {
      for (const CachePart& part : {cache.keys, cache.values}) {
        if (part.size == 0 || cache.is_in_slots) continue;
        runtime_->copy(Direction::WithinDevice, cache.head_of(part, to, 0), cache.head_of(part, from, 0),
                       cache.heads * part.head_bytes);
      }
    }
    for (const auto& [id, blocks] : work_.block_caches()) {
      runtime_->copy(Direction::WithinDevice, blocks.row(to * blocks.in_page),
                     blocks.row(from * blocks.in_page), blocks.page_bytes());
    }
  }

  /// The rest of every page is allocated at the start.
  void release_page(int page, plan::PagePart /*part*/) override { work_.windows.release_page(page); }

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
  std::shared_ptr<SharedBuffers> shared_;
  plan::Plan plan_;
  Stages stages_;
  Workspace work_;
  Outputs outputs_;
  std::vector<Step> steps_;  // One for each stage.
  std::map<Shape, std::unique_ptr<Graph>> graphs_;
};

void check_room(const DeviceInfo& device, const plan::Footprint& bytes, const plan::BackendOptions& options) {
  const uint64_t needed = bytes.with_pages(options.pages, options);
  if (needed <= device.free_memory) return;
  throw OutOfMemory(
      fmt::format("the model needs {} MiB of GPU memory and its KV cache {} MiB, but {} has {} MiB free; "
                  "lower -ngl or -c",
                  mebibytes(bytes.weights), mebibytes(needed - bytes.weights), device.name,
                  mebibytes(device.free_memory)));
}

}  // namespace

plan::Footprint footprint(const plan::Plan& plan, const plan::BackendOptions& options) {
  const CudaBackend counted(nullptr, plan, without_pages(options));
  plan::Footprint bytes = counted.footprint_in(1);
  bytes.weights = counted.arena().bytes();
  return bytes;
}

plan::Footprint footprint_on(const DeviceInfo& device, const plan::Plan& plan,
                             const plan::BackendOptions& options) {
  return CudaBackend(nullptr, plan, without_pages(options)).footprint_in(device.grain);
}

std::unique_ptr<plan::Backend> compile_on(std::shared_ptr<Runtime> runtime, plan::Plan plan,
                                          const plan::BackendOptions& options) {
  check_room(runtime->device(), cuda::footprint(plan, options), options);
  return std::make_unique<CudaBackend>(std::move(runtime), std::move(plan), options);
}

std::vector<std::unique_ptr<plan::Backend>> compile_together_on(const std::shared_ptr<Runtime>& runtime,
                                                                std::vector<plan::Plan> plans,
                                                                const plan::BackendOptions& options) {
  plan::Footprint all{};
  for (const plan::Plan& plan : plans)
    all.add(CudaBackend(nullptr, plan, without_pages(options)).footprint_in(1));
  check_room(runtime->device(), all, options);
  const auto shared = std::make_shared<SharedBuffers>(runtime, all.buffers);
  std::vector<std::unique_ptr<plan::Backend>> backends;
  backends.reserve(plans.size());
  for (plan::Plan& plan : plans)
    backends.push_back(std::make_unique<CudaBackend>(runtime, std::move(plan), options, shared));
  return backends;
}

}  // namespace norma::cuda

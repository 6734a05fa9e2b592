#include "backends/vulkan/backend.h"

#include "backends/vulkan/driver/stream.h"
#include "backends/vulkan/steps.h"
#include "base/error.h"
#include "base/match.h"
#include "base/number.h"
#include "plan/passes.h"

namespace norma::vulkan {
namespace {

constexpr size_t most_recordings = 64;

/// A product's vectors are staged by the launch of the row ops before it.
std::vector<Step> steps_of(Workspace& work, const gpu::Stages& stages) {
  std::vector<Step> steps;
  std::optional<RowChains> chains;
  const auto end_chains = [&] {
    if (chains) steps.push_back(chains->step());
    chains.reset();
  };
  for (const gpu::Stage& stage : stages.stages) {
    if (!std::holds_alternative<gpu::FusedProduct>(stage.work) || (chains && chains->rows() != stage.rows))
      end_chains();
    match(
        stage.work,
        [&](const plan::RowStage& rows) { chains.emplace(work, stage.rows).add_nodes(rows.nodes); },
        [&](const gpu::FusedProduct& product) {
          Step step = product_step(work, product, chains ? *chains : chains.emplace(work, stage.rows));
          end_chains();
          steps.push_back(std::move(step));
        },
        [&](const plan::SequenceStage& sequence) { steps.push_back(sequence_step(work, sequence.node)); });
  }
  end_chains();
  return steps;
}

class VulkanBackend final : public plan::Backend {
 public:
  /// With no stream it cannot run, but knows its footprint.
  VulkanBackend(std::shared_ptr<Stream> stream, const Abilities& abilities, plan::Plan plan,
                const plan::BackendOptions& options, std::shared_ptr<gpu::SharedBuffers> shared = {})
      : stream_(std::move(stream)),
        shared_(std::move(shared)),
        plan_(plan::drop_unwanted_rows(std::move(plan))),
        stages_(gpu::stages_of(plan_)),
        work_(stream_.get(), abilities, plan_, stages_, options, shared_ ? shared_->data : nullptr),
        steps_(steps_of(work_, stages_)),
        copies_(plan_.outputs.size()),
        outputs_(plan_.outputs.size()) {
    work_.scratch.allocate(work_.arena);
  }

  ~VulkanBackend() override {
    if (stream_) stream_->settle();
  }

  uint64_t buffer_bytes() const { return work_.arena.buffer_bytes(); }

  plan::Footprint footprint() const {
    const uint64_t bytes = work_.arena.bytes_on(Heap::alignment);
    const uint64_t unused =
        std::min<uint64_t>(bytes, Heap::largest_block + bytes / 16) + Heap::largest_in_block;
    // Back ends that share a stream also share its last block.
    plan::Footprint counted{.weights = bytes + unused, .buffers = buffer_bytes() + unused - bytes / 16};
    for (const auto& [id, cache] : work_.caches()) counted.page += cache.page_bytes + sizeof(shader::Address);
    return counted;
  }

  plan::Outputs run(std::span<const plan::Span> batch) override {
    Shape shape = work_.batch.upload(*stream_, batch);
    shape.best_only = false;
    stream_->replay(recording_for(shape));
    for (size_t port = 0; port < outputs_.size(); ++port) {
      const Place place = work_.place(plan_.outputs[port].node);
      const size_t rows = shape.of(plan_.outputs[port].rows).count;
      const std::span<float> copy = copies_[port].resized<float>(*stream_, rows * place.width);
      stream_->copy(gpu::Direction::ToHost, copy.data(), place.data, copy.size_bytes());
      outputs_[port] = copy;
    }
    stream_->wait();
    return outputs_;
  }

  void copy_page(int from, int to) override {
    for (const auto& [id, cache] : work_.caches())
      stream_->copy(gpu::Direction::WithinDevice, cache.pages[to], cache.pages[from], cache.page_bytes);
  }

  /// Every page is allocated at the start.
  void release_page(int /*page*/, plan::PagePart /*part*/) override {}

  void save_state(int sequence, plan::Floats& state) const override { work_.save_state(sequence, state); }
  void restore_state(int sequence, std::span<const float> state) override {
    work_.restore_state(sequence, state);
  }

 private:
  const Commands& recording_for(const Shape& shape) {
    if (const auto known = recordings_.find(shape); known != recordings_.end()) return *known->second;
    if (recordings_.size() == most_recordings) {
      stream_->wait();
      recordings_.clear();
    }
    std::vector<Launch> launches;
    for (const Step& step : steps_) {
      if (const int rows = shape.of(step.rows).count; rows > 0) step.add_launches(shape, rows, launches);
    }
    for (Launch& launch : launches) launch.push.scratch = work_.scratch.as<std::byte>();
    return *recordings_.emplace(shape, stream_->record(launches)).first->second;
  }

  std::shared_ptr<Stream> stream_;
  std::shared_ptr<gpu::SharedBuffers> shared_;
  plan::Plan plan_;
  gpu::Stages stages_;
  Workspace work_;
  std::vector<Step> steps_;
  std::vector<gpu::PinnedBuffer> copies_;  // Of each output.
  std::vector<std::span<const float>> outputs_;
  std::map<Shape, std::unique_ptr<Commands>> recordings_;
};

}  // namespace

plan::Footprint footprint(const Abilities& abilities, const plan::Plan& plan,
                          const plan::BackendOptions& options) {
  return VulkanBackend(nullptr, abilities, plan, gpu::without_pages(options)).footprint();
}

std::unique_ptr<plan::Backend> compile_on(std::shared_ptr<Context> context, const Abilities& abilities,
                                          plan::Plan plan, const plan::BackendOptions& options) {
  std::vector<plan::Plan> only;
  only.push_back(std::move(plan));
  return std::move(compile_together_on(std::move(context), abilities, std::move(only), options).front());
}

std::vector<std::unique_ptr<plan::Backend>> compile_together_on(std::shared_ptr<Context> context,
                                                                const Abilities& abilities,
                                                                std::vector<plan::Plan> plans,
                                                                const plan::BackendOptions& options) {
  const std::string name = context->adapter().identity.name;
  const auto stream = std::make_shared<Stream>(std::move(context), abilities);
  plan::Footprint bytes{};
  uint64_t buffer_bytes = 0;
  for (const plan::Plan& plan : plans) {
    const VulkanBackend counted(nullptr, abilities, plan, gpu::without_pages(options));
    bytes.add(counted.footprint());
    buffer_bytes = std::max(buffer_bytes, counted.buffer_bytes());
  }
  if (bytes.weights + bytes.page * options.pages > stream->free_memory()) {
    throw plan::OutOfMemory(
        fmt::format("the model needs {} MiB of GPU memory and its KV cache {} MiB, but the {} has {} MiB "
                    "free; lower -ngl or -c",
                    mebibytes(bytes.weights), mebibytes(bytes.page * options.pages), name,
                    mebibytes(stream->free_memory())));
  }
  try {
    const auto shared = plans.size() > 1 && buffer_bytes <= abilities.largest_buffer
                            ? std::make_shared<gpu::SharedBuffers>(stream, buffer_bytes)
                            : nullptr;
    std::vector<std::unique_ptr<plan::Backend>> backends;
    backends.reserve(plans.size());
    for (plan::Plan& plan : plans)
      backends.push_back(
          std::make_unique<VulkanBackend>(stream, abilities, std::move(plan), options, shared));
    return backends;
  } catch (const plan::OutOfMemory& error) {
    throw plan::OutOfMemory(fmt::format("{}: {}", name, error.what()));
  }
}

}  // namespace norma::vulkan

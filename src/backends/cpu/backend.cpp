#include "backends/cpu/backend.h"

#include "backends/cpu/attention_step.h"
#include "backends/cpu/isa.h"
#include "backends/cpu/node_work.h"
#include "backends/cpu/product_step.h"
#include "backends/cpu/profile.h"
#include "backends/cpu/residency.h"
#include "backends/cpu/turns.h"
#include "base/match.h"
#include "base/os/machine.h"
#include "plan/passes.h"

namespace norma::cpu {
namespace {

class CpuBackend final : public plan::Backend {
 public:
  CpuBackend(const Kernels& kernels, std::shared_ptr<ThreadPool> pool, std::shared_ptr<Buffers> buffers,
             plan::Plan plan, const plan::BackendOptions& options)
      : plan_(plan::drop_unwanted_rows(std::move(plan))),
        schedule_(plan::fuse(plan_)),
        pool_(std::move(pool)),
        buffers_(std::move(buffers)),
        work_{plan_,
              options,
              kernels,
              Weights(plan_, kernels, *pool_, options),
              KvCache(plan_, kernels.attention, options),
              Places(plan_, schedule_, options, *buffers_),
              plan::Batch(plan_, options.batch_size),
              Rotations(options.batch_size)},
        outputs_(plan_.outputs.size()) {
    if (can_run_trees(plan_)) {
      keeping_ = std::make_unique<Trees>(work_.batch);
      work_.trees = static_cast<Trees*>(keeping_.get());
    }
    RowStep* rows = &add_row_step(plan::Rows::All);
    rows->add([this](const RowCursor& at) { work_.rotations.compute(at.row); });
    for (const plan::Stage& stage : schedule_.stages) {
      match(
          stage.work,
          [&](const plan::RowStage& work) {
            rows = &add_row_step(stage.rows);
            for (const plan::NodeId id : work.nodes) rows->add(std::get<RowAction>(work_for(work_, id)));
          },
          [&](const plan::ProductStage& work) {
            steps_.push_back(product_step(work_, work, stage.rows, *rows));
          },
          [&](const plan::SequenceStage& work) {
            steps_.push_back(std::get<std::unique_ptr<Step>>(work_for(work_, work.node)));
            if (work_.trees != nullptr && std::holds_alternative<plan::Attention>(plan_.nodes[work.node].op))
              steps_.push_back(branches_step(*steps_.back()));
          });
      if (options.profile != nullptr) steps_.push_back(checkpoint_step(work_, stage));
    }
    work_.scratch.allocate(options.threads, *buffers_);
  }

  plan::Outputs run(std::span<const plan::Span> batch) override {
    if (has_run_) work_.weights.pack_more();
    has_run_ = true;
    work_.batch.assign(batch);
    if (work_.options.profile != nullptr) work_.options.profile->start();
    run_steps();
    std::ranges::transform(plan_.outputs, outputs_.begin(), [this](const plan::Output& output) {
      const Place& place = work_.places[output.node];
      return std::span<const float>(place.row(0), place.row(work_.batch.count(output.rows)));
    });
    return outputs_;
  }

  bool takes_trees() const override { return work_.trees != nullptr; }

  void keep(std::span<const int> last) override {
    if (work_.trees->choose(last)) pool_->run({&keeping_, 1});
  }

  void copy_page(int from, int to) override { work_.cache.copy_page(from, to); }
  void release_page(int page, plan::PagePart part) override { work_.cache.release_page(page, part); }
  std::optional<plan::HostPage> host_page(int page) override { return work_.cache.host_page(page); }
  void save_state(int sequence, std::vector<float>& state) const override {
    work_.states.save(sequence, state);
  }
  void restore_state(int sequence, std::span<const float> state) override {
    work_.states.restore(sequence, state);
  }

  plan::HostWeights host_weights() const override { return work_.weights.in_host(); }

 private:
  void run_steps() {
    if (!work_.options.between_turns) return pool_->run(steps_);
    constexpr std::chrono::milliseconds turn(30);  // About as long as a stream takes for a token.
    run_in_turns(*pool_, steps_, work_.options.between_turns, turn);
  }

  RowStep& add_row_step(plan::Rows rows) {
    return static_cast<RowStep&>(*steps_.emplace_back(std::make_unique<RowStep>(work_.batch, rows)));
  }

  plan::Plan plan_;
  plan::Schedule schedule_;
  std::shared_ptr<ThreadPool> pool_;
  std::shared_ptr<Buffers> buffers_;
  Workspace work_;
  std::vector<std::unique_ptr<Step>> steps_;
  std::unique_ptr<Step> keeping_;
  std::vector<std::span<const float>> outputs_;
  bool has_run_ = false;
};

}  // namespace

Device::Device() : Device(default_kernels()) {}

uint64_t Device::free_memory() const { return os::usable_memory(); }

plan::Footprint Device::footprint(const plan::Plan& plan, const plan::BackendOptions& options) const {
  plan::Footprint bytes = plan::footprint(plan, options);
  bytes.weights += choose_residency(plan, kernels_, {}).packed_bytes -
                   choose_residency(plan, kernels_, {.packed = 0}).file_bytes;
  return bytes;
}

std::unique_ptr<plan::Backend> Device::compile(plan::Plan plan, const plan::BackendOptions& options) {
  std::vector<plan::Plan> only;
  only.push_back(std::move(plan));
  return std::move(compile_together(std::move(only), options).front());
}

std::vector<std::unique_ptr<plan::Backend>> Device::compile_together(std::vector<plan::Plan> plans,
                                                                     const plan::BackendOptions& options) {
  if (!pool_) pool_ = std::make_shared<ThreadPool>(options.threads);
  plan::BackendOptions shared = options;
  shared.threads = pool_->size();
  const auto buffers = std::make_shared<Buffers>();
  std::vector<std::unique_ptr<plan::Backend>> backends;
  for (plan::Plan& plan : plans) {
    buffers->start_again();
    backends.push_back(std::make_unique<CpuBackend>(kernels_, pool_, buffers, std::move(plan), shared));
    for (const auto packed : backends.back()->host_weights().packed) shared.weight_memory.take(packed.size());
  }
  return backends;
}

std::unique_ptr<plan::Backend> compile(plan::Plan plan, const plan::BackendOptions& options) {
  return Device().compile(std::move(plan), options);
}

}  // namespace norma::cpu

#include "backends/cpu/profile.h"

#include <cstring>
#include <functional>

#include "backends/cpu/isa.h"
#include "backends/cpu/workspace.h"
#include "base/match.h"
#include "gguf/layer_name.h"
#include "plan/footprint.h"

namespace norma::cpu {
namespace {

using Work = plan::Profile::Work;

class Checkpoint final : public Step {
 public:
  Checkpoint(const Workspace& work, const plan::Stage& stage) : work_(work), stage_(stage) {
    const auto add = [this](plan::NodeId id) {
      nodes_.push_back(&work_.plan.nodes[id]);
      name_.append(name_.empty() ? "" : " ").append(gguf::LayerName(nodes_.back()->name).site);
    };
    match(
        stage.work, [&](const plan::RowStage&) { name_ = "norms, RoPE and other row work"; },
        [&](const plan::SequenceStage& sequence) { add(sequence.node); },
        [&](const plan::ProductStage& products) {
          for (const auto& output : products.outputs) {
            if (output.gate) add(*output.gate);
            add(output.product);
          }
        });
  }

  int prepare() override {
    Work done;
    for (const plan::Node* node : nodes_) {
      if (const plan::Matrix* weights = node->traits().weights) count_product(*node, *weights, done);
      if (const auto* op = std::get_if<plan::Attention>(&node->op)) count_attention(*node, *op, done);
      if (std::holds_alternative<plan::FullAttention>(node->op)) count_full_attention(*node, done);
    }
    work_.options.profile->note(name_, done);
    return 0;
  }

  void run(int, int, int) override {}

 private:
  /// It takes the slots of a batch to choose different experts while they can.
  void count_product(const plan::Node& node, const plan::Matrix& weights, Work& done) const {
    const int slots = work_.batch.count(stage_.rows) * (node.width / weights.outputs);
    done.products += static_cast<double>(slots) * weights.inputs * weights.outputs;
    done.bytes += static_cast<double>(weights.row_bytes()) * weights.outputs * std::min(slots, weights.count);
  }

  void count_attention(const plan::Node& node, const plan::Attention& op, Work& done) const {
    const auto shape = std::get<plan::StoreKv>(work_.plan.input(node, 1).op);
    const auto [heads, key_size, value_size] = shape;
    const int most = match(
        op.mask, [&](auto) { return work_.options.context; }, [](plan::Window window) { return window.size; },
        [&](plan::RankedBlocks blocks) {
          return work_.plan.input(node, 2).width / shape.heads * blocks.size;
        },
        [&](plan::Selected) { return work_.plan.input(node, 2).width; });
    const uint64_t entry_bytes =
        heads * plan::cache_form(work_.plan, node.inputs[1], work_.options).bytes(shape);
    const plan::Span* previous = nullptr;
    for (const plan::Row& row : work_.batch.rows(stage_.rows)) {
      const double keys = std::min(row.position + 1, most);
      done.products += keys * op.heads * (key_size + value_size);
      done.bytes += (row.span == previous ? 1 : keys) * static_cast<double>(entry_bytes);
      previous = row.span;
    }
  }

  void count_full_attention(const plan::Node& node, Work& done) const {
    const int radius = std::get<plan::FullAttention>(node.op).radius.value_or(work_.options.context);
    for (const plan::Row& row : work_.batch.rows(stage_.rows)) {
      const int keys = std::min(row.position, radius) + 1 + std::min(row.last_key - row.position, radius);
      done.products += 2.0 * node.width * keys;
    }
  }

  const Workspace& work_;
  const plan::Stage& stage_;
  std::vector<const plan::Node*> nodes_;
  std::string name_;
};

class Trial final : public Step {
 public:
  Trial(int tasks, std::function<void(int)> task) : tasks_(tasks), task_(std::move(task)) {}

  int prepare() override { return tasks_; }
  void run(int first_task, int end_task, int) override {
    for (int task = first_task; task < end_task; ++task) task_(task);
  }

 private:
  int tasks_;
  std::function<void(int)> task_;
};

double shortest_seconds(ThreadPool& pool, int tasks, int trials, std::function<void(int)> task) {
  const std::unique_ptr<Step> steps[] = {std::make_unique<Trial>(tasks, std::move(task))};
  auto shortest = std::chrono::duration<double>::max();
  for (int trial = 0; trial < trials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    pool.run(steps);
    shortest = std::min<std::chrono::duration<double>>(shortest, std::chrono::steady_clock::now() - start);
  }
  return shortest.count();
}

}  // namespace

std::unique_ptr<Step> checkpoint_step(const Workspace& work, const plan::Stage& stage) {
  return std::make_unique<Checkpoint>(work, stage);
}

Limits measure_limits(int threads) {
  constexpr int trials = 10;
  constexpr int rounds = 1 << 16;
  constexpr size_t piece = 8 << 20;
  const LimitKernels kernels = default_kernels().limits;
  const int pieces = std::clamp(8 * threads, 64, 256);  // Far more than caches hold.
  ThreadPool pool(threads);
  const Memory memory(piece * pieces);
  shortest_seconds(pool, pieces, 1, [&](int i) { std::memset(memory.data() + i * piece, 1, piece); });
  const double multiplying =
      shortest_seconds(pool, 8 * threads, trials, [&](int) { kernels.multiply(rounds); });
  const double reading =
      shortest_seconds(pool, pieces, trials, [&](int i) { kernels.read(memory.data() + i * piece, piece); });
  return {8 * threads * kernels.multiply(rounds) / multiplying,
          static_cast<double>(piece) * pieces / reading};
}

}  // namespace norma::cpu

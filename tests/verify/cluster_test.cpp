// Ranks as threads of this process. tests/python/cli/test_mpi.py has them under mpirun.

#include <condition_variable>
#include <deque>
#include <thread>

#include "cluster/ranks.h"
#include "cluster/ring.h"
#include "cluster/wire.h"
#include "engine/engine.h"
#include "engine/loading/model_runner.h"
#include "norma/results.h"
#include "support/errors.h"
#include "support/events.h"
#include "support/large_models.h"
#include "support/running.h"

namespace norma::testing {
namespace {

/// A job whose other ranks serve `file`.
class ThreadJob {
 public:
  ThreadJob(int ranks, const std::shared_ptr<const gguf::File>& file) : ranks_(ranks) {
    for (int rank = 1; rank < ranks; ++rank) {
      threads_.emplace_back([=, this] {
        End end(*this, rank);
        serve_layers(end, file, ModelOptions{.threads = 1, .backend = BackendKind::Cpu});
      });
    }
  }

  ~ThreadJob() {
    const std::scoped_lock lock(mutex_);
    is_over_ = true;
    news_.notify_all();
  }

  engine::LoadOptions joined(engine::LoadOptions options) {
    options.runtime = std::make_shared<engine::Runtime>();
    options.runtime->join(cluster::cluster_on(std::make_shared<End>(*this, 0)));
    return options;
  }

 private:
  class End final : public cluster::Network {
   public:
    End(ThreadJob& job, int rank) : job_(job), rank_(rank) {}

    int rank() const override { return rank_; }
    int size() const override { return job_.ranks_; }
    std::string machine() const override { return "here"; }

    void send(int to, std::span<const std::byte> message) override {
      const std::scoped_lock lock(job_.mutex_);
      job_.queues_[{rank_, to}].emplace_back(message.begin(), message.end());
      job_.news_.notify_all();
    }

    void receive(int from, std::vector<std::byte>& message) override {
      std::unique_lock lock(job_.mutex_);
      auto& queue = job_.queues_[{from, rank_}];
      job_.news_.wait(lock, [&] { return !queue.empty() || job_.is_over_; });
      if (queue.empty()) throw cluster::JobOver{};
      message = std::move(queue.front());
      queue.pop_front();
    }

   private:
    ThreadJob& job_;
    int rank_;
  };

  int ranks_;
  std::mutex mutex_;
  std::condition_variable news_;
  std::map<std::pair<int, int>, std::deque<std::vector<std::byte>>> queues_;
  bool is_over_ = false;
  std::vector<std::jthread> threads_;
};

ModelOptions for_ranks() {
  return {.threads = 1,
          .context = Fixture::context,
          .sequences = 3,
          .cache_tokens = 768,
          .backend = BackendKind::Cpu};
}

TEST(Cluster, EveryArchitectureHasTheBitsOfOneProcess) {
  for (const std::string& name : fixture_names()) {
    const Fixture fixture(name);
    const plan::Plan plan = fixture.plan();
    if (is_encoder_decoder(plan)) continue;
    const auto rows_of = [&](const engine::LoadOptions& options) {
      engine::ModelRunner model(plan, options);
      const std::span tokens = std::span(fixture.tokens).first(std::min<size_t>(fixture.tokens.size(), 8));
      return (is_encoder(plan) ? among_other_texts(model.backend(), model.options(), tokens)
                               : among_others(model.backend(), model.options(), tokens));
    };
    const bool has_two_layers =
        std::ranges::any_of(plan.nodes, [](const plan::Node& node) { return node.layer > 0; });
    ThreadJob job(has_two_layers && !is_encoder(plan) ? 3 : 2, fixture.file);
    EXPECT_EQ(rows_of(job.joined(for_ranks())), rows_of(for_ranks())) << name;
  }
}

/// Recurrent state goes round the ring to be saved and restored, and guesses to be kept.
TEST(Cluster, SpeculationAndThePrefixCacheChangeNoToken) {
  const Fixture fixture("qwen35");
  const auto generated = [&](engine::Engine& engine) {
    engine::Request request{.prompt = fixture.tokens};
    request.max_tokens = 40;
    request.sampling.seed = 1;
    Result result;
    for (const Event& event : events_of(engine, request)) result.add(event);
    return result.outputs[0].tokens;
  };
  ModelOptions options = for_ranks();
  options.batch_size = 8;
  engine::Engine alone(fixture.file, options);
  ThreadJob job(3, fixture.file);
  engine::Engine spread(fixture.file, job.joined(options), fixture.file);
  EXPECT_EQ(generated(spread), generated(alone));
  EXPECT_EQ(generated(spread), generated(alone));
  EXPECT_GT(spread.statistics().cached_tokens, 0);
}

TEST(Cluster, SharesOfTheWeightsFollowMemory) {
  const plan::Plan plan = qwen36_35b_a3b().plan(0);
  const auto all = static_cast<double>(bytes_of_matrices(plan));
  const cluster::Ring ring = cluster::ring_for(plan, std::vector<uint64_t>{1000, 2000, 5000});
  const double shares[] = {2.0 / 8, 5.0 / 8, 1.0 / 8};
  for (size_t i = 0; i < 3; ++i)
    EXPECT_NEAR(static_cast<double>(bytes_of_matrices(ring.partition.segments[i].plan)) / all, shares[i],
                1.0 / 40);
  for (const cluster::Wiring& wiring : ring.wirings)
    EXPECT_EQ(wiring.passed.size(), 1);  // The residual stream.
}

TEST(Cluster, ADamagedMessageIsRefusedBeforeItsSizesAreAllocated) {
  const float weight = 1;
  cluster::Writer writer;
  writer.write(std::vector{
      plan::Matrix{gguf::TensorType::F32, 1, 1, 1, 4, std::as_bytes(std::span(&weight, 1)).data()}});
  // The highest bytes of the list's length, and of the matrix's type, inputs, outputs and count.
  for (const size_t place : {7, 11, 15, 19, 23}) {
    std::vector<std::byte> bytes(writer.bytes().begin(), writer.bytes().end());
    bytes[place] = std::byte{0x7F};
    EXPECT_THROW(cluster::Reader(bytes).next<std::vector<plan::Matrix>>(), Error) << place;
  }
}

TEST(Cluster, RefusesAnotherFileAndTooManyRanks) {
  const Fixture fixture("llama");
  ThreadJob other(2, Fixture("qwen35").file);
  EXPECT_THAT([&] { engine::ModelRunner(fixture.file, other.joined(for_ranks())); },
              FailsWith("rank 1 on here has another model's file than rank 0"));
  ThreadJob crowd(4, fixture.file);
  EXPECT_THAT([&] { engine::ModelRunner(fixture.file, crowd.joined(for_ranks())); },
              FailsWith("only 3 layers with its head, which 4 ranks cannot share"));
}

}  // namespace
}  // namespace norma::testing

#include "cluster/ranks.h"

#include <algorithm>
#include <set>

#include "base/number.h"
#include "base/printable.h"
#include "cluster/ring.h"
#include "cluster/wire.h"
#include "engine/loading/file_backing.h"
#include "engine/loading/fit.h"
#include "engine/loading/gpu_fit.h"
#include "engine/loading/placement.h"
#include "engine/loading/placement_report.h"
#include "gguf/fingerprint.h"

namespace norma::cluster {
namespace {

/// What a rank has.
struct Offer {
  std::string machine;
  std::string kernels;
  uint64_t fingerprint;
  uint64_t host_memory;
  uint64_t gpu_memory;
};

/// Of rank 0's options, those that all must share.
struct Terms {
  int context;
  int batch_size;
  int sequences;
  int cache_tokens;
  CacheType key_type;
  CacheType value_type;
  int ranks_on_machine;
};

struct Room {
  int pages;
  int context;
  int threads;
};

/// Differs between builds whose messages do.
std::string build_stamp() {
  return fmt::format("{}/{}/{}/{}/{}", NORMA_VERSION, std::variant_size_v<plan::Op>, sizeof(plan::Node),
                     sizeof(plan::Span), sizeof(plan::Plan));
}

Offer offer_of(const Network& network, const gguf::File& file, const engine::LoadOptions& options,
               const engine::Runtime& runtime) {
  Offer offer{network.machine(), std::string(runtime.cpu().name()), fingerprint_of(file),
              runtime.free_memory()};
  engine::LoadOptions quiet = options;
  quiet.on_notice = {};  // It is told when the layers are placed.
  const std::vector<plan::Device*> gpus = usable_gpus(quiet, runtime);
  for (size_t gpu = 0; gpu < gpus.size(); ++gpu) {
    if (engine::sole_gpu(options.placement).value_or(gpu) == gpu)
      offer.gpu_memory += gpus[gpu]->free_memory();
  }
  return offer;
}

/// A rank's layers on its own devices.
class Share {
 public:
  Share(const plan::Plan& plan, engine::LoadOptions options, const Terms& terms, engine::Runtime& runtime) {
    options.context = terms.context;
    options.batch_size = terms.batch_size;
    options.sequences = terms.sequences;
    options.cache_tokens = terms.cache_tokens;
    options.key_type = terms.key_type;
    options.value_type = terms.value_type;
    const auto for_others =
        runtime.promise(runtime.free_memory() / terms.ranks_on_machine * (terms.ranks_on_machine - 1));
    const engine::Layout layout = choose_layout(plan, options, runtime);
    placed_ = place(plan, layout, options, runtime);
    is_on_gpu_ = layout.uses_gpu();
  }

  Room room() const { return {placed_.sizes.pages, placed_.sizes.context, placed_.sizes.threads}; }

  engine::Cluster::Spread load(const Room& of_all) && {
    placed_.sizes.pages = of_all.pages;
    placed_.sizes.context = of_all.context;
    std::unique_ptr<plan::Backend> backend = compile(std::move(placed_.partition), placed_.sizes);
    return {std::move(backend), placed_.sizes, std::move(placed_.on_host), is_on_gpu_};
  }

 private:
  engine::Placed placed_;
  bool is_on_gpu_ = false;
};

class FirstRank final : public engine::Cluster {
 public:
  explicit FirstRank(std::shared_ptr<Network> network)
      : network_(std::move(network)), ranks_(network_->size()) {}

  Spread spread(const plan::Plan& plan, const engine::LoadOptions& options,
                engine::Runtime& runtime) override {
    if (options.profile != nullptr) fail("several ranks cannot be profiled");
    collect_offers(offer_of(*network_, *plan.file, options, runtime), options);
    const Ring ring = ring_for(plan, memory_by_rank(plan));
    const int batch_size = engine::fitted_options(plan, options, UINT64_MAX).batch_size;
    const auto terms_for = [&](int rank) {
      return Terms{options.context,  batch_size,         options.sequences, options.cache_tokens,
                   options.key_type, options.value_type, ranks_beside(rank)};
    };
    for (int rank = 1; rank < ranks_; ++rank) {
      send(*network_, rank, terms_for(rank));
      send(*network_, rank, ring.wirings[rank - 1]);
      send_plan(*network_, rank, ring.partition.segments[rank - 1].plan);
    }

    Share share(ring.partition.segments.back().plan, options, terms_for(0), runtime);
    Room least = share.room();
    for (size_t segment = 0; segment < ring.partition.segments.size(); ++segment) {
      const int rank = rank_at(segment, ranks_);
      const Room room = rank == 0 ? share.room() : receive<Room>(*network_, rank);
      least = {std::min(least.pages, room.pages), std::min(least.context, room.context)};
      options.notify(describe(rank, ring.partition.segments[segment].plan, room));
    }
    for (int rank = 1; rank < ranks_; ++rank) send(*network_, rank, least);

    Spread whole = std::move(share).load(least);
    bool takes_trees = true;
    for (int rank = 1; rank < ranks_; ++rank) takes_trees &= receive<bool>(*network_, rank);
    whole.backend = ring_backend(ring, network_, std::move(whole.backend), takes_trees);
    return whole;
  }

 private:
  std::string name_of(int rank) const {
    return fmt::format("rank {} on {}", rank, printable(offers_[rank].machine));
  }

  int ranks_beside(int rank) const {
    return static_cast<int>(std::ranges::count(offers_, offers_[rank].machine, &Offer::machine));
  }

  void collect_offers(const Offer& own, const engine::LoadOptions& options) {
    offers_ = {own};
    for (int rank = 1; rank < ranks_; ++rank) {
      if (receive<std::string>(*network_, rank) != build_stamp())
        fail("rank {} has another build of norma than rank 0", rank);
      const Offer& offer = offers_.emplace_back(receive<Offer>(*network_, rank));
      if (offer.fingerprint != own.fingerprint)
        fail("{} has another model's file than rank 0", name_of(rank));
      if (offer.kernels != own.kernels) {
        options.notify(fmt::format(
            "{} has {} kernels and rank 0 {}, so logits are not one process's bits; NORMA_ISA chooses",
            name_of(rank), printable(offer.kernels), own.kernels));
      }
    }
  }

  /// Only the GPUs' counts, if every rank has some and they can hold the model.
  std::vector<uint64_t> memory_by_rank(const plan::Plan& plan) const {
    std::vector<uint64_t> of_gpus;
    std::vector<uint64_t> in_all;
    uint64_t on_gpus = 0;
    for (int rank = 0; rank < ranks_; ++rank) {
      of_gpus.push_back(offers_[rank].gpu_memory / ranks_beside(rank));
      in_all.push_back(of_gpus.back() + offers_[rank].host_memory / ranks_beside(rank));
      on_gpus += of_gpus.back();
    }
    return std::ranges::min(of_gpus) > 0 && bytes_of_matrices(plan) < on_gpus / 5 * 4 ? of_gpus : in_all;
  }

  std::string describe(int rank, const plan::Plan& share, const Room& room) const {
    std::set<int> found;
    for (const plan::Node& node : share.nodes) {
      if (node.layer && node.traits().weights != nullptr) found.insert(*node.layer);
    }
    const std::string layers =
        found.empty() ? "no layer" : engine::layers_in_words(std::vector(found.begin(), found.end()));
    return fmt::format("{} ({} MiB of weights, {} thread{}) runs {}{}", name_of(rank),
                       mebibytes(bytes_of_matrices(share)), room.threads, room.threads == 1 ? "" : "s",
                       layers, rank == 0 ? "; the head" : "");
  }

  std::shared_ptr<Network> network_;
  int ranks_;
  std::vector<Offer> offers_;
};

[[noreturn]] void load_and_serve(Network& network, const std::shared_ptr<const gguf::File>& file,
                                 const engine::LoadOptions& options) {
  engine::Runtime runtime;
  const Offer offer = offer_of(network, *file, options, runtime);
  send(network, 0, build_stamp());
  send(network, 0, offer);
  const auto terms = receive<Terms>(network, 0);
  const auto wiring = receive<Wiring>(network, 0);
  const plan::Plan plan = receive_plan(network, 0, file);
  const std::unique_ptr<plan::Backend> backend = engine::watching(
      file, while_unchanged(*file, [&] {
        Share share(plan, options, terms, runtime);
        send(network, 0, share.room());
        std::unique_ptr<plan::Backend> loaded = std::move(share).load(receive<Room>(network, 0)).backend;
        const engine::LoadedPlan own{.plan = plan, .host = loaded->host_weights(), .is_whole = false};
        hold_in_memory({&own, 1}, options);
        return loaded;
      }));
  send(network, 0, backend->takes_trees());
  serve_in_ring(network, wiring, *backend);
}

}  // namespace

std::unique_ptr<engine::Cluster> cluster_on(std::shared_ptr<Network> network) {
  return std::make_unique<FirstRank>(std::move(network));
}

void serve_layers(Network& network, const std::shared_ptr<const gguf::File>& file,
                  engine::LoadOptions options) {
  options.on_notice = [tell = options.on_notice, rank = network.rank()](std::string_view notice) {
    if (tell) tell(fmt::format("rank {}: {}", rank, notice));
  };
  try {
    load_and_serve(network, file, options);
  } catch (const JobOver&) {  // NOLINT(bugprone-empty-catch): that is how it ends.
  }
}

}  // namespace norma::cluster

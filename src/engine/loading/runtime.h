#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "engine/loading/cluster.h"
#include "plan/device.h"

namespace norma::engine {

/// What models that are loaded together share: the devices, with the processor's one pool of threads, and a
/// ledger of the host's memory. It outlives their back ends.
class Runtime {
 public:
  /// With a budget, it is for several models, whose owner keeps the ledger.
  explicit Runtime(std::optional<uint64_t> budget = {});

  /// The next model to load is spread over a cluster. Its draft model and its tower then stay here.
  void join(std::unique_ptr<Cluster> cluster) { cluster_ = std::move(cluster); }
  std::unique_ptr<Cluster> take_cluster() { return std::move(cluster_); }

  std::optional<uint64_t> budget() const { return budget_; }

  /// Held while a model loads, so that each counts the memory of the one before.
  std::mutex& loading() { return loading_; }

  plan::Device& cpu() const { return *cpu_; }
  plan::Device& reference() const { return *reference_; }

  /// The GPUs that a kind of back end may use, best first: all of one API, and past their self-checks. If
  /// there is none, an Error says why, except that Auto gets an empty list where there is nothing to tell.
  /// If only the `sole` one will be used, CUDA opens no other, and the list may end with it.
  std::vector<plan::Device*> gpus(BackendKind kind, std::optional<size_t> sole = {}) const;

  /// The first of them, of which there must be one.
  plan::Device& gpu(BackendKind kind) const { return *gpus(kind, 0).at(0); }

  /// What the system has free, less what has been promised, or else no more than the budget.
  uint64_t free_memory() const;

  /// Sets aside memory that the system does not count yet, as a cache takes it only as it fills. The promise
  /// lasts as long as the result.
  std::shared_ptr<void> promise(uint64_t bytes);

 private:
  std::vector<plan::Device*> cuda_gpus(std::optional<size_t> sole) const;
  std::vector<plan::Device*> vulkan_gpus(BackendKind kind) const;

  std::unique_ptr<plan::Device> cpu_;
  std::unique_ptr<plan::Device> reference_;
  mutable std::mutex finding_gpus_;
  mutable std::vector<std::unique_ptr<plan::Device>> cuda_gpus_;
  std::optional<uint64_t> budget_;
  mutable std::mutex opening_vulkan_;
  mutable std::map<BackendKind, std::vector<std::unique_ptr<plan::Device>>> vulkan_gpus_;
  std::unique_ptr<Cluster> cluster_;
  std::mutex loading_;
  std::atomic<uint64_t> promised_ = 0;
};

/// Whether it asks for a GPU, and so fails without one.
inline bool needs_gpu(BackendKind kind) { return kind == BackendKind::Cuda || kind == BackendKind::Vulkan; }

/// A line for each device: what it is, or why it cannot be used.
std::string describe_devices();

/// The same, once the GPU has taken its self-check again.
std::string recheck_devices();

}  // namespace norma::engine

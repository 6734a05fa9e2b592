#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "cluster/mpi/module.h"
#include "cluster/network.h"

namespace norma::cluster {

/// The job that mpirun started. MPI's own waits keep a core busy, so these poll, less often the longer they
/// wait.
class MpiNetwork final : public Network {
 public:
  /// It is told on another thread of a rank that has been silent for too long, and must end the process.
  using Alarm = std::function<void(const std::string& message)>;

  /// An Error if this build or this machine has no MPI.
  MpiNetwork(std::chrono::seconds patience, Alarm alarm);
  ~MpiNetwork() override { stop_watching(); }

  int rank() const override { return mpi_->rank; }
  int size() const override { return mpi_->size; }
  std::string machine() const override { return mpi_->machine; }
  void send(int to, std::span<const std::byte> message) override;
  void receive(int from, std::vector<std::byte>& message) override;

  /// Ends the job well, once every rank has called it. Rank 0's call makes the others throw JobOver.
  void finish();

 private:
  void poll(const std::function<bool()>& is_done);
  void await(std::unique_ptr<Mpi::Transfer> transfer);
  void watch(std::chrono::seconds patience, const Alarm& alarm);
  void stop_watching();

  std::unique_ptr<Mpi> mpi_;
  std::mutex mutex_;
  std::condition_variable stopping_;
  bool is_stopping_ = false;
  bool is_over_ = false;
  std::thread watcher_;
};

}  // namespace norma::cluster

#pragma once

// All that norma uses of MPI. It is in a module of its own, so that norma starts where MPI is not installed.

#include <memory>
#include <optional>
#include <span>
#include <string>

namespace norma::cluster {

/// One thread at a time may call it, and no call waits for another rank, but for finish().
class Mpi {
 public:
  /// One that is dropped goes on unwatched.
  class Transfer {
   public:
    virtual ~Transfer() = default;
    virtual bool is_done() = 0;
  };

  virtual ~Mpi() = default;

  virtual std::unique_ptr<Transfer> start_sending(int to, int tag, std::span<const std::byte> bytes) = 0;
  virtual std::unique_ptr<Transfer> start_receiving(int from, int tag, std::span<std::byte> bytes) = 0;

  /// The size of the next such message, if it has begun to arrive.
  virtual std::optional<size_t> waiting_bytes(int from, int tag) = 0;

  /// On the thread that started it. If a process ends without this, MPI ends the job.
  virtual void finish() = 0;

  int rank = 0;
  int size = 1;
  std::string machine;
};

/// The module's one function. It returns null if this MPI cannot be called from several threads.
using StartMpi = Mpi*();

}  // namespace norma::cluster

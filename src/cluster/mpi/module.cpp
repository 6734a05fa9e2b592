// MPI's errors are left fatal: it then ends the job itself, and says why.

#include "cluster/mpi/module.h"

#include <mpi.h>

namespace norma::cluster {
namespace {

struct Request final : Mpi::Transfer {
  ~Request() override {
    if (handle != MPI_REQUEST_NULL) MPI_Request_free(&handle);
  }

  bool is_done() override {
    int done = 0;
    MPI_Test(&handle, &done, MPI_STATUS_IGNORE);
    return done != 0;
  }

  MPI_Request handle = MPI_REQUEST_NULL;
};

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): a Request is tested, not waited for.
class World final : public Mpi {
 public:
  World() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    machine.resize(MPI_MAX_PROCESSOR_NAME);
    int length = 0;
    MPI_Get_processor_name(machine.data(), &length);
    machine.resize(length);
  }

  std::unique_ptr<Transfer> start_sending(int to, int tag, std::span<const std::byte> bytes) override {
    auto request = std::make_unique<Request>();
    MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, to, tag, MPI_COMM_WORLD,
              &request->handle);
    return request;
  }

  std::unique_ptr<Transfer> start_receiving(int from, int tag, std::span<std::byte> bytes) override {
    auto request = std::make_unique<Request>();
    MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, from, tag, MPI_COMM_WORLD,
              &request->handle);
    return request;
  }

  std::optional<size_t> waiting_bytes(int from, int tag) override {
    int has_come = 0;
    MPI_Status status;
    // Open MPI reads its sockets only once it has found nothing.
    for (int tries = 0; tries < 2 && has_come == 0; ++tries)
      MPI_Iprobe(from, tag, MPI_COMM_WORLD, &has_come, &status);
    if (has_come == 0) return std::nullopt;
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    return bytes;
  }

  void finish() override { MPI_Finalize(); }
};
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

}  // namespace

extern "C" [[gnu::visibility("default")]] Mpi* norma_start_mpi() {
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  return level >= MPI_THREAD_SERIALIZED ? new World : nullptr;
}

}  // namespace norma::cluster

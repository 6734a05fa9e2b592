#include "cluster/mpi/network.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/os/modules.h"
#include "base/printable.h"

namespace norma::cluster {
namespace {

using namespace std::chrono_literals;

enum Tag : uint8_t { message_tag, pulse_tag, goodbye_tag };

std::unique_ptr<Mpi> started_mpi() {
  if constexpr (NORMA_HAS_MPI) {
    auto* start = reinterpret_cast<StartMpi*>(os::module_function("norma-mpi", "norma_start_mpi"));
    std::unique_ptr<Mpi> mpi(start());
    if (!mpi) fail("this MPI cannot be called from several threads");
    return mpi;
  }
  fail("this build has no MPI; on Linux, install Open MPI with its headers and build again");
}

}  // namespace

MpiNetwork::MpiNetwork(std::chrono::seconds patience, Alarm alarm)
    : mpi_(started_mpi()),
      watcher_([this, patience, its_alarm = std::move(alarm)] { watch(patience, its_alarm); }) {}

void MpiNetwork::poll(const std::function<bool()>& is_done) {
  const auto start = std::chrono::steady_clock::now();
  for (;;) {
    {
      const std::scoped_lock lock(mutex_);
      if (is_done()) return;
      if (is_over_) throw JobOver{};
    }
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(waited / 128, 10us, 2ms));
  }
}

void MpiNetwork::await(std::unique_ptr<Mpi::Transfer> transfer) {
  poll([&] {
    if (!transfer->is_done() && !is_over_) return false;
    transfer.reset();  // While MPI is ours.
    return !is_over_;
  });
}

void MpiNetwork::send(int to, std::span<const std::byte> message) {
  if (message.size() > INT_MAX) fail("{} MiB are too much for one message; lower -ub", message.size() >> 20);
  std::unique_lock lock(mutex_);
  std::unique_ptr<Mpi::Transfer> transfer = mpi_->start_sending(to, message_tag, message);
  lock.unlock();
  await(std::move(transfer));
}

void MpiNetwork::receive(int from, std::vector<std::byte>& message) {
  std::unique_ptr<Mpi::Transfer> transfer;
  poll([&] {
    const std::optional<size_t> bytes = mpi_->waiting_bytes(from, message_tag);
    if (!bytes) return false;
    message.resize(*bytes);
    transfer = mpi_->start_receiving(from, message_tag, message);
    return true;
  });
  await(std::move(transfer));
}

/// MPI notices a process that ends, but not a machine that stops or a cable that is pulled. So rank 0 and
/// each of the others tell each other their machines' names, twice a second. Silence is counted in ticks, not
/// by the clock, so that a job which is suspended as a whole goes on.
void MpiNetwork::watch(std::chrono::seconds patience, const Alarm& alarm) {
  constexpr auto tick = 100ms;
  constexpr int ticks_in_pulse = 5;
  struct Peer {
    int rank;
    std::string machine = {};
    std::string arriving = {};
    std::unique_ptr<Mpi::Transfer> sent = {};
    std::unique_ptr<Mpi::Transfer> received = {};
    int64_t silent_ticks = 0;
  };
  std::unique_lock lock(mutex_);
  std::vector<Peer> peers;
  for (int other = 0; other < size(); ++other) {
    if ((other == 0) != (rank() == 0)) peers.push_back({other});
  }
  if (rank() != 0) patience *= 2;  // Rank 0 knows better whose fault it is.

  for (int64_t ticks = 0; !is_stopping_; ++ticks, stopping_.wait_for(lock, tick)) {
    if (rank() != 0 && !is_over_ && mpi_->waiting_bytes(0, goodbye_tag))
      is_over_ = mpi_->start_receiving(0, goodbye_tag, {}) != nullptr;
    for (Peer& peer : peers) {
      if (ticks % ticks_in_pulse == 0 && (!peer.sent || peer.sent->is_done()))
        peer.sent = mpi_->start_sending(peer.rank, pulse_tag, std::as_bytes(std::span(mpi_->machine)));
      if (const auto bytes = peer.received ? std::nullopt : mpi_->waiting_bytes(peer.rank, pulse_tag)) {
        peer.arriving.resize(*bytes);
        peer.received =
            mpi_->start_receiving(peer.rank, pulse_tag, std::as_writable_bytes(std::span(peer.arriving)));
      }
      if (peer.received && peer.received->is_done()) {
        peer.received.reset();
        peer.machine = " on " + printable(peer.arriving);
        peer.silent_ticks = 0;
      }
      if (++peer.silent_ticks * tick > patience && !is_over_)
        alarm(fmt::format("rank {}{} has not answered for {} seconds", peer.rank, peer.machine,
                          patience.count()));
    }
  }
}

void MpiNetwork::stop_watching() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  stopping_.notify_all();
  if (watcher_.joinable()) watcher_.join();
}

void MpiNetwork::finish() {
  stop_watching();
  for (int other = 1; other < size() && rank() == 0; ++other)
    await(mpi_->start_sending(other, goodbye_tag, {}));
  mpi_->finish();
}

}  // namespace norma::cluster

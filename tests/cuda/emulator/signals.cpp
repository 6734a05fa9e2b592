// Signals, and the copies that raise them. A copy ends as late as it may, so that a missing wait shows.

#include <map>
#include <utility>

#include "cuda/emulator/intrinsics.h"
#include "cuda/emulator/machine.h"

namespace norma::cuda::emulator {
namespace {

struct Copy {
  std::byte* to;
  const std::byte* from;
  int bytes;
};

struct Signal {
  int needed;
  int arrived = 0;
  int times = 0;
  std::vector<Copy> copies = {};
  Horizon horizon = {};
};

std::map<const std::byte*, Signal> signals;

Signal& signal_at(const std::byte* address) {
  const auto found = signals.find(address);
  if (found == signals.end()) fault("a signal is used that was never made");
  return found->second;
}

void widen(Horizon& horizon, const Horizon& other) {
  for (size_t i = 0; i < horizon.size(); ++i) horizon[i] = std::max(horizon[i], other[i]);
}

void arrive(Signal& signal) {
  ++clock.now;
  if (++signal.arrived < signal.needed) return;
  signal.arrived = 0;
  ++signal.times;
}

}  // namespace

void forget_signals() {
  signals.clear();
  std::fill_n(horizons, running.threads + 1, Horizon{});
}

void fetch(std::byte* to, const std::byte* from, int bytes, std::byte* signal) {
  start_copy(to, from, bytes);
  signal_at(signal).copies.push_back({to, from, bytes});
  arrive(signal_at(signal));
}

}  // namespace norma::cuda::emulator

namespace norma::cuda {

void make_signals(std::byte* signals, int count, int fetches) {
  for (int i = 0; i < 2 * count; ++i)
    emulator::signals.try_emplace(signals + 8 * i, emulator::Signal{i % 2 == 0 ? fetches : threads()});
}

void raise_signal(std::byte* signal) {
  emulator::Signal& own = emulator::signal_at(signal);
  emulator::widen(own.horizon, emulator::horizons[thread()]);
  own.horizon[thread() / warp_size] = emulator::clock.now + 1;
  emulator::arrive(own);
}

void await_signal(std::byte* signal, int parity) {
  emulator::Signal& own = emulator::signal_at(signal);
  while (own.times % 2 == parity) emulator::yield();
  for (const auto& [to, from, bytes] : std::exchange(own.copies, {})) {
    emulator::end_copy(to, from, bytes);
    own.horizon.back() = ++emulator::clock.now;
  }
  emulator::widen(emulator::horizons[thread()], own.horizon);
}

}  // namespace norma::cuda

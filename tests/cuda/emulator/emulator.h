#pragma once

// A GPU on the host, for tests. It runs the kernels' own source, a block at a time with a fiber for each
// thread, and makes an Error of what a GPU would punish or might get wrong.

#include <deque>
#include <optional>
#include <vector>

#include "backends/cuda/runtime.h"

namespace norma::cuda::emulator {

/// In which blocks, the warps of a block, and the lanes of a warp take their turns. Only a device that
/// goes forward has group mmas.
enum class Order { Forward, Backward };

/// Few multiprocessors, so that small matrices fill it as large ones fill a real device.
inline DeviceInfo small_h100() { return {"the emulator", 2, 227 << 10, 1 << 30, 1 << 30}; }

/// Work is put off until the host waits, so a missing wait shows. A GPU may touch no other's memory. Runtimes
/// on several threads take turns.
class EmulatedRuntime final : public Runtime {
 public:
  explicit EmulatedRuntime(Order order = Order::Forward, DeviceInfo device = small_h100(), int gpu = 0);

  const DeviceInfo& device() const override { return device_; }
  void* allocate(Memory kind, size_t bytes) override;
  void release(Memory kind, void* data) noexcept override;
  void zero(void* data, size_t bytes) override;
  void copy(Direction direction, void* to, const void* from, size_t bytes) override;
  void launch(const Launch& launch) override;
  std::unique_ptr<Graph> capture(const std::function<void()>& launches) override;
  void wait() override;

  /// Launches any code as a kernel.
  void launch(Grid blocks, int threads, int shared_bytes, std::function<void()> kernel);

  /// As if another program had taken it since the runtime was opened.
  void take_memory(uint64_t bytes) { used_ += bytes; }

  struct Counts {
    int kernels = 0;
    int graphs_captured = 0;
    int graphs_launched = 0;
    int waits = 0;
    size_t bytes_to_host = 0;
  };

  const Counts& counts() const { return counts_; }
  uint64_t used() const { return used_; }

 private:
  using Work = std::function<void()>;
  class EmulatedGraph;

  void refuse_while_capturing(const char* action) const;

  Order order_;
  DeviceInfo device_;
  int gpu_;
  uint64_t used_ = 0;
  std::deque<Work> queue_;
  std::optional<std::vector<Work>> captured_;
  std::string failure_;  // As on a GPU, a kernel's fault fails every later wait.
  Counts counts_;
};

/// The kernel's run(), for the thread that is running.
void run_kernel(const Kernel& kernel);

}  // namespace norma::cuda::emulator

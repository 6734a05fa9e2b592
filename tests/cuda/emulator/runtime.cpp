#include <cstring>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "cuda/emulator/machine.h"

namespace norma::cuda::emulator {
namespace {

/// The machine's state is global.
[[nodiscard]] std::unique_lock<std::mutex> turn_for(int gpu) {
  static std::mutex machine;
  std::unique_lock turn(machine);
  current_gpu = gpu;
  return turn;
}

}  // namespace

class EmulatedRuntime::EmulatedGraph final : public Graph {
 public:
  EmulatedGraph(EmulatedRuntime& runtime, std::vector<Work> kernels)
      : runtime_(runtime), kernels_(std::move(kernels)) {}

  void launch() override {
    runtime_.refuse_while_capturing("launch a graph");
    ++runtime_.counts_.graphs_launched;
    runtime_.queue_.insert(runtime_.queue_.end(), kernels_.begin(), kernels_.end());
  }

 private:
  EmulatedRuntime& runtime_;
  std::vector<Work> kernels_;
};

EmulatedRuntime::EmulatedRuntime(Order order, DeviceInfo device, int gpu)
    : order_(order), device_(std::move(device)), gpu_(gpu) {}

void EmulatedRuntime::refuse_while_capturing(const char* action) const {
  if (captured_) fail("a graph is being captured, so the host may not {}", action);
}

void* EmulatedRuntime::allocate(Memory kind, size_t bytes) {
  refuse_while_capturing("allocate");
  if (kind == Memory::Pinned) return std::memset(new std::byte[bytes], 0xFF, bytes);
  if (used_ + bytes > device_.free_memory) return nullptr;
  used_ += bytes;
  const auto turn = turn_for(gpu_);
  return new_allocation(bytes);
}

// NOLINTNEXTLINE(bugprone-exception-escape): releasing what was never allocated should end the test.
void EmulatedRuntime::release(Memory kind, void* data) noexcept {
  try {
    wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next wait fails in the same way.
  }
  if (kind == Memory::Pinned) return delete[] static_cast<std::byte*>(data);
  const auto turn = turn_for(gpu_);
  used_ -= delete_allocation(data);
}

void EmulatedRuntime::zero(void* data, size_t bytes) {
  refuse_while_capturing("clear memory");
  queue_.emplace_back([=] { std::memset(copied_to(data, bytes), 0, bytes); });
}

void EmulatedRuntime::copy(Direction direction, void* to, const void* from, size_t bytes) {
  refuse_while_capturing("copy");
  const bool to_device = direction != Direction::ToHost;
  const bool from_device = direction != Direction::ToDevice;
  if (is_on_device(to) != to_device || is_on_device(from) != from_device)
    fail("a copy has the wrong direction");
  if (!to_device) counts_.bytes_to_host += bytes;
  queue_.emplace_back([=] {
    const void* source = from_device ? copied_from(from, bytes) : from;
    std::memcpy(to_device ? copied_to(to, bytes) : to, source, bytes);
  });
}

void EmulatedRuntime::launch(const Launch& launch) {
  this->launch(launch.blocks, launch.threads, launch.shared_bytes,
               [kernel = launch.kernel] { run_kernel(kernel); });
}

void EmulatedRuntime::launch(Grid blocks, int threads, int shared_bytes, std::function<void()> kernel) {
  constexpr int most_in_y_or_z = 65535;
  if (blocks.x < 1 || blocks.y < 1 || blocks.z < 1 || blocks.y > most_in_y_or_z ||
      blocks.z > most_in_y_or_z || threads < warp_size || threads > max_threads + fetcher_threads ||
      threads % fetcher_threads != 0 || shared_bytes < 0 || shared_bytes > device_.shared_bytes) {
    fail("({}, {}, {}) blocks of {} threads and {} shared bytes cannot be launched", blocks.x, blocks.y,
         blocks.z, threads, shared_bytes);
  }
  Work work = [=, this, kernel = std::move(kernel)] {
    ++counts_.kernels;
    run_grid(order_, blocks, threads, shared_bytes, kernel);
  };
  captured_ ? captured_->push_back(std::move(work)) : queue_.push_back(std::move(work));
}

std::unique_ptr<Graph> EmulatedRuntime::capture(const std::function<void()>& launches) {
  refuse_while_capturing("capture another");
  captured_.emplace();
  try {
    launches();
  } catch (...) {
    captured_.reset();
    throw;
  }
  ++counts_.graphs_captured;
  return std::make_unique<EmulatedGraph>(*this, *std::exchange(captured_, std::nullopt));
}

void EmulatedRuntime::wait() {
  refuse_while_capturing("wait");
  ++counts_.waits;
  const auto turn = turn_for(gpu_);
  for (; !queue_.empty(); queue_.pop_front()) {
    try {
      if (failure_.empty()) queue_.front()();
    } catch (const Error& error) {
      failure_ = error.what();
    }
  }
  if (!failure_.empty()) throw Error(failure_);
}

}  // namespace norma::cuda::emulator

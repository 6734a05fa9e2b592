#include "engine/loading/runtime.h"

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/cuda/device.h"
#include "backends/cuda/trust/trust.h"
#include "backends/reference/backend.h"
#include "base/error.h"
#include "base/number.h"
#include "base/os/machine.h"

namespace norma::engine {

Runtime::Runtime(std::optional<uint64_t> budget)
    : cpu_(std::make_unique<cpu::Device>()),
      reference_(std::make_unique<reference::Device>()),
      gpu_(std::make_unique<cuda::Device>()),
      budget_(budget) {}

std::vector<plan::Device*> Runtime::gpus(BackendKind kind) const {
  if (kind == BackendKind::Vulkan) fail("this build has no Vulkan");
  try {
    return cuda_gpus();
  } catch (const cuda::NotBuilt&) {
    if (needs_gpu(kind)) throw;
    return {};
  }
}

std::vector<plan::Device*> Runtime::cuda_gpus() const {
  cuda::trusted_device();
  return {gpu_.get()};
}

uint64_t Runtime::free_memory() const {
  const uint64_t free = cpu_->free_memory();
  if (budget_) return std::min(free, *budget_);
  return free - std::min<uint64_t>(free, promised_);
}

std::shared_ptr<void> Runtime::promise(uint64_t bytes) {
  promised_ += bytes;
  return {nullptr, [this, bytes](void*) { promised_ -= bytes; }};
}

std::string describe_devices() {
  const cpu::Device processor;
  const std::string first = fmt::format("cpu:  {} kernels, {} cores, {} MiB\n", processor.name(),
                                        os::usable_cores(), mebibytes(processor.free_memory()));
  try {
    const cuda::DeviceInfo gpu = cuda::trusted_device();
    return first + fmt::format("cuda: {}, {} MiB, {} MiB free\n", gpu.name, mebibytes(gpu.memory),
                               mebibytes(gpu.free_memory));
  } catch (const Error& error) {
    return first + fmt::format("cuda: not available: {}\n", error.what());
  }
}

std::string recheck_devices() {
  cuda::check_again();
  return describe_devices();
}

}  // namespace norma::engine

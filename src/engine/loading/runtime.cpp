#include "engine/loading/runtime.h"

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/cuda/device.h"
#include "backends/cuda/trust/trust.h"
#include "backends/reference/backend.h"
#include "backends/vulkan/gpus.h"
#include "base/error.h"
#include "base/number.h"
#include "base/os/machine.h"

namespace norma::engine {
namespace {

std::string describe_cuda_gpus() {
  std::string lines;
  for (int index = 0, count = 1; index < count; ++index) {
    try {
      count = cuda::count_gpus();
      const cuda::DeviceInfo gpu = cuda::trusted_device(index);
      lines += fmt::format("cuda: {}, {} MiB, {} MiB free\n", gpu.name, mebibytes(gpu.memory),
                           mebibytes(gpu.free_memory));
    } catch (const Error& error) {
      lines += fmt::format("cuda: not available: {}\n", error.what());
    }
  }
  return lines;
}

}  // namespace

Runtime::Runtime(std::optional<uint64_t> budget)
    : cpu_(std::make_unique<cpu::Device>()),
      reference_(std::make_unique<reference::Device>()),
      budget_(budget) {}

std::vector<plan::Device*> Runtime::gpus(BackendKind kind, std::optional<size_t> sole) const {
  if (kind == BackendKind::Vulkan) return vulkan_gpus(kind);
  if (kind == BackendKind::Cuda) return cuda_gpus(sole);
  try {
    return cuda_gpus(sole);
  } catch (const cuda::NotBuilt&) {
    return vulkan_gpus(kind);
  } catch (const Error&) {
    // Vulkan would find the cards that the variable hides.
    if (std::getenv("CUDA_VISIBLE_DEVICES") != nullptr || vulkan_gpus(kind).empty()) throw;
    return vulkan_gpus(kind);
  }
}

std::vector<plan::Device*> Runtime::vulkan_gpus(BackendKind kind) const {
  const std::scoped_lock lock(opening_vulkan_);
  auto& opened = vulkan_gpus_[kind];
  cpu::Device rival;  // Not the models' own, whose first plan settles its number of threads.
  if (opened.empty())
    opened = vulkan::open_gpus(needs_gpu(kind) ? vulkan::Asked::ByName : vulkan::Asked::ByDefault, rival);
  std::vector<plan::Device*> devices(opened.size());
  std::ranges::transform(opened, devices.begin(), [](const auto& device) { return device.get(); });
  return devices;
}

/// One that fails is left out, unless all do.
std::vector<plan::Device*> Runtime::cuda_gpus(std::optional<size_t> sole) const {
  const std::scoped_lock lock(finding_gpus_);
  std::vector<plan::Device*> trusted;
  std::exception_ptr first_error;
  for (int gpu = 0, count = cuda::count_gpus(); gpu < count; ++gpu) {
    if (sole && trusted.size() > *sole) break;
    if (gpu == std::ssize(cuda_gpus_)) cuda_gpus_.push_back(std::make_unique<cuda::Device>(gpu));
    try {
      cuda::expect_trusted(gpu);
      if (!sole || trusted.size() == *sole) cuda::trusted_device(gpu);
      trusted.push_back(cuda_gpus_[gpu].get());
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  if (trusted.empty() && first_error) std::rethrow_exception(first_error);
  return trusted;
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
  cpu::Device processor;
  const std::string first = fmt::format("cpu:  {} kernels, {} cores, {} MiB\n", processor.name(),
                                        os::usable_cores(), mebibytes(processor.free_memory()));
  return first + describe_cuda_gpus() + vulkan::describe_gpus(processor);
}

std::string recheck_devices() {
  cpu::Device processor;
  const bool has_vulkan_gpu = vulkan::check_again(processor);
  try {
    for (int gpu = 0; gpu < cuda::count_gpus(); ++gpu) cuda::check_again(gpu);
  } catch (const Error&) {
    if (!has_vulkan_gpu) throw;
  }
  return describe_devices();
}

}  // namespace norma::engine

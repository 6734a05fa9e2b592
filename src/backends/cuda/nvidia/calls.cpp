#include "backends/cuda/nvidia/calls.h"

#include <cstdlib>
#include <filesystem>

#include "backends/cuda/runtime.h"
#include "base/error.h"
#include "base/os/process.h"

namespace norma::cuda {
namespace {

/// CUDA tells only the newest toolkit that a driver supports, which many releases share. The driver's library
/// is named after its release, except under WSL, where its size and time tell releases apart.
std::string driver_release() {
  const auto library = os::loaded_library("libcuda.so.1");
  if (!library) return {};
  const std::filesystem::path& path = *library;
  std::error_code ignored;
  return fmt::format("{} {} {}", canonical(path, ignored).filename().string(), file_size(path, ignored),
                     last_write_time(path, ignored).time_since_epoch().count());
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the failure would also wait for whoever next asks for it.
  const std::string message = fmt::format("CUDA could not {}: {}", action, cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  if (status == cudaErrorStreamCaptureInvalidated) throw CaptureInterrupted(message);
  throw Error(message);
}

int count_gpus() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a GPU");
  return count;
}

cudaDeviceProp properties_of(int gpu) {
  count_gpus();  // Its errors say more.
  cudaDeviceProp properties;
  check(cudaGetDeviceProperties(&properties, gpu), "describe the GPU");
  if (properties.major < 8) fail("the compute capability of the {} is below 8.0", properties.name);
  return properties;
}

bool may_overlap_launches() { return std::getenv("NORMA_CUDA_SERIAL") == nullptr; }

Identity identity_of(int gpu) {
  const cudaDeviceProp properties = properties_of(gpu);
  int version = 0;
  check(cudaDriverGetVersion(&version), "describe the driver");
  std::string uuid;
  for (const unsigned char byte : properties.uuid.bytes) uuid += fmt::format("{:02x}", byte);
  return {properties.name, fmt::format("card {}, driver {} {}, {} launches", uuid, version, driver_release(),
                                       may_overlap_launches() ? "overlapping" : "serial")};
}

}  // namespace norma::cuda

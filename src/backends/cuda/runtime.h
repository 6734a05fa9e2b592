#pragma once

#include <functional>
#include <memory>

#include "backends/cuda/device_info.h"
#include "backends/cuda/kernels.h"
#include "backends/gpu/stream.h"

namespace norma::cuda {

struct Grid {
  int x;
  int y = 1;
  int z = 1;
};

struct Launch {
  Grid blocks;
  int threads;
  int shared_bytes;
  Kernel kernel;
};

/// Launches that were captured, with their arguments as they were then.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual void launch() = 0;
};

/// Another thread of the host waited for the whole device, which CUDA does not allow during a capture.
struct CaptureInterrupted : Error {
  using Error::Error;
};

/// All that the host uses of CUDA.
class Runtime : public gpu::Stream {
 public:
  /// As it was when the runtime was opened.
  virtual const DeviceInfo& device() const = 0;
  uint64_t free_memory() const final { return device().free_memory; }

  virtual void launch(const Launch& launch) = 0;

  /// Records, and does not run, what `launches` launches. It may do nothing else with the runtime.
  virtual std::unique_ptr<Graph> capture(const std::function<void()>& launches) = 0;
};

/// With the errors of identity_of().
std::shared_ptr<Runtime> open_runtime(int gpu = 0);

}  // namespace norma::cuda

// The Runtime on a real GPU, and the only file that nvcc compiles.

#define NORMA_INTRINSICS_HEADER "backends/cuda/nvidia/intrinsics.h"

#include "backends/cuda/kernels/all.h"
#include "backends/cuda/nvidia/calls.h"
#include "backends/cuda/runtime.h"

namespace norma::cuda {

/// As many as let the blocks that are meant to share a multiprocessor do so. A NarrowProduct's shares one
/// with HeadPaths or ShortAttention.
template <class Arguments>
constexpr int most_registers = 128;
template <>
constexpr int most_registers<RowChains> = 64;
template <>
constexpr int most_registers<HeadPaths> = 64;
template <>
constexpr int most_registers<NarrowProduct> = 112;
template <>
constexpr int most_registers<CompactNarrowProduct> = 112;
template <>
constexpr int most_registers<CompactMediumProduct> = 168;
template <>
constexpr int most_registers<ShortAttention> = 168;
template <>
constexpr int most_registers<WideProduct> = 255;
template <>
constexpr int most_registers<TiledAttention> = 255;

template <class Arguments>
__global__ void __maxnreg__(most_registers<Arguments>) kernel(const __grid_constant__ Arguments arguments) {
  run(arguments);
}

namespace {

/// The calling thread may be a host's that has chosen another device, which it gets back.
class OnDevice {
 public:
  explicit OnDevice(int gpu) : gpu_(gpu) {
    check(cudaGetDevice(&before_), "select the GPU");
    check(cudaSetDevice(gpu), "select the GPU");
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (before_ != gpu_) cudaSetDevice(before_);
  }

 private:
  int gpu_;
  int before_ = 0;
};

class NvidiaGraph final : public Graph {
 public:
  NvidiaGraph(cudaGraph_t graph, int gpu, cudaStream_t stream) : gpu_(gpu), stream_(stream) {
    check(cudaGraphInstantiate(&ready_, graph, 0), "prepare a graph");
  }
  ~NvidiaGraph() override { cudaGraphExecDestroy(ready_); }

  void launch() override {
    const OnDevice selected(gpu_);
    check(cudaGraphLaunch(ready_, stream_), "launch a graph");
  }

 private:
  cudaGraphExec_t ready_ = nullptr;
  int gpu_;
  cudaStream_t stream_;
};

class NvidiaRuntime final : public Runtime {
 public:
  explicit NvidiaRuntime(int gpu) : gpu_(gpu) {
    const cudaDeviceProp properties = properties_of(gpu);
    const OnDevice selected(gpu_);
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measure the GPU's memory");
    int kilohertz = 0;
    check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, gpu), "describe the GPU");
    const double bandwidth = 2e3 * kilohertz * properties.memoryBusWidth / 8;  // Two transfers a cycle.
    device_ = {properties.name,
               properties.multiProcessorCount,
               static_cast<int>(properties.sharedMemPerBlockOptin),
               total,
               free,
               bandwidth,
               2 << 20};
    load_kernels(static_cast<Kernel*>(nullptr));
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "make a stream");
  }
  ~NvidiaRuntime() override { cudaStreamDestroy(stream_); }

  const DeviceInfo& device() const override { return device_; }

  void* allocate(Memory kind, size_t bytes) override {
    const OnDevice selected(gpu_);
    void* data = nullptr;
    const cudaError_t status =
        kind == Memory::Device ? cudaMalloc(&data, bytes) : cudaMallocHost(&data, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // Clears it.
      return nullptr;
    }
    check(status, "allocate memory");
    return data;
  }

  void release(Memory kind, void* data) noexcept override {
    cudaStreamSynchronize(stream_);
    kind == Memory::Device ? cudaFree(data) : cudaFreeHost(data);
  }

  void zero(void* data, size_t bytes) override {
    const OnDevice selected(gpu_);
    check(cudaMemsetAsync(data, 0, bytes, stream_), "clear memory");
  }

  void copy(Direction direction, void* to, const void* from, size_t bytes) override {
    const OnDevice selected(gpu_);
    const cudaMemcpyKind kind = direction == Direction::ToDevice ? cudaMemcpyHostToDevice
                                : direction == Direction::ToHost ? cudaMemcpyDeviceToHost
                                                                 : cudaMemcpyDeviceToDevice;
    check(cudaMemcpyAsync(to, from, bytes, kind, stream_), "copy memory");
  }

  void launch(const Launch& launch) override {
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(launch.blocks.x, launch.blocks.y, launch.blocks.z);
    config.blockDim = dim3(launch.threads);
    config.dynamicSmemBytes = launch.shared_bytes;
    config.stream = stream_;
    config.attrs = &overlap;
    config.numAttrs = overlaps_ ? 1 : 0;
    const OnDevice selected(gpu_);
    std::visit([&](const auto& arguments) { start(config, arguments); }, launch.kernel);
  }

  std::unique_ptr<Graph> capture(const std::function<void()>& launches) override {
    const OnDevice selected(gpu_);
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "capture a graph");
    cudaGraph_t graph = nullptr;
    try {
      launches();
    } catch (...) {
      if (cudaStreamEndCapture(stream_, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      cudaGetLastError();
      throw;
    }
    check(cudaStreamEndCapture(stream_, &graph), "capture a graph");
    const std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)> owner(graph, cudaGraphDestroy);
    return std::make_unique<NvidiaGraph>(graph, gpu_, stream_);
  }

  void wait() override { check(cudaStreamSynchronize(stream_), "run the model"); }

 private:
  template <class Arguments>
  static void start(const cudaLaunchConfig_t& config, const Arguments& arguments) {
    static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(Arguments) <= 4096);
    check(cudaLaunchKernelEx(&config, kernel<Arguments>, arguments), "launch a kernel");
  }

  template <class... Arguments>
  void load_kernels(std::variant<Arguments...>*) {
    (load_kernel<Arguments>(), ...);
  }

  template <class Arguments>
  void load_kernel() {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, kernel<Arguments>), "load the kernels");
    check(cudaFuncSetAttribute(kernel<Arguments>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               device_.shared_bytes - static_cast<int>(attributes.sharedSizeBytes)),
          "allow a kernel its shared memory");
    // Code that was compiled for an older GPU does not await_turn(), even when it runs on a newer one.
    overlaps_ = overlaps_ && attributes.ptxVersion >= 90;
  }

  int gpu_;
  DeviceInfo device_;
  cudaStream_t stream_ = nullptr;
  bool overlaps_ = may_overlap_launches();
};

}  // namespace

std::shared_ptr<Runtime> open_runtime(int gpu) { return std::make_shared<NvidiaRuntime>(gpu); }

}  // namespace norma::cuda

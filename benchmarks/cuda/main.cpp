// benchmark_cuda [DIVISOR]: times Llama 2 7B's shape in Q4_0, with random weights, and norms. It prints a
// name, a result and a goal on each line, between tabs. A divisor shrinks every size, to try the program out.

#include "backends/cuda/backend.h"
#include "backends/cuda/runtime.h"
#include "backends/gpu/memory.h"
#include "gpu/llama.h"

namespace norma {
namespace {

/// On rows that overflow the caches. Bytes read and bytes written both count.
void time_norms(cuda::Runtime& runtime, int divisor) {
  constexpr int repeats = 10;
  const int width = 4096 / divisor;
  const int rows = 16384 / divisor / divisor;
  const size_t values = static_cast<size_t>(rows) * width;
  cuda::Arena arena(&runtime);
  const cuda::Place x{arena.copy_of<float>(normal(values, 1)), width, width};
  const cuda::Place out{arena.allocate<float>(values, "buffers"), width, width};
  const auto bytes_a_second = [&](const std::function<void()>& once) {
    return repeats * 2.0 * sizeof(float) * values / seconds_of([&] {
             for (int i = 0; i < repeats; ++i) once();
             runtime.wait();
           });
  };
  const double copying = bytes_a_second(
      [&] { runtime.copy(cuda::Direction::WithinDevice, out.data, x.data, sizeof(float) * values); });
  fmt::print("copy\t{:.0f} GB/s, {:.0f}% of bandwidth\t\n", copying / 1e9,
             100 * copying / runtime.device().bandwidth);

  const cuda::BatchView batch{arena.zeros<cuda::Row>(rows, "buffers")};
  const float* parameters = arena.copy_of<float>(normal(width, 0.2f));
  for (const bool centred : {false, true}) {
    const plan::NormParts norm{centred, 1e-5f, parameters, centred ? parameters : nullptr, width};
    const cuda::RowChains kernel{batch, {0, 1}, {cuda::NormalizeRow{norm, x, out}}};
    const double speed = bytes_a_second(
        [&] { runtime.launch({{rows}, cuda::threads_for(width), cuda::reduction_bytes, kernel}); });
    fmt::print("norma {}\t{:.0f} GB/s, {:.0f}% of the copy\t90%\n", centred ? "LayerNorm" : "RMSNorm",
               speed / 1e9, 100 * speed / copying);
  }
}

}  // namespace
}  // namespace norma

int main(int argc, char** argv) try {
  const int divisor = norma::divisor_in(argc, argv);
  const auto runtime = norma::cuda::open_runtime();
  fmt::print("{}\t{:.0f} GB/s of bandwidth\t\n", runtime->device().name, runtime->device().bandwidth / 1e9);
  norma::time_model(std::bind_front(norma::cuda::compile_on, runtime), divisor, runtime->device().bandwidth,
                    "22600 on an H100");
  norma::time_norms(*runtime, divisor);
} catch (const std::exception& error) {
  std::fprintf(stderr, "benchmark_cuda: %s\n", error.what());
  return 1;
}

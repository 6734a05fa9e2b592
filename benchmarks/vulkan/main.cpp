// benchmark_vulkan [DIVISOR]: times a model on the GPU that --device vulkan takes. A divisor shrinks every
// size, to try the program out.

#include "backends/reference/backend.h"
#include "backends/vulkan/gpus.h"
#include "gpu/llama.h"

int main(int argc, char** argv) try {
  const int divisor = norma::divisor_in(argc, argv);
  norma::reference::Device host;
  const auto gpus = norma::vulkan::open_gpus(norma::vulkan::Asked::ByName, host);
  norma::time_model(std::bind_front(&norma::plan::Device::compile, gpus.front().get()), divisor, 0,
                    "1.5 times llama.cpp");
} catch (const std::exception& error) {
  std::fprintf(stderr, "benchmark_vulkan: %s\n", error.what());
  return 1;
}

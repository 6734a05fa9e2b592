// The linker takes these functions, and so has no need of the back end's own.

#include "verify/emulated_gpu.h"

#include "backends/cuda/trust/process.h"
#include "base/error.h"
#include "cuda/emulator/faults.h"
#include "support/scratch.h"

namespace norma::cuda {

using testing::emulated_gpu;

int count_gpus() {
  if (emulated_gpu.device.multiprocessors == 0) fail("the driver is too old");
  return 1 + static_cast<int>(emulated_gpu.others.size());
}

Identity identity_of(int gpu) {
  count_gpus();
  return {"emulator", emulated_gpu.driver + std::string(gpu, '+')};
}

std::string_view check_program() { return emulated_gpu.check_program; }

std::shared_ptr<Runtime> open_runtime(int gpu) {
  emulated_gpu.opened.insert(gpu);
  auto runtime = std::make_shared<emulator::EmulatedRuntime>(
      emulator::Order::Forward, gpu == 0 ? emulated_gpu.device : emulated_gpu.others.at(gpu - 1), gpu);
  runtime->take_memory(emulated_gpu.taken_unseen);
  return std::make_shared<emulator::FaultyRuntime>(runtime, [](const Launch& launch) {
    if (std::holds_alternative<NarrowProduct>(launch.kernel))
      emulated_gpu.device.free_memory -= std::exchange(emulated_gpu.reserved_at_first_product, 0);
  });
}

namespace {

/// Keeps the verdicts out of the user's cache.
class OwnCache : public ::testing::Environment {
  void SetUp() override { ::setenv("NORMA_CACHE", (folder_.emplace() / "cache").c_str(), 1); }
  void TearDown() override { folder_.reset(); }

  std::optional<testing::Scratch> folder_;
};

// NOLINTNEXTLINE(cert-err58-cpp): this is how GoogleTest takes one without a main().
const auto* const own_cache = ::testing::AddGlobalTestEnvironment(new OwnCache);

}  // namespace
}  // namespace norma::cuda

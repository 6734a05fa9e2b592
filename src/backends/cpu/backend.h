#pragma once

#include <memory>

#include "backends/cpu/kernels.h"
#include "plan/device.h"

namespace norma::cpu {

class ThreadPool;

/// The processor. A token's outputs have the same bits in any batch and on any number of threads.
///
/// Its back ends take turns on one pool of threads, which starts with the first, and has as many as that
/// one's options say.
class Device final : public plan::Device {
 public:
  Device();
  explicit Device(const Kernels& kernels) : kernels_(kernels) {}

  std::string_view name() const override { return kernels_.name; }
  uint64_t free_memory() const override;

  /// With the weights as they are packed.
  plan::Footprint footprint(const plan::Plan& plan, const plan::BackendOptions& options) const override;

  std::unique_ptr<plan::Backend> compile(plan::Plan plan, const plan::BackendOptions& options) override;
  std::vector<std::unique_ptr<plan::Backend>> compile_together(std::vector<plan::Plan> plans,
                                                               const plan::BackendOptions& options) override;

  const Kernels& kernels() const { return kernels_; }

 private:
  Kernels kernels_;
  std::shared_ptr<ThreadPool> pool_;
};

/// On threads of its own.
std::unique_ptr<plan::Backend> compile(plan::Plan plan, const plan::BackendOptions& options);

}  // namespace norma::cpu

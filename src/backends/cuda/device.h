#pragma once

#include <functional>
#include <mutex>

#include "backends/cuda/runtime.h"
#include "plan/device.h"

namespace norma::cuda {

/// An NVIDIA GPU. A token's outputs have the same bits in any batch.
class Device final : public plan::Device {
 public:
  /// Each back end gets a runtime, and so a stream, of its own, unless it is compiled together with others.
  explicit Device(std::function<std::shared_ptr<Runtime>()> open) : open_(std::move(open)) {}
  explicit Device(int gpu = 0) : Device([gpu] { return open_runtime(gpu); }) {}

  std::string_view name() const override { return "CUDA"; }
  bool supports(const plan::Op& op) const override;
  uint64_t free_memory() const override { return open_()->device().free_memory; }

  /// `weights` is all but the pages: with the buffers, every sequence's state, graphs and the GPU's rounding.
  plan::Footprint footprint(const plan::Plan& plan, const plan::BackendOptions& options) const override;

  /// They also name each kind of op in the plan that it does not support.
  std::vector<std::string> notices(const plan::Plan& plan,
                                   const plan::BackendOptions& options) const override;
  std::unique_ptr<plan::Backend> compile(plan::Plan plan, const plan::BackendOptions& options) override;
  std::vector<std::unique_ptr<plan::Backend>> compile_together(std::vector<plan::Plan> plans,
                                                               const plan::BackendOptions& options) override;

 private:
  std::function<std::shared_ptr<Runtime>()> open_;
  mutable std::once_flag is_described_;  // A fit asks for thousands of footprints.
  mutable DeviceInfo description_{};
};

}  // namespace norma::cuda

#pragma once

#include <mutex>

#include "backends/vulkan/adapter.h"
#include "plan/device.h"

namespace norma::vulkan {

class Context;

/// A GPU that Vulkan drives. A token's outputs have the same bits in any batch.
class Device final : public plan::Device {
 public:
  /// With no context, it makes its own when it first compiles a plan.
  explicit Device(Adapter adapter, std::shared_ptr<Context> context = nullptr)
      : adapter_(std::move(adapter)), context_(std::move(context)) {}

  std::string_view name() const override { return "Vulkan"; }
  bool supports(const plan::Op& op) const override;
  uint64_t free_memory() const override { return free_memory_of(adapter_); }
  bool shares_memory() const override { return adapter_.abilities.shares_memory; }
  plan::Footprint footprint(const plan::Plan& plan, const plan::BackendOptions& options) const override;

  /// They also name each kind of op in the plan that it does not support.
  std::vector<std::string> notices(const plan::Plan& plan,
                                   const plan::BackendOptions& options) const override;
  std::unique_ptr<plan::Backend> compile(plan::Plan plan, const plan::BackendOptions& options) override;
  std::vector<std::unique_ptr<plan::Backend>> compile_together(std::vector<plan::Plan> plans,
                                                               const plan::BackendOptions& options) override;

 private:
  std::shared_ptr<Context> live_context();

  Adapter adapter_;
  std::mutex compiling_;
  std::shared_ptr<Context> context_;
};

}  // namespace norma::vulkan

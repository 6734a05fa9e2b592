#include "backends/cuda/check/check.h"

#include "backends/cuda/backend.h"
#include "backends/cuda/check/forwarding_runtime.h"

namespace norma::cuda {
namespace {

/// With one multiprocessor, small matrices get the kernels and the blocks that a model's get from a whole
/// GPU.
class ShrinkingRuntime final : public ForwardingRuntime {
 public:
  using ForwardingRuntime::ForwardingRuntime;

  const DeviceInfo& device() const override { return shown_; }

  void shrink(bool to_one) {
    shown_.multiprocessors = to_one ? 1 : ForwardingRuntime::device().multiprocessors;
  }

 private:
  DeviceInfo shown_ = ForwardingRuntime::device();
};

Subject subject_on(const std::shared_ptr<Runtime>& runtime) {
  const auto shrinking = std::make_shared<ShrinkingRuntime>(runtime);
  return {[shrinking](plan::Plan plan, const plan::BackendOptions& options) {
            shrinking->shrink(false);
            return compile_on(shrinking, std::move(plan), options);
          },
          [shrinking](bool is_large) { shrinking->shrink(is_large); }};
}

}  // namespace

Verdict check(const std::shared_ptr<Runtime>& runtime, std::span<const Trial> trials,
              const std::function<void(const Trial&)>& on_start) {
  return gpu::check(subject_on(runtime), trials, on_start);
}

void warm_up(const std::shared_ptr<Runtime>& runtime) {
  for (const Trial& trial : trials()) {
    if (trial.warms_up) rehearse(subject_on(runtime), trial);
  }
}

}  // namespace norma::cuda

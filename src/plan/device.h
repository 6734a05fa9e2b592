#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "plan/backend.h"
#include "plan/footprint.h"
#include "plan/plan.h"

namespace norma::plan {

/// Something that can run plans: the processor, a GPU, or the reference.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string_view name() const = 0;

  /// Whether it has a kernel for an op.
  virtual bool supports(const Op& /*op*/) const { return true; }

  /// Bytes of its memory that can still be taken.
  virtual uint64_t free_memory() const = 0;

  /// Whether that is the host's memory too, as an integrated GPU's is.
  virtual bool shares_memory() const { return false; }

  /// What a plan would take of that.
  virtual Footprint footprint(const Plan& plan, const BackendOptions& options) const = 0;

  /// A line for each thing that will run otherwise than the options ask.
  virtual std::vector<std::string> notices(const Plan& /*plan*/, const BackendOptions& /*options*/) const {
    return {};
  }

  /// Throws OutOfMemory if the plan does not fit.
  virtual std::unique_ptr<Backend> compile(Plan plan, const BackendOptions& options) = 0;

  /// The same for plans that never run at once. They may share Footprint::buffers, so the outputs of one last
  /// only until any of them runs.
  virtual std::vector<std::unique_ptr<Backend>> compile_together(std::vector<Plan> plans,
                                                                 const BackendOptions& options) {
    std::vector<std::unique_ptr<Backend>> backends;
    backends.reserve(plans.size());
    for (Plan& plan : plans) backends.push_back(compile(std::move(plan), options));
    return backends;
  }
};

}  // namespace norma::plan

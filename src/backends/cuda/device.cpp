#include "backends/cuda/device.h"

#include <fmt/core.h>

#include <set>

#include "backends/cuda/backend.h"
#include "backends/cuda/coverage.h"

namespace norma::cuda {

bool Device::supports(const plan::Op& op) const { return !missing_kernel(op); }

plan::Footprint Device::footprint(const plan::Plan& plan, const plan::BackendOptions& options) const {
  std::call_once(is_described_, [this] { description_ = open_()->device(); });
  return footprint_on(description_, plan, options);
}

std::vector<std::string> Device::notices(const plan::Plan& plan, const plan::BackendOptions& options) const {
  std::set<std::string> lines;
  if (options.key_type == CacheType::F32 || options.value_type == CacheType::F32)
    lines.insert("with an f32 cache, attention runs on the GPU without its tensor cores");
  std::set<std::string_view> named;
  for (const plan::Node& node : plan.nodes) {
    if (const auto missing = missing_kernel(node.op); missing && named.insert(*missing).second)
      lines.insert(
          fmt::format("CUDA has no kernel for {}, as in '{}', so the CPU runs that", *missing, node.name));
    if (std::holds_alternative<plan::SelectKeys>(node.op) ||
        std::holds_alternative<plan::CompressedAttention>(node.op))
      lines.insert("sparse attention runs on the GPU without its tensor cores");
  }
  return {lines.begin(), lines.end()};
}

std::unique_ptr<plan::Backend> Device::compile(plan::Plan plan, const plan::BackendOptions& options) {
  return compile_on(open_(), std::move(plan), options);
}

std::vector<std::unique_ptr<plan::Backend>> Device::compile_together(std::vector<plan::Plan> plans,
                                                                     const plan::BackendOptions& options) {
  return compile_together_on(open_(), std::move(plans), options);
}

}  // namespace norma::cuda

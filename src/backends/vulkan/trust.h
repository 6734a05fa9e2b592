#pragma once

// Which adapters may run a model. Verdicts are remembered for each card, driver and set of shaders.

#include <functional>

#include "backends/vulkan/adapter.h"
#include "backends/vulkan/gpus.h"

namespace norma::vulkan {

/// The trials of gpu::check() that the device has shaders for, and one of the arithmetic that norms rely on.
gpu::Verdict self_check(plan::Device& device);

/// Is asked only for verdicts that are not remembered.
struct Examiner {
  std::function<gpu::Verdict(const Adapter&)> is_right;
  std::function<gpu::Verdict(const Adapter&)> is_faster;
};

Examiner examiner_against(plan::Device& cpu);

/// Nothing if the adapter may be used. An Error says why it must not be, and any other reason is returned.
std::optional<std::string> objection_to(const Adapter& adapter, Asked asked, const Examiner& examiner);

/// As open_gpus().
std::vector<Adapter> choose_among(std::vector<Adapter> all, Asked asked, const Examiner& examiner);

void forget_verdicts_on(const Adapter& adapter);

}  // namespace norma::vulkan

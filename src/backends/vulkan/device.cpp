#include "backends/vulkan/device.h"

#include <fmt/core.h>

#include <set>

#include "backends/gpu/packing.h"
#include "backends/vulkan/backend.h"
#include "backends/vulkan/driver/context.h"

namespace norma::vulkan {
namespace {

template <class... Ops>
bool holds_one_of(const auto& variant) {
  return (std::holds_alternative<Ops>(variant) || ...);
}

/// What no shader does of an op, in words for a user. An op that is new to the plan has none.
std::optional<std::string_view> missing_shader(const plan::Op& op) {
  using namespace plan;
  constexpr std::string_view sparse = "sparse attention";
  if (const auto* attention = std::get_if<Attention>(&op)) {
    if (holds_one_of<OfPrompt, OfReply>(attention->mask)) return "the attention of a decoder with an encoder";
    if (!holds_one_of<Causal, Window>(attention->mask)) return sparse;
    if (attention->query_bias) return "attention with each query's own bias";
  } else if (const auto* full = std::get_if<FullAttention>(&op)) {
    if (full->is_in_windows && (full->radius || !full->bias.empty()))
      return "attention by distance within windows";
  } else if (holds_one_of<SelectKeys, RankBlocks>(op)) {
    return sparse;
  } else if (holds_one_of<PoolBlocks, StoreBlocks, SelectBlocks, CompressedAttention>(op)) {
    return "compressed attention";
  } else if (!holds_one_of<Input, Embed, EmbedNgrams, Constant, MatMul, ExpertMatMul, Normalize, Rope,
                           StoreKv, CausalConv, GatedDelta, SelectiveScan, LinearAttention, Activate, Glu,
                           Xielu, Add, Multiply, Scale, ScaleByPosition, ScaleByPowerOfPosition,
                           ScaleByLogOfPosition, Clamp, SoftCap, SignedRoot, Power, Exp, Log, Pick, Softmax,
                           Sinkhorn, SumParts, MixParts, Rearrange, Route, MixExperts, KeepWanted>(op)) {
    return "an op";
  }
  return std::nullopt;
}

}  // namespace

bool Device::supports(const plan::Op& op) const { return !missing_shader(op); }

plan::Footprint Device::footprint(const plan::Plan& plan, const plan::BackendOptions& options) const {
  return vulkan::footprint(adapter_.abilities, plan, options);
}

std::vector<std::string> Device::notices(const plan::Plan& plan, const plan::BackendOptions& options) const {
  std::set<std::string> lines;
  for (const CacheType type : {options.key_type, options.value_type}) {
    if (type == CacheType::Q8_0 || type == CacheType::Q4_0)
      lines.insert(fmt::format("Vulkan has no shader for a {} cache; it is kept on the GPU as f16",
                               type == CacheType::Q8_0 ? "q8_0" : "q4_0"));
  }
  std::set<std::string_view> named;
  for (const plan::Node& node : plan.nodes) {
    if (const auto missing = missing_shader(node.op); missing && named.insert(*missing).second)
      lines.insert(
          fmt::format("Vulkan has no shader for {}, as in '{}', so the CPU runs that", *missing, node.name));
    if (const auto widened = gpu::widening_of(node)) lines.insert("Vulkan has no shader for " + *widened);
  }
  return {lines.begin(), lines.end()};
}

std::shared_ptr<Context> Device::live_context() {
  if (!context_ || context_->is_lost()) context_ = std::make_shared<Context>(adapter_);
  return context_;
}

std::vector<std::unique_ptr<plan::Backend>> Device::compile_together(std::vector<plan::Plan> plans,
                                                                     const plan::BackendOptions& options) {
  const std::scoped_lock lock(compiling_);
  return compile_together_on(live_context(), adapter_.abilities, std::move(plans), options);
}

std::unique_ptr<plan::Backend> Device::compile(plan::Plan plan, const plan::BackendOptions& options) {
  const std::scoped_lock lock(compiling_);
  return compile_on(live_context(), adapter_.abilities, std::move(plan), options);
}

}  // namespace norma::vulkan

#include "backends/cuda/device.h"

#include <fmt/core.h>

#include <set>

#include "backends/cuda/backend.h"
#include "backends/cuda/packing.h"

namespace norma::cuda {
namespace {

template <class... Ops>
bool is_one_of(const plan::Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

}  // namespace

bool Device::supports(const plan::Op& op) const {
  using namespace plan;
  if (const auto* full = std::get_if<FullAttention>(&op))
    return full->sharing == 1 && !full->radius && full->bias.empty();
  if (const auto* selection = std::get_if<SelectKeys>(&op)) return selection->block == 1;
  if (const auto* rope = std::get_if<Rope>(&op)) return rope->delay == 0;
  if (const auto* route = std::get_if<Route>(&op))
    return route->score != Route::Score::RootOfSoftplus && !route->experts_are_given;
  if (const auto* attention = std::get_if<plan::Attention>(&op)) {
    const plan::Mask& mask = attention->mask;
    if (const auto* selected = std::get_if<Selected>(&mask))
      return !selected->by_blocks && attention->sinks.empty();
    if (attention->query_bias || holds_alternative<plan::RankedBlocks>(mask)) return false;
    if (!attention->bias.empty() || holds_alternative<plan::OfPrompt>(mask) ||
        holds_alternative<plan::OfReply>(mask))
      return false;
  }
  return is_one_of<Input, Embed, Constant, MatMul, ExpertMatMul, Normalize, Rope, StoreKv, Attention,
                   CausalConv, GatedDelta, SelectiveScan, Activate, Glu, Add, Multiply, Scale,
                   ScaleByPosition, Clamp, SoftCap, Rearrange, Route, MixExperts, KeepWanted>(op);
}

plan::Footprint Device::footprint(const plan::Plan& plan, const plan::BackendOptions& options) const {
  return footprint_on(open_()->device(), plan, options);
}

std::vector<std::string> Device::notices(const plan::Plan& plan, const plan::BackendOptions& options) const {
  std::set<std::string> lines;
  if (options.key_type == CacheType::Q8_0 || options.value_type == CacheType::Q8_0)
    lines.insert("CUDA has no kernel for a q8_0 cache; it is kept on the GPU as f16");
  if (options.key_type == CacheType::F32 || options.value_type == CacheType::F32)
    lines.insert("with an f32 cache, attention runs on the GPU without its tensor cores");
  for (const plan::Node& node : plan.nodes) {
    if (std::holds_alternative<plan::SelectKeys>(node.op))
      lines.insert("sparse attention runs on the GPU without its tensor cores");
    const plan::Matrix* weights = node.traits().weights;
    if (weights == nullptr) continue;
    const gguf::TypeInfo& info = gguf::info(weights->type);
    const double own = 8.0 * info.block_bytes / info.block_values;
    const double packed = 8.0 * format_for(weights->type).chunk_bytes() / (tile_outputs * chunk_inputs);
    if (packed > 1.1 * own) {
      lines.insert(fmt::format(
          "CUDA has no kernel for {}; it runs on the GPU widened from {:.2f} to {:.2f} bits a weight",
          info.name, own, packed));
    }
  }
  return {lines.begin(), lines.end()};
}

std::unique_ptr<plan::Backend> Device::compile(plan::Plan plan, const plan::BackendOptions& options) {
  return compile_on(open_(), std::move(plan), options);
}

}  // namespace norma::cuda

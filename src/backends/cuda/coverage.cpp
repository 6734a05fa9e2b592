#include "backends/cuda/coverage.h"

#include "base/match.h"

namespace norma::cuda {
namespace {

using Missing = std::optional<std::string_view>;

template <class... Ops>
bool is_one_of(const auto& variant) {
  return (std::holds_alternative<Ops>(variant) || ...);
}

constexpr std::string_view biased_attention = "attention with a bias by distance";
constexpr std::string_view ranked_attention = "attention to each head's best blocks";

Missing missing_of_attention(const plan::Attention& op) {
  if (is_one_of<plan::OfPrompt, plan::OfReply>(op.mask)) return "the attention of a decoder with an encoder";
  if (is_one_of<plan::RankedBlocks>(op.mask)) return ranked_attention;
  return op.query_bias || !op.bias.empty() ? Missing(biased_attention) : std::nullopt;
}

/// An op that is new to the plan is not among them.
bool always_has_a_kernel(const plan::Op& op) {
  using namespace plan;
  return is_one_of<Input, Embed, EmbedNgrams, Constant, MatMul, ExpertMatMul, Normalize, Rope, StoreKv,
                   StoreBlocks, SelectKeys, SelectBlocks, PoolBlocks, CompressedAttention, CausalConv,
                   GatedDelta, SelectiveScan, Activate, Glu, Add, Multiply, Scale, ScaleByPosition, Clamp,
                   SoftCap, SignedRoot, Power, Pick, Softmax, Sinkhorn, SumParts, MixParts, Rearrange,
                   MixExperts, KeepWanted>(op);
}

}  // namespace

Missing missing_kernel(const plan::Op& op) {
  constexpr std::string_view temperature = "this model's attention temperature";
  return match(
      op, [](const plan::Attention& attention) { return missing_of_attention(attention); },
      [](const plan::FullAttention& full) { return full.bias.empty() ? Missing() : biased_attention; },
      [](const plan::Route& route) {
        const bool mixes_given = route.experts_are_given && route.score == plan::Route::Score::SparseMixer;
        return mixes_given ? "sparsemixer's weights of given experts" : Missing();
      },
      [](const plan::RankBlocks&) { return Missing(ranked_attention); },
      [](const plan::LinearAttention&) { return Missing("linear attention"); },
      [](const plan::Xielu&) { return Missing("xIELU"); },
      [](const plan::Exp&) { return Missing("exponentials"); },
      [](const plan::Log&) { return Missing("logarithms"); },
      [&](const plan::ScaleByPowerOfPosition&) { return Missing(temperature); },
      [&](const plan::ScaleByLogOfPosition&) { return Missing(temperature); },
      [&](const auto&) { return always_has_a_kernel(op) ? Missing() : "an op"; });
}

}  // namespace norma::cuda

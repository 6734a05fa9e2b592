#include "plan/traits.h"

#include "base/match.h"

namespace norma::plan {
namespace {

using enum Traits::Stage;

// There is no default, so an op that is left out does not compile.

Traits traits_of(const Input&) { return {Source}; }
Traits traits_of(const Embed&) { return {Source}; }
Traits traits_of(const Constant&) { return {Source}; }

Traits traits_of(const Normalize&) { return {Row}; }
Traits traits_of(const Rope&) { return {Row}; }
Traits traits_of(const StoreKv&) { return {.stage = Row, .is_cache = true}; }
Traits traits_of(const StoreBlocks&) { return {.stage = Row, .is_cache = true}; }
Traits traits_of(const ScaleByPosition&) { return {Row}; }
Traits traits_of(const ScaleByPowerOfPosition&) { return {Row}; }
Traits traits_of(const ScaleByLogOfPosition&) { return {Row}; }
Traits traits_of(const Power&) { return {Row}; }
Traits traits_of(const Pick&) { return {Row}; }
Traits traits_of(const Xielu&) { return {Row}; }
Traits traits_of(const Activate&) { return {Row}; }
Traits traits_of(const Glu&) { return {Row}; }
Traits traits_of(const Add&) { return {Row}; }
Traits traits_of(const Multiply&) { return {Row}; }
Traits traits_of(const Scale&) { return {Row}; }
Traits traits_of(const Clamp&) { return {Row}; }
Traits traits_of(const SoftCap&) { return {Row}; }
Traits traits_of(const SignedRoot&) { return {Row}; }
Traits traits_of(const SumParts&) { return {Row}; }
Traits traits_of(const MixParts&) { return {Row}; }
Traits traits_of(const Sinkhorn&) { return {Row}; }
Traits traits_of(const Softmax&) { return {Row}; }
Traits traits_of(const Exp&) { return {Row}; }
Traits traits_of(const Log&) { return {Row}; }
Traits traits_of(const Rearrange&) { return {Row}; }
Traits traits_of(const Route&) { return {Row}; }
Traits traits_of(const MixExperts&) { return {Row}; }
Traits traits_of(const KeepWanted&) { return {Row}; }

Traits traits_of(const MatMul& op) { return {Product, &op.weight}; }
Traits traits_of(const ExpertMatMul& op) { return {Product, &op.weight}; }

Traits traits_of(const Attention&) { return {Sequence}; }
Traits traits_of(const RankBlocks&) { return {Sequence}; }
Traits traits_of(const FullAttention&) { return {.stage = Sequence, .reads_whole_span = true}; }
Traits traits_of(const SelectKeys&) { return {Sequence}; }
Traits traits_of(const SelectBlocks&) { return {Sequence}; }
Traits traits_of(const CompressedAttention&) { return {Sequence}; }

Traits traits_of(const EmbedNgrams& op) {
  return {.stage = Sequence, .recurrent_floats = op.multipliers.size() - 1};
}

Traits traits_of(const PoolBlocks& op) {
  return {.stage = Sequence, .recurrent_floats = 3 * op.bias.size() / op.size};
}

Traits traits_of(const CausalConv& op) {
  const size_t width = op.weights.size() / op.taps;
  return {.stage = Sequence, .recurrent_floats = width * (op.taps - 1)};
}

Traits traits_of(const GatedDelta& op) {
  const size_t in_head = static_cast<size_t>(op.head_size) * op.head_size;
  return {.stage = Sequence, .recurrent_floats = in_head * op.value_heads};
}

Traits traits_of(const SelectiveScan& op) {
  const size_t in_head = static_cast<size_t>(op.head_size) * op.state_size;
  return {.stage = Sequence, .recurrent_floats = in_head * op.heads};
}

Traits traits_of(const LinearAttention& op) {
  const size_t in_head = static_cast<size_t>(op.head_size) * op.head_size;
  return {.stage = Sequence, .recurrent_floats = in_head * op.heads};
}

}  // namespace

Traits traits(const Op& op) {
  return dispatch([](const auto& each) { return traits_of(each); }, op);
}

}  // namespace norma::plan

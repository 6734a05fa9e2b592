#include "backends/cpu/residency.h"

#include <set>

#include "plan/fusion.h"

namespace norma::cpu {
namespace {

uint64_t bytes_when_packed(const plan::Matrix& matrix, const Kernels& kernels) {
  const MatMulKernels larger = kernels.matmul_rounding_halves(matrix.type);
  const uint64_t row = larger.panel_bytes(matrix.inputs) / kernels.panel_outputs;
  return row * matrix.outputs * matrix.count;
}

/// Whether a token reads only some of a product's matrices.
bool is_routed(const plan::Plan& plan, const plan::Node& node) {
  const auto* experts = std::get_if<plan::ExpertMatMul>(&node.op);
  return experts != nullptr && plan.input(node, 1).width / 2 < experts->weight.count;
}

}  // namespace

Residency choose_residency(const plan::Plan& plan, const Kernels& kernels, plan::WeightMemory memory) {
  Residency chosen;
  std::vector<size_t> always_read;
  std::vector<size_t> routed;
  std::set<plan::Matrix> seen;
  for (const plan::Node& node : plan.nodes) {
    const plan::Matrix* matrix = node.traits().weights;
    if (matrix == nullptr || !seen.insert(*matrix).second) continue;
    (is_routed(plan, node) ? routed : always_read).push_back(chosen.choices.size());
    chosen.choices.push_back({*matrix, false});
    chosen.file_bytes += matrix->bytes();
  }

  const bool file_fits = chosen.file_bytes <= memory.in_all;
  const auto pack_if_it_fits = [&](Residency::Choice& choice) {
    const uint64_t packed = chosen.packed_bytes + bytes_when_packed(choice.matrix, kernels);
    const uint64_t left = chosen.file_bytes - choice.matrix.bytes();
    if (packed > memory.packed || (file_fits && packed + left > memory.in_all)) return;
    choice.is_packed = true;
    chosen.packed_bytes = packed;
    chosen.file_bytes = left;
  };
  for (const size_t index : always_read) pack_if_it_fits(chosen.choices[index]);
  // Otherwise the system's cache does better, as it keeps the experts that are in use.
  if (file_fits) {
    for (const size_t index : routed) pack_if_it_fits(chosen.choices[index]);
  }
  return chosen;
}

}  // namespace norma::cpu

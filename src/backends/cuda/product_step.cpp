#include <algorithm>

#include "backends/cuda/product_launch.h"

namespace norma::cuda {
namespace {

Linear linear_of(Workspace& work, plan::NodeId id) {
  const plan::Op& op = work.node(id).op;
  if (const auto* plain = std::get_if<plan::MatMul>(&op))
    return {work.weights(plain->weight), plain->scale, nullptr, work.floats(plain->bias)};
  const auto& experts = std::get<plan::ExpertMatMul>(op);
  return {work.weights(experts.weight), 1, work.floats(experts.scales), work.floats(experts.bias)};
}

ProductOutput output_of(Workspace& work, const FusedOutput& fused) {
  ProductOutput output{
      .linears = {linear_of(work, fused.first), fused.second ? linear_of(work, *fused.second) : Linear{}},
      .gated = fused.second.has_value(),
      .activated = fused.function.has_value(),
      .function = fused.function.value_or(plan::Activation{}),
      .outputs = work.node(fused.first).traits().weights->outputs,
      .addend = fused.addend ? work.place(*fused.addend) : Place{},
      .out = work.place(fused.result)};
  if (fused.clamp) output.clamp = *fused.clamp;
  return output;
}

}  // namespace

Step product_step(Workspace& work, plan::Rows rows, const FusedProduct& stage) {
  const plan::Matrix& first = *work.node(stage.outputs[0].first).traits().weights;
  const int experts = stage.choices ? first.count : 0;
  Product blank{.input = {.x = work.place(stage.source), .size = first.inputs}, .sharers = 1, .entries = 1};
  if (const auto parts =
          stage.norm ? work.norm(std::get<plan::Normalize>(work.node(*stage.norm).op).norm) : std::nullopt) {
    blank.input.normalized = true;
    blank.input.norm = *parts;
  }
  if (stage.choices) {
    blank.choices = work.place(*stage.choices);
    blank.entries = blank.choices.width / 2;
    if (blank.input.x.width == blank.input.size) blank.sharers = blank.entries;
  }

  std::vector<Product> products;
  for (const FusedOutput& fused : stage.outputs) {
    const ProductOutput output = output_of(work, fused);
    blank.input.planes = output.linears[0].weights.format.planes();
    auto product = std::ranges::find_if(products, [&](const Product& other) {
      return other.input.planes == blank.input.planes &&
             other.outputs[0].linears[0].weights.is_compact() == output.linears[0].weights.is_compact() &&
             other.output_count < Product::max_outputs;
    });
    if (product == products.end()) product = products.insert(product, blank);
    product->outputs[product->output_count++] = output;
  }
  for (const Product& product : products) reserve_for(work, product, experts);
  return [&work, products, experts, rows](const Shape& shape, Runtime& runtime) {
    for (Product product : products) {
      product.entries *= shape.of(rows).count;
      launch_product(work, product, experts, shape.of(rows).count, runtime);
    }
  };
}

}  // namespace norma::cuda

#include <algorithm>

#include "backends/cuda/workspace.h"

namespace norma::cuda {
namespace {

/// Past so many rows, reading the activations again for each tile costs more than the wide kernel does.
constexpr int most_narrow_rows = 2 * NarrowProduct::columns;

/// For so few, a norm in each block is quicker than a launch that does it once.
constexpr int most_staged_in_block = 2;

constexpr int resident_narrow_warps = 16;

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
      .outputs = weights_of(work.node(fused.first).op)->outputs,
      .addend = fused.addend ? work.place(*fused.addend) : Place{},
      .out = work.place(fused.result)};
  if (fused.clamp) output.clamp = *fused.clamp;
  return output;
}

/// Chooses the kernels for a number of rows. Every choice gives the same bits.
class ProductLauncher {
 public:
  ProductLauncher(const Workspace& work, const Product& product, int experts, int rows, Runtime& runtime)
      : work_(work),
        product_(product),
        experts_(experts),
        rows_(rows),
        runtime_(runtime),
        device_(runtime.device()) {
    product_.entries = rows * product.used;
  }

  void launch() {
    // The narrow kernel reads an expert's weights again for each token that chose it.
    const bool few = rows_ <= most_narrow_rows && (experts_ == 0 || product_.entries <= 2 * experts_);
    few || wide_bytes(1, 2) > device_.shared_bytes ? launch_narrow() : launch_wide();
  }

 private:
  std::span<const ProductOutput> outputs() const {
    return std::span(product_.outputs).first(product_.output_count);
  }

  void stage() {
    const ProductInput& input = product_.input;
    product_.staged = {work_.scratch.as<std::byte>(), work_.units.as<float>(), input.staged_bytes()};
    runtime_.launch({{rows_ * (input.x.width / input.size)},
                     threads_for(input.size),
                     reduction_bytes,
                     StageVectors{input, product_.staged}});
  }

  void launch_narrow() {
    const NarrowProduct layout{product_};
    const int in_block = experts_ > 0 ? 1 : rows_;
    int64_t shared_bytes = layout.vectors_offset() + int64_t{in_block} * layout.vector_stride();
    if (in_block > most_staged_in_block || shared_bytes > device_.shared_bytes / 3) {
      stage();
      shared_bytes = layout.vectors_offset();
    }
    int tiles = 0;
    for (const ProductOutput& output : outputs()) tiles += output.tiles();
    const int groups = experts_ > 0 ? product_.entries : parts_in(rows_, NarrowProduct::columns);
    const int resident = device_.multiprocessors * (resident_narrow_warps / product_.input.slices());
    runtime_.launch({{groups, std::clamp(resident / groups, 1, tiles)},
                     threads_for(product_.input.size),
                     static_cast<int>(shared_bytes),
                     NarrowProduct{product_}});
  }

  int wide_bytes(int warps, int depth) const {
    int chunk_bytes = 0;
    for (const ProductOutput& output : outputs())
      chunk_bytes = std::max(chunk_bytes, output.linears[0].weights.chunk_bytes);
    return WideProduct::lists_bytes + std::max(depth * WideProduct{product_}.buffer_bytes(warps, chunk_bytes),
                                               4 * warps * WideProduct::columns * WideProduct::sums_stride);
  }

  int wide_blocks(int warps) const {
    int blocks = 0;
    for (const ProductOutput& output : outputs()) blocks += parts_in(output.tile_pairs(), warps);
    return blocks;
  }

  void launch_wide() {
    stage();
    WideProduct kernel{product_};
    int groups = parts_in(rows_, WideProduct::columns);
    if (experts_ > 0) {
      const GroupEntries sort{product_.choices, product_.entries, experts_, work_.groups.as<Group>(),
                              work_.sorted.as<int>()};
      runtime_.launch({{1}, max_threads, 8 * experts_, sort});
      kernel.groups = sort.groups;
      kernel.sorted = sort.sorted;
      groups = sort.group_count();
    }
    // Large blocks share more activations, but there must be enough of them to fill the device.
    int warps = max_warps;
    while (warps > 2 && int64_t{groups} * wide_blocks(warps) < device_.multiprocessors * 9 / 10) warps /= 2;
    while (wide_bytes(warps, 2) > device_.shared_bytes) warps /= 2;
    kernel.depth = wide_bytes(warps, 3) <= device_.shared_bytes ? 3 : 2;
    runtime_.launch(
        {{groups, wide_blocks(warps)}, warps * warp_size, wide_bytes(warps, kernel.depth), kernel});
  }

  const Workspace& work_;
  Product product_;
  int experts_;  // 0 for plain products.
  int rows_;
  Runtime& runtime_;
  const Device& device_;
};

}  // namespace

Step product_step(Workspace& work, plan::Rows rows, const FusedProduct& stage) {
  const plan::Matrix& first = *weights_of(work.node(stage.outputs[0].first).op);
  const int experts = stage.choices ? first.count : 0;
  Product blank{.input = {.x = work.place(stage.source), .size = first.inputs, .planes = 1}, .used = 1};
  if (const auto parts =
          stage.norm ? work.norm(std::get<plan::Normalize>(work.node(*stage.norm).op).norm) : std::nullopt) {
    blank.input.normalized = true;
    blank.input.norm = *parts;
  }
  const size_t batch_size = work.options.batch_size;
  if (stage.choices) {
    blank.choices = work.place(*stage.choices);
    blank.used = blank.choices.width / 2;
    const GroupEntries most{.entries = work.options.batch_size * blank.used, .experts = experts};
    work.groups.reserve(sizeof(Group) * most.group_count());
    work.sorted.reserve(sizeof(int) * most.entries);
  }

  std::vector<Product> products;
  for (const FusedOutput& fused : stage.outputs) {
    if (products.empty() || products.back().output_count == Product::max_outputs) products.push_back(blank);
    Product& product = products.back();
    const ProductOutput& output = product.outputs[product.output_count++] = output_of(work, fused);
    ProductInput& input = product.input;
    input.planes = std::max(input.planes, output.linears[0].weights.format.planes());
    const size_t vectors = batch_size * (input.x.width / input.size);
    work.scratch.reserve(vectors * input.staged_bytes());
    work.units.reserve(vectors * sizeof(float));
  }
  return [&work, products, experts, rows](const Shape& shape, Runtime& runtime) {
    for (const Product& product : products)
      ProductLauncher(work, product, experts, shape.of(rows).count, runtime).launch();
  };
}

}  // namespace norma::cuda

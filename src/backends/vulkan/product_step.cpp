#include <algorithm>
#include <climits>

#include "backends/gpu/packing.h"
#include "backends/vulkan/steps.h"
#include "base/error.h"

namespace norma::vulkan {
namespace {

static_assert(shader::block_inputs == gpu::lane_inputs && shader::narrow_outputs == gpu::tile_outputs);
static_assert(static_cast<int>(gpu::Scaling::General) == shader::general);

/// Some of the outputs of a matrix, or some of the experts.
struct WeightPart {
  int first_output, outputs;
  int first_matrix, matrices;

  plan::Matrix of(plan::Matrix whole) const {
    whole.data = whole.row(first_output, first_matrix);
    whole.outputs = outputs;
    whole.count = matrices;
    return whole;
  }
};

/// Parts that each fit a buffer.
std::vector<WeightPart> parts_of(const plan::Matrix& matrix, uint64_t largest_buffer) {
  const uint64_t tile_bytes =
      uint64_t{1} * parts_in(matrix.inputs, gpu::chunk_inputs) * gpu::format_for(matrix.type).chunk_bytes();
  const auto fitting = [&](int tiles, int most) {
    return static_cast<int>(std::clamp<uint64_t>(largest_buffer / (tiles * tile_bytes), 1, most));
  };
  const int matrices = fitting(gpu::tiles_for(matrix.outputs), matrix.count);
  const int outputs = 2 * gpu::tile_outputs * fitting(2, gpu::tiles_for(matrix.outputs) / 2);
  std::vector<WeightPart> parts;
  for (int first_matrix = 0; first_matrix < matrix.count; first_matrix += matrices) {
    for (int first = 0; first < matrix.outputs; first += outputs)
      parts.push_back({first, std::min(outputs, matrix.outputs - first), first_matrix,
                       std::min(matrices, matrix.count - first_matrix)});
  }
  return parts;
}

/// It lacks only its weights.
shader::Linear linear_of(Workspace& work, plan::NodeId id) {
  const plan::Op& op = work.node(id).op;
  if (const auto* plain = std::get_if<plan::MatMul>(&op))
    return {.bias = work.floats(plain->bias), .scale = plain->scale};
  const auto& experts = std::get<plan::ExpertMatMul>(op);
  return {.scales = work.floats(experts.scales), .bias = work.floats(experts.bias), .scale = 1};
}

int most_groups(int entries, int experts) {
  return entries / shader::wide_entries + std::min(experts, entries);
}

Variant narrow_variant(gpu::Format format, const Abilities& abilities) {
  const bool with_dots = abilities.has_integer_dots && format.scaling != gpu::Scaling::None;
  return {with_dots ? Shader::NarrowWithDots : Shader::Narrow,
          {format.bits, static_cast<int>(format.scaling)}};
}

Variant wide_variant(gpu::Format format, const Abilities& abilities) {
  Variant variant = narrow_variant(format, abilities);
  variant.shader = variant.shader == Shader::Narrow ? Shader::Wide : Shader::WideWithDots;
  const bool has_whole_blocks =
      format.scaling == gpu::Scaling::Plain || format.scaling == gpu::Scaling::Affine;
  const auto& shape = abilities.matrices;
  if (!shape || format.scaling == gpu::Scaling::None ||
      (!has_whole_blocks && shape->depth == shader::block_inputs))
    return variant;
  return {Shader::WideWithMatrices,
          {format.bits, static_cast<int>(format.scaling), shape->rows, shape->columns, shape->depth,
           shape->subgroup_size},
          shape->subgroup_size};
}

/// A shader::Product, on the host and on the device.
struct ProductPart {
  shader::Product product;
  shader::Address arguments;
  Variant narrow, wide;
};

void launch_products(std::span<const ProductPart> parts, int rows, std::vector<Launch>& launches) {
  constexpr double work_of_reading = 32;  // A narrow product takes the time of its weights' bytes.
  const shader::Product& first = parts.front().product;
  const int entries = rows * first.entries_in_row;
  const bool has_experts = first.choices.width > 0;
  const bool is_narrow =
      has_experts ? rows == 1 || entries <= 2 * first.all_matrices : rows <= shader::narrow_entries;
  int groups = is_narrow ? (has_experts ? entries : 1) : parts_in(entries, shader::wide_entries);
  if (has_experts && !is_narrow) {
    groups = most_groups(entries, first.all_matrices);
    launches.push_back({{Shader::Grouping},
                        {1, 1, 1},
                        1.0 * entries,
                        {.arguments = parts.front().arguments, .rows = rows, .count = groups}});
  }
  for (const ProductPart& part : parts) {
    const shader::Product& product = part.product;
    const int outputs = is_narrow ? shader::narrow_outputs : shader::wide_outputs >> product.is_gated;
    const double weights = 1.0 * (outputs << product.is_gated) * product.blocks * shader::block_inputs;
    launches.push_back({.variant = is_narrow ? part.narrow : part.wide,
                        .workgroups = {parts_in(product.outputs, outputs), groups, 1},
                        .work = weights * (is_narrow ? work_of_reading : shader::wide_entries),
                        .push = {.arguments = part.arguments, .rows = rows},
                        .may_overlap = &part != parts.data()});
  }
}

/// Lays out the scratch memory, stages the vectors in each form that is asked for, and cuts up the weights.
class ProductMaker {
 public:
  ProductMaker(Workspace& work, const gpu::FusedProduct& stage, RowChains& before)
      : work_(work),
        before_(before),
        x_(work.place(stage.source)),
        inputs_(weights(stage.outputs[0].first).inputs) {
    before.follow(stage.source);
    if (stage.norm) {
      const Place normalized = work.passing_rows(x_.width);
      before.add_norm(std::get<plan::Normalize>(work.node(*stage.norm).op), x_, normalized);
      x_ = normalized;
    }
    blank_.blocks = parts_in(inputs_, shader::block_inputs);
    blank_.entries_in_row = blank_.sharers = 1;
    blank_.all_matrices = weights(stage.outputs[0].first).count;
    if (!stage.choices) return;
    blank_.choices = work.place(*stage.choices);
    blank_.entries_in_row = blank_.choices.width / 2;
    if (x_.width == inputs_) blank_.sharers = blank_.entries_in_row;
    const int entries = work.options.batch_size * blank_.entries_in_row;
    blank_.groups_offset = take_scratch(sizeof(shader::Group) * most_groups(entries, blank_.all_matrices));
    blank_.sorted_offset = take_scratch(sizeof(int) * entries);
  }

  void add(const gpu::FusedOutput& output, std::vector<ProductPart>& parts) {
    const plan::Matrix& matrix = weights(output.first);
    const gpu::Format format = gpu::format_for(matrix.type);
    shader::Product product = blank_;
    product.first = linear_of(work_, output.first);
    if (output.second) product.second = linear_of(work_, *output.second);
    if (output.addend) product.addend = work_.place(*output.addend);
    product.result = work_.place(output.result);
    product.is_gated = output.second.has_value();
    product.function = output.function ? static_cast<int>(*output.function) : shader::no_function;
    product.is_clamped = output.clamp.has_value();
    product.low = output.clamp ? output.clamp->low : 0;
    product.high = output.clamp ? output.clamp->high : 0;
    product.staged_offset = staged(format.scaling == gpu::Scaling::None);
    product.all_outputs = matrix.outputs;

    for (const WeightPart& part : parts_of(matrix, work_.abilities.largest_buffer)) {
      load(product.first, part.of(matrix));
      if (output.second) load(product.second, part.of(weights(*output.second)));
      product.first_output = part.first_output;
      product.outputs = part.outputs;
      product.first_matrix = part.first_matrix;
      product.matrices = part.matrices;
      parts.push_back({product, work_.put(product), narrow_variant(format, work_.abilities),
                       wide_variant(format, work_.abilities)});
    }
  }

 private:
  const plan::Matrix& weights(plan::NodeId id) const { return *work_.node(id).traits().weights; }

  void load(shader::Linear& linear, const plan::Matrix& matrix) {
    const gpu::PackedMatrix packed = work_.weights(matrix);
    linear.chunks = packed.chunks;
    linear.units = packed.units;
  }

  int take_scratch(size_t bytes) {
    const size_t offset = scratch_bytes_;
    if (offset > INT_MAX)
      fail("a batch of {} tokens is too large for Vulkan; lower -b", work_.options.batch_size);
    scratch_bytes_ += (bytes + 15) / 16 * 16;
    work_.scratch.reserve(scratch_bytes_);
    return static_cast<int>(offset);
  }

  int staged(bool in_floats) {
    std::optional<int>& offset = in_floats ? floats_offset_ : integers_offset_;
    if (offset) return *offset;
    const size_t blocks =
        static_cast<size_t>(work_.options.batch_size) * (x_.width / inputs_) * blank_.blocks;
    offset = take_scratch(blocks * (in_floats ? shader::float_block_bytes : shader::integer_block_bytes));
    before_.add(shader::stage_op, shader::Staging{x_, inputs_, in_floats, *offset}, x_.width);
    return *offset;
  }

  Workspace& work_;
  RowChains& before_;
  Place x_;
  int inputs_;
  shader::Product blank_{};
  size_t scratch_bytes_ = 0;
  std::optional<int> floats_offset_;
  std::optional<int> integers_offset_;
};

}  // namespace

Step product_step(Workspace& work, const gpu::FusedProduct& stage, RowChains& before) {
  ProductMaker maker(work, stage, before);
  std::vector<ProductPart> parts;
  for (const gpu::FusedOutput& output : stage.outputs) maker.add(output, parts);
  return {before.rows(), [parts](const Shape&, int rows, std::vector<Launch>& launches) {
            launch_products(parts, rows, launches);
          }};
}

}  // namespace norma::vulkan

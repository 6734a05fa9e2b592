#include "engine/images/tower_runner.h"

#include <algorithm>

#include "engine/loading/placement.h"
#include "quant/dequantize.h"

namespace norma::engine {
namespace {

using image::Size;

/// A view is one batch.
LoadOptions options_for_tower(const plan::Plan& plan, LoadOptions options) {
  options.context = options.batch_size = plan.context;
  options.sequences = 1;
  options.cache_tokens = 0;
  options.mmap = true;
  options.adapters.clear();
  options.key_type = options.value_type =
      options.key_type == CacheType::F32 ? CacheType::F32 : CacheType::F16;
  place_as_companion(options);
  return options;
}

ModelRunner loaded(plan::Plan plan, const LoadOptions& options) {
  const LoadOptions own = options_for_tower(plan, options);
  return {std::move(plan), own};
}

/// Calls `visit(x, y)` at each `step` of a rectangle, line after line.
void scan(int left, int top, int right, int bottom, int step, auto visit) {
  for (int y = top; y < bottom; y += step) {
    for (int x = left; x < right; x += step) visit(x, y);
  }
}

/// Window by window, and in each of them group by group.
std::vector<plan::Coordinates> patches_in_order(Size grid, const models::Processor& processor) {
  const int merge = processor.merge;
  const int window = processor.window > 0 ? processor.window * merge : std::max(grid.width, grid.height);
  std::vector<plan::Coordinates> patches;
  scan(0, 0, grid.width, grid.height, window, [&](int left, int top) {
    const int right = std::min(left + window, grid.width);
    const int bottom = std::min(top + window, grid.height);
    const auto first = static_cast<int>(patches.size());
    const int last = first + (right - left) * (bottom - top) - 1;
    scan(left, top, right, bottom, merge, [&](int group_x, int group_y) {
      scan(group_x, group_y, group_x + merge, group_y + merge, 1,
           [&](int x, int y) { patches.push_back({{y, x, 0}, first, last}); });
    });
  });
  return patches;
}

/// `rows_of(name)` gives each input. The two plans have each other's too, and leave those unread.
plan::Outputs run_view(ModelRunner& runner, int count, std::span<const plan::Coordinates> coordinates,
                       auto rows_of) {
  std::vector<plan::InputRows> inputs;
  for (const std::string& name : runner.plan().inputs) inputs.push_back({rows_of(name), count});
  const plan::Span span{
      .sequence = 0, .position = 0, .wanted = count, .inputs = inputs, .coordinates = coordinates};
  return runner.backend().run({&span, 1});
}

}  // namespace

TowerRunner::TowerRunner(const models::Processor& processor, models::TowerPlans plans,
                         const LoadOptions& options)
    : processor_(processor),
      positions_(std::move(plans.positions)),
      encoder_(loaded(std::move(plans.encoder), options)),
      projector_(loaded(std::move(plans.projector), options)) {}

plan::Floats TowerRunner::encode(image::Pixels pixels, const models::Layout& layout) {
  for (const Size size : layout.sizes) pixels = resized(std::move(pixels), size, processor_.filter);
  plan::Floats rows;
  if (const Size tile{layout.tile, layout.tile}; layout.tile > 0) {
    scan(0, 0, pixels.size.width, pixels.size.height, layout.tile,
         [&](int x, int y) { encode_view(cropped(pixels, x, y, tile), rows); });
    pixels = resized(std::move(pixels), tile, processor_.filter);
  }
  encode_view(pixels, rows);
  return rows;
}

void TowerRunner::encode_view(const image::Pixels& view, plan::Floats& rows) {
  const Size grid = view.size / processor_.patch;
  const std::vector<plan::Coordinates> patches = patches_in_order(grid, processor_);
  const plan::Floats pixels = patches_of(view, patches);
  const plan::Floats positions =
      while_unchanged(encoder_.file(), [&] { return positions_of(grid, patches); });
  std::vector<plan::Coordinates> coordinates = patches;
  for (plan::Coordinates& patch : coordinates) {
    for (int& axis : patch.axes) axis += processor_.origin;
  }
  const plan::Outputs features =
      run_view(encoder_, static_cast<int>(patches.size()), coordinates, [&](std::string_view name) {
        return name == models::tower_port::pixels ? pixels.data() : positions.data();
      });

  const Size groups = grid / processor_.merge;
  const std::vector<plan::Output>& ports = encoder_.plan().outputs;
  const std::span<const float> projected =
      run_view(projector_, static_cast<int>(groups.area()), {}, [&](std::string_view name) {
        const auto port = std::ranges::find(ports, name, &plan::Output::name);
        return port == ports.end() ? nullptr : features[port - ports.begin()].data();
      }).front();

  const size_t width = projector_.plan().output_width();
  const size_t start = rows.size();
  rows.resize(start + projected.size());
  for (size_t group = 0; group * width < projected.size(); ++group) {
    const auto [y, x, unused] = patches[group * processor_.merge * processor_.merge].axes;
    const size_t place = y / processor_.merge * groups.width + x / processor_.merge;
    std::ranges::copy(projected.subspan(group * width, width), &rows[start + place * width]);
  }
}

plan::Floats TowerRunner::patches_of(const image::Pixels& view,
                                     std::span<const plan::Coordinates> patches) const {
  float normalised[image::Pixels::channels][256];
  scan(0, 0, 256, image::Pixels::channels, 1, [&](int byte, int colour) {
    normalised[colour][byte] =
        (static_cast<float>(byte) / 255 - processor_.mean[colour]) / processor_.deviation[colour];
  });
  const int side = processor_.patch;
  plan::Floats values(view.values.size());
  float* next = values.data();
  for (const plan::Coordinates& patch : patches) {
    const int top = patch.axes[0] * side;
    const int left = patch.axes[1] * side;
    for (int colour = 0; colour < image::Pixels::channels; ++colour)
      scan(left, top, left + side, top + side, 1,
           [&](int x, int y) { *next++ = normalised[colour][view.at(x, y)[colour]]; });
  }
  return values;
}

plan::Floats TowerRunner::positions_of(Size grid, std::span<const plan::Coordinates> patches) const {
  if (!positions_) return {};
  const plan::Matrix& tables = positions_->tables;
  plan::Floats sums(patches.size() * tables.inputs);
  plan::Floats row(tables.inputs);
  for (float* sum = sums.data(); const plan::Coordinates& patch : patches) {
    for (const auto& tap : positions_->taps(grid, patch.axes[1], patch.axes[0])) {
      if (tap.row >= tables.outputs)
        fail("the tower has {} positions, which are too few for {} by {} patches", tables.outputs, grid.width,
             grid.height);
      quant::dequantize(tables.type, tables.row(tap.row, tap.table), row);
      std::ranges::transform(row, std::span(sum, row.size()), sum,
                             [&](float value, float so_far) { return so_far + tap.weight * value; });
    }
    sum += row.size();
  }
  return sums;
}

}  // namespace norma::engine

#include "inspection/tolerance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quant/dequantize.h"

namespace norma::inspection {
namespace {

using plan::Floats;

/// Float arithmetic may miss by this share of a value, plus the same share of its row's root mean square.
constexpr double float_tolerance = 1e-4;

// Beside quantized weights a back end may round activations, at its coarsest to 255 levels in runs of 256.
constexpr size_t rounding_run = 256;
constexpr double rounding_steps = 127;

double sum_of_squares(std::span<const float> x) {
  return std::transform_reduce(x.begin(), x.end(), 0.0, std::plus{},
                               [](double value) { return value * value; });
}

double largest_magnitude(std::span<const float> x) {
  double largest = 0;
  for (const double value : x) largest = std::max(largest, std::abs(value));
  return largest;
}

template <class T>
std::span<T> head_of(std::span<T> row, size_t head, size_t heads) {
  return row.subspan(head * (row.size() / heads), row.size() / heads);
}

std::span<const float> run_at(std::span<const float> x, size_t first) {
  return x.subspan(first, std::min(rounding_run, x.size() - first));
}

/// A step of the activations of a run. Rounded halves have 15 bits for a run's length. Their weights are
/// rounded alike, which doubles the variance.
double rounding_step(gguf::TensorType type, Operands operands, bool round_halves,
                     std::span<const float> run) {
  if (gguf::info(type).block_values > 1) return largest_magnitude(run) / rounding_steps;
  if (operands == Operands::Halves)
    return type == gguf::TensorType::F32 ? 0 : largest_magnitude(run) * 0x1p-10;
  const bool is_half = type == gguf::TensorType::F16 || type == gguf::TensorType::BF16;
  return round_halves && is_half ? std::sqrt(2 * sum_of_squares(run)) / INT16_MAX : 0;
}

/// Each activation moves by at most half a step, so by Hoeffding's inequality an output moves by more than
/// 3 |weights * steps| with a chance below 2 e^-18. For errors spread evenly that is 10 standard deviations.
void allow_for_rounding(const plan::Matrix& weight, int which, float scale, Operands operands,
                        bool round_halves, std::span<const float> x, std::span<double> allowed) {
  std::vector<double> steps;
  for (size_t first = 0; first < x.size(); first += rounding_run) {
    steps.push_back(rounding_step(weight.type, operands, round_halves, run_at(x, first)));
  }
  if (std::ranges::max(steps) == 0) return;
  Floats row(weight.inputs);
  for (int output = 0; output < weight.outputs; ++output) {
    quant::dequantize(weight.type, weight.row(output, which), row);
    double squares = 0;
    for (size_t run = 0; run < steps.size(); ++run) {
      squares += steps[run] * steps[run] * sum_of_squares(run_at(row, run * rounding_run));
    }
    allowed[output] += 3 * std::abs(scale) * std::sqrt(squares);
  }
}

void allow_for_rounding(const plan::ExpertMatMul& op, Operands operands, bool round_halves,
                        std::span<const float> x, const Floats& choices, std::span<double> allowed) {
  const size_t inputs = op.weight.inputs;
  for (size_t choice = 0; choice < choices.size() / 2; ++choice) {
    const int expert = static_cast<int>(choices[choice]);
    allow_for_rounding(op.weight, expert, op.scales.empty() ? 1 : op.scales[expert], operands, round_halves,
                       x.subspan(choice * inputs % x.size(), inputs),
                       allowed.subspan(choice * op.weight.outputs));
  }
}

double precision_of(plan::CacheType type, Operands operands) {
  switch (type) {
    case plan::CacheType::F32:
      return 0x1p-22;
    case plan::CacheType::F16:
      return operands == Operands::Halves ? 0x1p-10 : 0x1p-14;
    case plan::CacheType::Q8_0:
      return 0x1p-8;
    case plan::CacheType::Q4_0:
      return 0x1p-3;
  }
  __builtin_unreachable();
}

}  // namespace

Tolerances::Tolerances(const plan::Plan& plan, const plan::BackendOptions& options, Operands operands)
    : plan_(plan),
      operands_(operands),
      round_halves_(options.round_halves),
      cache_precision_(
          std::max(precision_of(options.key_type, operands), precision_of(options.value_type, operands))) {}

std::vector<double> Tolerances::of(plan::NodeId id, std::span<const Floats> values, const Floats& exact) {
  const plan::Node& node = plan_.nodes[id];
  if (std::holds_alternative<plan::StoreKv>(node.op)) {
    note_stored(id, values[node.inputs[0]], values[node.inputs[1]]);
    return {};
  }
  if (std::holds_alternative<plan::StoreBlocks>(node.op)) return {};
  const double typical = std::sqrt(sum_of_squares(exact) / static_cast<double>(exact.size()));
  std::vector<double> allowed(exact.size());
  std::ranges::transform(exact, allowed.begin(),
                         [&](float value) { return float_tolerance * (std::abs(value) + typical); });

  if (const auto* product = std::get_if<plan::MatMul>(&node.op)) {
    allow_for_rounding(product->weight, 0, product->scale, operands_, round_halves_, values[node.inputs[0]],
                       allowed);
  } else if (const auto* experts = std::get_if<plan::ExpertMatMul>(&node.op)) {
    allow_for_rounding(*experts, operands_, round_halves_, values[node.inputs[0]], values[node.inputs[1]],
                       allowed);
  } else if (const auto* attention = std::get_if<plan::Attention>(&node.op)) {
    allow_for_cache(node.inputs[1], attention->heads, attention->scale, values[node.inputs[0]], allowed);
  } else if (const auto* compressed = std::get_if<plan::CompressedAttention>(&node.op)) {
    allow_for_cache(node.inputs[1], compressed->heads, compressed->scale, values[node.inputs[0]], allowed);
  } else if (std::holds_alternative<plan::Route>(node.op)) {
    // The experts' indices say nothing of the size of their weights.
    std::ranges::transform(exact, allowed.begin(),
                           [](float value) { return float_tolerance * std::abs(value); });
  }
  return allowed;
}

void Tolerances::note_stored(plan::NodeId id, std::span<const float> keys, std::span<const float> values) {
  const size_t heads = std::get<plan::StoreKv>(plan_.nodes[id].op).heads;
  std::vector<Extremes>& cache = caches_.try_emplace(id, heads).first->second;
  for (size_t head = 0; head < heads; ++head) {
    auto& [longest_key, largest_value] = cache[head];
    longest_key = std::max(longest_key, std::sqrt(sum_of_squares(head_of(keys, head, heads))));
    largest_value = std::max(largest_value, largest_magnitude(head_of(values, head, heads)));
  }
}

/// Rounding a query and a key moves their score by at most the precision times their lengths, and that moves
/// the result by the same share of the largest value. Rounding the values and their weights adds a few units
/// more.
void Tolerances::allow_for_cache(plan::NodeId store, int heads, float scale, std::span<const float> queries,
                                 std::span<double> allowed) const {
  constexpr double for_values_and_weights = 8;
  const std::vector<Extremes>& cache = caches_.at(store);
  for (int head = 0; head < heads; ++head) {
    const auto [longest_key, largest_value] = cache[head / (heads / cache.size())];
    const double largest_score =
        scale * std::sqrt(sum_of_squares(head_of(queries, head, heads))) * longest_key;
    for (double& each : head_of(allowed, head, heads)) {
      each += cache_precision_ * (largest_score + for_values_and_weights) * largest_value;
    }
  }
}

}  // namespace norma::inspection

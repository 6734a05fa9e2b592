#include "backends/reference/recurrent.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace norma::reference {
namespace {

using plan::Floats;

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

std::vector<double> with_unit_length(std::span<const float> x, double epsilon) {
  double squares = epsilon;
  for (const double value : x) squares += value * value;
  std::vector<double> unit;
  for (const double value : x) unit.push_back(squares == 0 ? 0 : value / std::sqrt(squares));
  return unit;
}

}  // namespace

Floats convolve(const plan::CausalConv& op, const Floats& x, Floats& history) {
  history.insert(history.end(), x.begin(), x.end());
  Floats out(x.size());
  for (size_t column = 0; column < x.size(); ++column) {
    double sum = 0;
    for (size_t i = column; i < history.size(); i += x.size()) sum += double{op.weights[i]} * history[i];
    out[column] = static_cast<float>(sum);
  }
  history.erase(history.begin(), history.begin() + std::ssize(x));
  return out;
}

Floats apply_delta_rule(const plan::GatedDelta& op, const Floats& qkv, const Floats& alpha,
                        const Floats& beta, Floats& state) {
  const size_t size = op.head_size;
  const auto part = [&](int index) { return std::span(qkv).subspan(index * size, size); };
  Floats out;
  for (int head = 0; head < op.value_heads; ++head) {
    const auto q = with_unit_length(part(head % op.key_heads), op.epsilon);
    const auto k = with_unit_length(part(op.key_heads + head % op.key_heads), op.epsilon);
    const auto v = part(2 * op.key_heads + head);
    const double kept = std::exp(op.decay[head] * softplus(alpha[head]));
    const double rate = 1 / (1 + std::exp(-double{beta[head]}));

    for (size_t column = 0; column < size; ++column) {
      const auto cell = [&](size_t row) -> float& { return state[(head * size + row) * size + column]; };
      double recalled = 0;
      for (size_t row = 0; row < size; ++row) recalled += kept * cell(row) * k[row];
      double result = 0;
      for (size_t row = 0; row < size; ++row) {
        cell(row) = static_cast<float>(kept * cell(row) + k[row] * rate * (v[column] - recalled));
        result += cell(row) * q[row];
      }
      out.push_back(static_cast<float>(result / std::sqrt(size)));
    }
  }
  return out;
}

}  // namespace norma::reference

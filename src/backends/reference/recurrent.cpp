#include "backends/reference/recurrent.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace norma::reference {
namespace {

using plan::Floats;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

std::vector<double> with_unit_length(std::span<const float> x, double epsilon) {
  double squares = epsilon;
  for (const double value : x) squares += value * value;
  std::vector<double> unit;
  for (const double value : x) unit.push_back(squares == 0 ? 0 : value / std::sqrt(squares));
  return unit;
}

}  // namespace

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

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

Floats pool(const plan::PoolBlocks& op, int place, const Floats& x, const Floats& gates, Floats& state) {
  Floats out(op.overlaps ? x.size() / 2 : x.size());
  const size_t own = x.size() - out.size();  // The first column of this block's pool.
  if (place == 0) {                          // What the first halves have gathered moves on to the second.
    const Floats gathered(state.begin(), state.begin() + 3 * static_cast<ptrdiff_t>(own));
    std::ranges::fill(state, 0);
    std::ranges::copy(gathered, state.end() - std::ssize(gathered));
  }
  for (size_t i = 0; i < x.size(); ++i) {
    float& top = state[3 * i];
    float& total = state[3 * i + 1];
    float& sum = state[3 * i + 2];
    const float gate = gates[i] + op.bias[place * x.size() + i];
    const double new_top = total == 0 ? gate : std::max(top, gate);
    const double kept = total == 0 ? 0 : std::exp(top - new_top);
    const double weight = std::exp(gate - new_top);
    total = static_cast<float>(total * kept + weight);
    sum = static_cast<float>(sum * kept + weight * x[i]);
    top = static_cast<float>(new_top);
    if (place == op.size - 1 && i >= own) out[i - own] = sum / total;
  }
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
    const double rate = logistic(beta[head]);
    std::vector<double> kept(size);
    for (size_t row = 0; row < size; ++row) {
      const double gate = alpha[op.decays_by_row ? head * size + row : head];
      kept[row] = std::exp(op.lower_bound < 0 ? op.lower_bound * logistic(-op.decay[head] * gate)
                                              : op.decay[head] * softplus(gate));
    }

    for (size_t column = 0; column < size; ++column) {
      const auto cell = [&](size_t row) -> float& { return state[(head * size + row) * size + column]; };
      double recalled = 0;
      for (size_t row = 0; row < size; ++row) recalled += kept[row] * cell(row) * k[row];
      double result = 0;
      for (size_t row = 0; row < size; ++row) {
        cell(row) = static_cast<float>(kept[row] * cell(row) + k[row] * rate * (v[column] - recalled));
        result += cell(row) * q[row];
      }
      out.push_back(static_cast<float>(result / std::sqrt(size)));
    }
  }
  return out;
}

Floats scan(const plan::SelectiveScan& op, const Floats& xbc, const Floats& steps, Floats& state) {
  const size_t width = static_cast<size_t>(op.heads) * op.head_size;
  const size_t rows = op.state_size;
  Floats out(width);
  for (size_t column = 0; column < width; ++column) {
    const size_t head = column / op.head_size;
    const size_t group = head / (op.heads / op.groups);
    const float* b = &xbc[width + group * rows];
    const float* c = b + op.groups * rows;
    const double x = xbc[column];
    const double dt = softplus(steps[head]);
    double result = op.skip[head] * x;
    for (size_t row = 0; row < rows; ++row) {
      const double kept = std::exp(op.decay[op.decays_by_row() ? row * op.heads + head : head] * dt);
      float& cell = state[column * rows + row];
      cell = static_cast<float>(kept * cell + b[row] * dt * x);
      result += double{cell} * c[row];
    }
    out[column] = static_cast<float>(result);
  }
  return out;
}

Floats attend_linearly(const plan::LinearAttention& op, const std::vector<Floats>& inputs, Floats& state) {
  enum : size_t { queries, keys, values, decays, probes, erasers };
  const size_t size = op.head_size;
  const bool erases = inputs.size() > probes;
  Floats out(op.heads * size);
  for (size_t column = 0; column < out.size(); ++column) {
    const auto of = [&](size_t input, size_t row) -> double {
      return inputs[input][column / size * size + row];
    };
    float* cells = &state[column * size];
    double recalled = 0;
    for (size_t row = 0; erases && row < size; ++row) recalled += cells[row] * of(probes, row);
    double result = 0;
    for (size_t row = 0; row < size; ++row) {
      const double added =
          of(keys, row) * inputs[values][column] + (erases ? of(erasers, row) * recalled : 0);
      cells[row] = static_cast<float>(std::exp(of(decays, row)) * cells[row] + added);
      result += cells[row] * of(queries, row);
    }
    out[column] = static_cast<float>(result);
  }
  return out;
}

}  // namespace norma::reference

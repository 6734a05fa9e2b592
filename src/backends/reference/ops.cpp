// What each op computes for one token.

#include <algorithm>
#include <numbers>
#include <numeric>

#include "backends/reference/attention.h"
#include "backends/reference/norm.h"
#include "backends/reference/recurrent.h"
#include "backends/reference/routing.h"
#include "base/match.h"
#include "quant/dequantize.h"

namespace norma::reference {
namespace {

using namespace plan;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double activated(Activation function, double x) {
  switch (function) {
    case Activation::Silu:
      return x * sigmoid(x);
    case Activation::Gelu:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::Sigmoid:
      return sigmoid(x);
    case Activation::ReluSquared:
      return x < 0 ? 0 : x * x;
    case Activation::GeluErf:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Activation::Softplus:
      return softplus(x);
  }
  __builtin_unreachable();
}

Floats row_of(const Matrix& matrix, int row, int which = 0) {
  Floats values(matrix.inputs);
  quant::dequantize(matrix.type, matrix.row(row, which), values);
  return values;
}

Floats compute(const Input& op, const NodeStep& step) {
  const std::span<const float> given = step.token.given(op, step.width());
  return {given.begin(), given.end()};
}

Floats compute(const Embed& op, const NodeStep& step) { return row_of(op.table, step.token.looked_up(op)); }

Floats compute(const EmbedNgrams& op, const NodeStep& step) {
  Floats& earlier = step.recurrent_state();  // The latest first.
  if (step.position() == 0) std::ranges::fill(earlier, op.boundary);
  std::vector<uint64_t> tokens(earlier.begin(), earlier.end());
  if (op.spellings.empty()) std::fill(std::ranges::find(tokens, op.boundary), tokens.end(), op.boundary);
  tokens.insert(tokens.begin(), step.token.span->tokens[step.token.among_span]);
  earlier.assign(tokens.begin(), tokens.end() - 1);

  Floats out;
  for (const EmbedNgrams::Head& head : op.heads) {
    uint64_t hash = 0;
    for (int i = 0; i < head.length; ++i)
      hash ^= op.spelling_of(static_cast<int>(tokens[i])) * op.multipliers[i];
    const Floats part = row_of(op.table, head.first_row + static_cast<int>(hash % head.rows));
    out.insert(out.end(), part.begin(), part.end());
  }
  return out;
}

Floats compute(const Constant& op, const NodeStep&) { return op.values; }

Floats compute(const MatMul& op, const NodeStep& step) {
  return step.row([&](int i) {
    const double product = dot(row_of(op.weight, i).data(), step.input(0).data(), op.weight.inputs);
    return product * op.scale + (op.bias.empty() ? 0 : op.bias[i]);
  });
}

Floats compute(const Normalize& op, const NodeStep& step) {
  Floats out(step.width());
  normalize(op.norm, op.size, step.input(0), out);
  return out;
}

Floats compute(const Rope& op, const NodeStep& step) {
  Floats out = step.input(0);
  const auto& [frequencies, gain] = op.rotation_for(step.token.span->length);
  const int pairs = static_cast<int>(frequencies.size());
  const bool adjacent = op.layout == Rope::Layout::Adjacent;
  for (int start = op.first; start < step.width(); start += op.head_size) {
    for (int i = 0; i < pairs; ++i) {
      const double angle = step.token.position_for(op, i) * frequencies[i];
      const int a = start + (adjacent ? 2 * i : i);
      const int b = a + (adjacent ? 1 : pairs);
      out[a] = gain * (step.input(0)[a] * std::cos(angle) - step.input(0)[b] * std::sin(angle));
      out[b] = gain * (step.input(0)[a] * std::sin(angle) + step.input(0)[b] * std::cos(angle));
    }
  }
  return out;
}

Floats compute(const ScaleByPosition& op, const NodeStep& step) {
  const int periods = (step.position() + op.offset) / op.period;
  return step.row([&](int i) { return step.input(0)[i] * (1 + op.growth * std::log1p(periods)); });
}

Floats compute(const ScaleByPowerOfPosition& op, const NodeStep& step) {
  return step.row(
      [&](int i) { return step.input(0)[i] * std::pow(1 + (step.position() + 1.0) / op.period, op.power); });
}

Floats compute(const ScaleByLogOfPosition& op, const NodeStep& step) {
  const double periods = std::max(1.0, (step.position() + 1.0) / op.period);
  return step.row([&](int i) { return step.input(0)[i] * (1 + op.growth * std::log(periods)); });
}

Floats compute(const Power& op, const NodeStep& step) {
  return step.row([&](int i) { return std::pow(double{step.input(0)[i]}, op.exponent); });
}

Floats compute(const Pick&, const NodeStep& step) {
  return step.row([&](int i) { return step.input(0)[static_cast<size_t>(step.input(1)[i])]; });
}

Floats compute(const Xielu& op, const NodeStep& step) {
  return step.row([&](int i) {
    const double x = step.input(0)[i];
    const double below = std::expm1(std::min<double>(x, op.epsilon)) - x;
    return op.beta * x + (x > 0 ? op.positive * x * x : op.negative * below);
  });
}

Floats compute(const CausalConv& op, const NodeStep& step) {
  return convolve(op, step.input(0), step.recurrent_state());
}

Floats compute(const PoolBlocks& op, const NodeStep& step) {
  return pool(op, step.position() % op.size, step.input(0), step.input(1), step.recurrent_state());
}

Floats compute(const GatedDelta& op, const NodeStep& step) {
  return apply_delta_rule(op, step.input(0), step.input(1), step.input(2), step.recurrent_state());
}

Floats compute(const SelectiveScan& op, const NodeStep& step) {
  return scan(op, step.input(0), step.input(1), step.recurrent_state());
}

Floats compute(const LinearAttention& op, const NodeStep& step) {
  std::vector<Floats> inputs(step.node().inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = step.input(i);
  return attend_linearly(op, inputs, step.recurrent_state());
}

Floats compute(const SumParts&, const NodeStep& step) {
  const auto run = std::ssize(step.input(0)) / step.width();
  return step.row([&](int i) {
    return std::accumulate(step.input(0).begin() + i * run, step.input(0).begin() + (i + 1) * run, 0.0);
  });
}

Floats compute(const MixParts& op, const NodeStep& step) {
  const int parts = static_cast<int>(step.input(0).size()) / op.size;
  return step.row([&](int i) {
    double sum = 0;
    for (int part = 0; part < parts; ++part)
      sum += double{step.input(1)[i / op.size * parts + part]} * step.input(0)[part * op.size + i % op.size];
    return sum;
  });
}

Floats compute(const Sinkhorn& op, const NodeStep& step) {
  std::vector<double> square(step.input(0).begin(), step.input(0).end());
  // Value i of a line is at line * between + i * along.
  const auto divide_lines = [&](int between, int along, double epsilon) {
    for (int line = 0; line < op.side; ++line) {
      double sum = epsilon;
      for (int i = 0; i < op.side; ++i) sum += square[line * between + i * along];
      for (int i = 0; i < op.side; ++i) square[line * between + i * along] /= sum;
    }
  };
  for (int i = 0; i < step.width(); ++i) {
    const auto line = std::span(step.input(0)).subspan(i - i % op.side, op.side);
    square[i] = std::exp(square[i] - std::ranges::max(line));
  }
  if (op.starts_with_softmax) {
    divide_lines(op.side, 1, 0);
    for (double& value : square) value += op.epsilon;
  }
  for (int round = 0; round < op.rounds; ++round) {
    if (round > 0 || !op.starts_with_softmax) divide_lines(op.side, 1, op.epsilon);
    divide_lines(1, op.side, op.epsilon);
  }
  return {square.begin(), square.end()};
}

Floats compute(const Softmax&, const NodeStep& step) {
  const double top = std::ranges::max(step.input(0));
  double sum = 0;
  for (const float x : step.input(0)) sum += std::exp(x - top);
  return step.row([&](int i) { return std::exp(step.input(0)[i] - top) / sum; });
}

Floats compute(const Exp&, const NodeStep& step) {
  return step.row([&](int i) { return std::exp(step.input(0)[i]); });
}

Floats compute(const Log&, const NodeStep& step) {
  return step.row([&](int i) { return std::log(step.input(0)[i]); });
}

Floats compute(const Activate& op, const NodeStep& step) {
  return step.row([&](int i) { return activated(op.function, step.input(0)[i]); });
}

Floats compute(const Glu& op, const NodeStep& step) {
  return step.row([&](int i) { return activated(op.function, step.input(0)[i]) * step.input(1)[i]; });
}

Floats compute(const Add&, const NodeStep& step) {
  return step.row([&](int i) { return step.input(0)[i] + step.input(1)[i]; });
}

Floats compute(const Multiply&, const NodeStep& step) {
  const size_t run = step.input(0).size() / step.input(1).size();
  return step.row([&](int i) { return step.input(0)[i] * step.input(1)[i / run]; });
}

Floats compute(const Scale& op, const NodeStep& step) {
  return step.row([&](int i) { return step.input(0)[i] * op.factor; });
}

Floats compute(const Clamp& op, const NodeStep& step) {
  return step.row([&](int i) { return std::clamp(step.input(0)[i], op.low, op.high); });
}

Floats compute(const SoftCap& op, const NodeStep& step) {
  return step.row([&](int i) { return capped(step.input(0)[i], op.cap); });
}

Floats compute(const SignedRoot& op, const NodeStep& step) {
  return step.row([&](int i) {
    const double x = step.input(0)[i];
    return x == 0 ? 0 : std::copysign(std::sqrt(std::max<double>(std::abs(x), op.floor)), x);
  });
}

Floats compute(const Rearrange& op, const NodeStep& step) {
  Floats out;
  for (const auto& piece : op.pieces) {
    const auto start = step.input(piece.input).begin() + piece.first;
    out.insert(out.end(), start, start + piece.size);
  }
  return out;
}

Floats compute(const Route& op, const NodeStep& step) {
  return route(op, step.input(0), op.experts_are_given ? step.input(1) : Floats{});
}

Floats compute(const ExpertMatMul& op, const NodeStep& step) {
  const Matrix& weight = op.weight;
  const bool one_for_all = std::ssize(step.input(0)) == weight.inputs;
  return step.row([&](int i) {
    const int choice = i / weight.outputs;
    const int output = i % weight.outputs;
    const int expert = static_cast<int>(step.input(1)[choice]);
    if (expert == weight.count) return 0.0;
    const float* x = &step.input(0)[one_for_all ? 0 : choice * weight.inputs];
    return dot(row_of(weight, output, expert).data(), x, weight.inputs) *
               (op.scales.empty() ? 1 : op.scales[expert]) +
           (op.bias.empty() ? 0 : op.bias[expert * weight.outputs + output]);
  });
}

Floats compute(const MixExperts&, const NodeStep& step) {
  const int used = static_cast<int>(step.input(1).size() / 2);
  return step.row([&](int i) {
    double sum = 0;
    for (int choice = 0; choice < used; ++choice) {
      sum += double{step.input(1)[used + choice]} * step.input(0)[choice * step.width() + i];
    }
    return sum;
  });
}

Floats compute(const KeepWanted&, const NodeStep& step) { return step.input(0); }

}  // namespace

Floats compute(const NodeStep& step) {
  return dispatch([&](const auto& op) { return compute(op, step); }, step.node().op);
}

}  // namespace norma::reference

#include "blocks/hyper_connections.h"

#include <cmath>
#include <numeric>

#include "base/error.h"

namespace norma::blocks {
namespace {

Value transposed_square(Value square, int side) {
  std::vector<Value> rows(side);
  for (int row = 0; row < side; ++row) rows[row] = slice(square, row * side, side);
  return concat(rows, side);
}

}  // namespace

Value StreamGates::written(Value streams, Value result) const {
  return (mixing ? mix_parts(streams, *mixing, writing.width) : streams) + mix_parts(result, writing, 1);
}

Value HyperConnections::mean(Value streams) const {
  const int size = streams.width / count;
  Value sum = slice(streams, 0, size);
  for (int stream = 1; stream < count; ++stream) sum = sum + slice(streams, stream * size, size);
  return sum * (1 / static_cast<float>(count));
}

std::vector<Value> HyperConnections::logits(Builder b, std::string_view site, Value streams,
                                            const std::vector<int>& sizes) const {
  const int width = std::accumulate(sizes.begin(), sizes.end(), 0);
  const Value normed = norm(b, fmt::format("{}_norm", site), streams);
  const Value products = linear(b, fmt::format("{}_fn", site), normed, width);
  const plan::Floats scales = b.floats(fmt::format("{}_scale.weight", site), {std::ssize(sizes)});
  const plan::Floats bases = b.floats(fmt::format("{}_base.weight", site), {width});

  std::vector<Value> groups;
  for (int first = 0; const int size : sizes) {
    const Value base = constant(b, {bases.begin() + first, bases.begin() + first + size});
    groups.push_back(slice(products, first, size) * scales[groups.size()] + base);
    first += size;
  }
  return groups;
}

Value HyperConnections::gate(Builder b, Value x, float magnitude) const {
  return activate(plan::Activation::Sigmoid, x) * magnitude + constant(b, plan::Floats(x.width, epsilon));
}

Value HyperConnections::balanced(Builder b, Value square, bool starts_with_softmax) const {
  constexpr int max_rounds = 1000;
  const int rounds = b.size("hyper_connection.sinkhorn_iterations");
  if (rounds > max_rounds) fail("the model has {} Sinkhorn iterations; the limit is {}", rounds, max_rounds);
  return sinkhorn({count, rounds, epsilon, starts_with_softmax}, square);
}

StreamGates HyperConnections::gates(Builder layer, std::string_view site, Value streams) const {
  const std::vector<Value> groups = logits(layer, site, streams, {count, count, count * count});
  return {gate(layer, groups[0]), activate(plan::Activation::Sigmoid, groups[1]) * 2,
          transposed_square(balanced(layer, groups[2]), count)};
}

Value HyperConnections::merged(Builder b, Value streams) const {
  return mix_parts(streams, gate(b, logits(b, "output_hc", streams, {count})[0]), count);
}

HyperConnections hyper_connections(Builder b) {
  const int count = b.size("hyper_connection.count");
  if (count > plan::Sinkhorn::max_side)
    fail("the model has {} residual streams; the limit is {}", count, plan::Sinkhorn::max_side);
  constexpr std::string_view epsilon_key = "hyper_connection.epsilon";
  const auto epsilon = b.get<float>(epsilon_key);
  if (!std::isfinite(epsilon) || epsilon < 0)
    fail("key '{}' is {}, but must be 0 or more", b.full_key(epsilon_key), epsilon);
  return {count, epsilon, rms_norm(b).weightless()};
}

}  // namespace norma::blocks

#include "backends/reference/attention.h"

#include <algorithm>
#include <numeric>

#include "backends/reference/selection.h"
#include "base/half.h"
#include "base/match.h"

namespace norma::reference {
namespace {

using namespace plan;

/// Appends the sum of the values, weighted by the softmax of their scores. Further scores have no value.
void append_mixed(std::vector<double> scores, const std::vector<const float*>& values, int size,
                  Floats& out) {
  const double top = std::ranges::max(scores);
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - top);

  std::vector<double> mixed(size);
  for (size_t key = 0; key < values.size(); ++key) {
    for (int i = 0; i < size; ++i) mixed[i] += scores[key] / total * values[key][i];
  }
  out.insert(out.end(), mixed.begin(), mixed.end());
}

/// A 16-bit cache has the precision of halves. It has scales too, so its range is not theirs.
Floats as_stored(Floats values, CacheType type) {
  if (type == CacheType::F16) {
    for (float& value : values) {
      int exponent = 0;
      const float rounded = static_cast<Half>(std::frexp(value, &exponent));
      value = std::ldexp(rounded, exponent);
    }
  }
  return values;
}

std::vector<int> positions_between(int first, int last) {
  std::vector<int> positions(last + 1 - first);
  std::iota(positions.begin(), positions.end(), first);
  return positions;
}

std::vector<int> positions_from(int first, const NodeStep& step) {
  return positions_between(first, step.token.last_key);
}

std::vector<int> visible_positions(const Mask& mask, int kv_head, const NodeStep& step) {
  return match(
      mask, [&](Causal causal) { return positions_between(0, step.token.last_seen(causal)); },
      [&](Window window) { return positions_from(window.first_key(step.position()), step); },
      [&](RankedBlocks blocks) {
        const size_t count =
            step.input(2).size() / std::get<RankBlocks>(step.plan.input(step.node(), 2).op).heads;
        const auto chosen = std::span(step.input(2)).subspan(kv_head * count, count);
        std::vector<int> positions = positions_from(0, step);
        std::erase_if(positions, [&](int at) { return std::ranges::count(chosen, at / blocks.size) == 0; });
        return positions;
      },
      [&](OfPrompt) { return positions_between(0, step.token.prompt_end() - 1); },
      [&](OfReply) {
        return positions_between(std::min(step.position(), step.token.prompt_end() - 1), step.position());
      },
      [&](Selected) {
        return std::vector<int>(step.input(2).begin(), std::ranges::find(step.input(2), SelectKeys::none));
      });
}

double bias_at(const QueryBias& bias, int head, int distance, const NodeStep& step) {
  if (distance < 0 || distance >= bias.extent()) return 0;
  return dot(&step.input(2)[head * bias.rank], &bias.basis[distance * bias.rank], bias.rank);
}

/// By the indexer whose queries and head weights are the node's first inputs.
double index_score(const Floats& key, const NodeStep& step) {
  double score = 0;
  for (size_t head = 0; head < step.input(1).size(); ++head) {
    const double product = dot(&step.input(0)[head * key.size()], key.data(), static_cast<int>(key.size()));
    score += step.input(1)[head] * std::max(product, 0.0);
  }
  return score;
}

// In these three, the node's third input is a StoreBlocks, and any fourth is a SelectBlocks.

int block_size(const NodeStep& step) {
  return std::get<StoreBlocks>(step.plan.input(step.node(), 2).op).size;
}
const Floats& block_row(int block, const NodeStep& step) {
  return step.cached(step.node().inputs[2], (block + 1) * block_size(step) - 1).keys;
}

/// Nothing if the scores that were to select them have no order.
std::optional<std::vector<int>> visible_blocks(const NodeStep& step) {
  if (step.node().inputs.size() == 3)
    return positions_between(0, (step.position() + 1) / block_size(step) - 1);
  if (std::isnan(step.input(3)[0])) return std::nullopt;
  return std::vector<int>(step.input(3).begin(), std::ranges::find(step.input(3), SelectKeys::none));
}

}  // namespace

Floats compute(const StoreKv&, const NodeStep& step) {
  step.cached(step.id, step.position()) = {as_stored(step.input(0), step.options.key_type),
                                           as_stored(step.input(1), step.options.value_type)};
  return {};
}

Floats compute(const Attention& op, const NodeStep& step) {
  const NodeId store = step.node().inputs[1];
  const auto& shape = std::get<StoreKv>(step.plan.nodes[store].op);
  if (std::holds_alternative<Selected>(op.mask) && std::isnan(step.input(2)[0]))
    return step.row([&](int) { return step.input(2)[0]; });

  Floats out;
  for (int head = 0; head < op.heads; ++head) {
    const int kv_head = head / (op.heads / shape.heads);
    std::vector<double> scores;
    std::vector<const float*> values;
    for (const int at : visible_positions(op.mask, kv_head, step)) {
      values.push_back(&step.cached(store, at).values[kv_head * shape.value_size]);
      const float* key = &step.cached(store, at).keys[kv_head * shape.key_size];
      const double score = dot(&step.input(0)[head * shape.key_size], key, shape.key_size) * op.scale;
      scores.push_back(op.score_cap ? capped(score, *op.score_cap) : score);
      scores.back() += op.bias.at(head, at - step.position());
      if (op.query_bias) scores.back() += bias_at(*op.query_bias, head, step.position() - at, step);
    }
    if (!op.sinks.empty()) scores.push_back(op.sinks[head]);
    if (op.query_bias) scores.push_back(step.input(3)[head]);
    append_mixed(std::move(scores), values, shape.value_size, out);
  }
  return out;
}

Floats compute(const FullAttention& op, const NodeStep& step) {
  const Coordinates window = step.token.coordinates();
  const int size = step.width() / op.heads;
  Floats out;
  for (int head = 0; head < op.heads; ++head) {
    const int column = head / op.sharing * size;
    std::vector<double> scores;
    std::vector<const float*> values;
    for (int other = 0; other < std::ssize(step.values); ++other) {
      const int offset = other - step.index;
      if (op.radius && std::abs(offset) > *op.radius) continue;
      if (op.is_in_windows &&
          (step.position() + offset < window.first || step.position() + offset > window.last))
        continue;
      const float* key = &step.values[other][step.node().inputs[1]][column];
      scores.push_back(dot(&step.input(0)[head * size], key, size) * op.scale + op.bias.at(head, offset));
      values.push_back(&step.values[other][step.node().inputs[2]][column]);
    }
    append_mixed(std::move(scores), values, size, out);
  }
  return out;
}

Floats compute(const SelectKeys& op, const NodeStep& step) {
  std::vector<double> scores;
  for (int last = op.block - 1; last <= step.position(); last += op.block)
    scores.push_back(index_score(step.cached(step.node().inputs[2], last).keys, step));
  return select_keys(op, scores, step.position(), step.width());
}

Floats compute(const StoreBlocks& op, const NodeStep& step) {
  if ((step.position() + 1) % op.size == 0) step.cached(step.id, step.position()) = {step.input(0), {}};
  return {};
}

Floats compute(const SelectBlocks& op, const NodeStep& step) {
  const auto blocks = visible_blocks(step);
  if (!blocks) return step.row([](int) { return NAN; });
  std::vector<double> scores(blocks->size());
  std::ranges::transform(*blocks, scores.begin(),
                         [&](int block) { return index_score(block_row(block, step), step); });
  return select_blocks(op, scores, *blocks, step.width());
}

Floats compute(const CompressedAttention& op, const NodeStep& step) {
  const auto blocks = visible_blocks(step);
  if (!blocks) return step.row([](int) { return NAN; });
  std::vector<const float*> keys;
  std::vector<const float*> values;
  for (const int at : positions_between(op.window.first_key(step.position()), step.position())) {
    keys.push_back(step.cached(step.node().inputs[1], at).keys.data());
    values.push_back(step.cached(step.node().inputs[1], at).values.data());
  }
  for (const int block : *blocks) values.push_back(keys.emplace_back(block_row(block, step).data()));

  const int size = step.width() / op.heads;
  Floats out;
  for (int head = 0; head < op.heads; ++head) {
    std::vector<double> scores(keys.size() + 1, op.sinks[head]);
    for (size_t i = 0; i < keys.size(); ++i)
      scores[i] = dot(&step.input(0)[head * size], keys[i], size) * op.scale;
    append_mixed(std::move(scores), values, size, out);
  }
  return out;
}

Floats compute(const RankBlocks& op, const NodeStep& step) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const int blocks = step.position() / op.size + 1;
  const int count = step.width() / op.heads;
  Floats out;
  for (int head = 0; head < op.heads; ++head) {
    std::vector<double> scores(blocks, -infinity);
    for (int at = 0; at <= step.position(); ++at) {
      const Floats& key = step.cached(step.node().inputs[1], at).keys;
      const double product = dot(&step.input(0)[head * key.size()], key.data(), static_cast<int>(key.size()));
      const int block = at / op.size;
      scores[block] = block >= blocks - op.local ? infinity : std::fmax(scores[block], product);
    }
    const std::vector<int> best = best_indices(scores, count);
    for (int i = 0; i < count; ++i)
      out.push_back(i < blocks ? static_cast<float>(best[i]) : SelectKeys::none);
  }
  return out;
}

}  // namespace norma::reference

#include "backends/reference/backend.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "backends/reference/norm.h"
#include "backends/reference/recurrent.h"
#include "backends/reference/routing.h"
#include "backends/reference/selection.h"
#include "base/half.h"
#include "base/match.h"
#include "base/os/machine.h"
#include "plan/footprint.h"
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

double capped(double x, double cap) { return cap * std::tanh(x / cap); }

double dot(const float* a, const float* b, int size) {
  double sum = 0;
  for (int i = 0; i < size; ++i) sum += double{a[i]} * b[i];
  return sum;
}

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

Floats row_of(const Matrix& matrix, int row, int which = 0) {
  Floats values(matrix.inputs);
  quant::dequantize(matrix.type, matrix.row(row, which), values);
  return values;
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

struct CacheEntry {
  Floats keys;
  Floats values;
};

/// What lasts from one token to the next.
struct State {
  std::map<std::pair<NodeId, int>, CacheEntry> cache;  // By StoreKv node and place in the pages.
  std::map<std::pair<NodeId, int>, Floats> recurrent;  // By node and sequence.
};

/// Computes a node of a plan for one token.
class TokenPass {
 public:
  TokenPass(const Plan& plan, const BackendOptions& options, State& state, const Row& row, int index)
      : plan_(plan),
        options_(options),
        state_(state),
        token_(row),
        span_(*row.span),
        index_(index),
        position_(row.position) {}

  Floats run_node(NodeId id, SpanValues values) {
    id_ = id;
    values_ = values;
    return dispatch([this](const auto& op) { return compute(op); }, node().op);
  }

 private:
  const Node& node() const { return plan_.nodes[id_]; }
  const Floats& input(int index) const { return values_[index_][node().inputs[index]]; }

  /// The row whose value i is `value_at(i)`.
  Floats row(auto value_at) const {
    Floats out(node().width);
    for (int i = 0; i < node().width; ++i) out[i] = static_cast<float>(value_at(i));
    return out;
  }

  CacheEntry& cached(NodeId store, int position) const {
    return state_.cache[{store, span_.pages[position / page_size] * page_size + position % page_size}];
  }

  Floats& recurrent_state() const {
    Floats& state = state_.recurrent[{id_, span_.sequence}];
    if (position_ == 0) state.assign(node().traits().recurrent_floats, 0);
    return state;
  }

  static std::vector<int> positions_between(int first, int last) {
    std::vector<int> positions(last + 1 - first);
    std::iota(positions.begin(), positions.end(), first);
    return positions;
  }

  std::vector<int> positions_from(int first) const { return positions_between(first, token_.last_key); }

  std::vector<int> visible_positions(const Mask& mask, int kv_head) const {
    return match(
        mask, [&](Causal causal) { return positions_between(0, token_.last_seen(causal)); },
        [&](Window window) { return positions_from(window.first_key(position_)); },
        [&](RankedBlocks blocks) {
          const size_t count = input(2).size() / std::get<RankBlocks>(plan_.input(node(), 2).op).heads;
          const auto chosen = std::span(input(2)).subspan(kv_head * count, count);
          std::vector<int> positions = positions_from(0);
          std::erase_if(positions, [&](int at) { return std::ranges::count(chosen, at / blocks.size) == 0; });
          return positions;
        },
        [&](OfPrompt) { return positions_between(0, token_.prompt_end() - 1); },
        [&](OfReply) { return positions_between(std::min(position_, token_.prompt_end() - 1), position_); },
        [&](Selected) {
          return std::vector<int>(input(2).begin(), std::ranges::find(input(2), SelectKeys::none));
        });
  }

  double bias_at(const QueryBias& bias, int head, int distance) const {
    if (distance < 0 || distance >= bias.extent()) return 0;
    return dot(&input(2)[head * bias.rank], &bias.basis[distance * bias.rank], bias.rank);
  }

  Floats compute(const Input& op) const {
    const std::span<const float> given = token_.given(op, node().width);
    return {given.begin(), given.end()};
  }

  Floats compute(const Embed& op) const { return row_of(op.table, token_.looked_up(op)); }

  Floats compute(const EmbedNgrams& op) const {
    Floats& earlier = recurrent_state();  // The latest first.
    if (position_ == 0) std::ranges::fill(earlier, op.boundary);
    std::vector<uint64_t> tokens(earlier.begin(), earlier.end());
    if (op.spellings.empty()) std::fill(std::ranges::find(tokens, op.boundary), tokens.end(), op.boundary);
    tokens.insert(tokens.begin(), span_.tokens[token_.among_span]);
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

  static Floats compute(const Constant& op) { return op.values; }

  Floats compute(const MatMul& op) const {
    return row([&](int i) {
      const double product = dot(row_of(op.weight, i).data(), input(0).data(), op.weight.inputs);
      return product * op.scale + (op.bias.empty() ? 0 : op.bias[i]);
    });
  }

  Floats compute(const Normalize& op) const {
    Floats out(node().width);
    normalize(op.norm, op.size, input(0), out);
    return out;
  }

  Floats compute(const Rope& op) const {
    Floats out = input(0);
    const auto& [frequencies, gain] = op.rotation_for(span_.length);
    const int pairs = static_cast<int>(frequencies.size());
    const bool adjacent = op.layout == Rope::Layout::Adjacent;
    for (int start = op.first; start < node().width; start += op.head_size) {
      for (int i = 0; i < pairs; ++i) {
        const double angle = token_.position_for(op, i) * frequencies[i];
        const int a = start + (adjacent ? 2 * i : i);
        const int b = a + (adjacent ? 1 : pairs);
        out[a] = gain * (input(0)[a] * std::cos(angle) - input(0)[b] * std::sin(angle));
        out[b] = gain * (input(0)[a] * std::sin(angle) + input(0)[b] * std::cos(angle));
      }
    }
    return out;
  }

  Floats compute(const StoreKv&) const {
    cached(id_, position_) = {as_stored(input(0), options_.key_type),
                              as_stored(input(1), options_.value_type)};
    return {};
  }

  Floats compute(const Attention& op) const {
    const NodeId store = node().inputs[1];
    const auto& shape = std::get<StoreKv>(plan_.nodes[store].op);
    if (std::holds_alternative<Selected>(op.mask) && std::isnan(input(2)[0]))
      return row([&](int) { return input(2)[0]; });

    Floats out;
    for (int head = 0; head < op.heads; ++head) {
      const int kv_head = head / (op.heads / shape.heads);
      std::vector<double> scores;
      std::vector<const float*> values;
      for (const int at : visible_positions(op.mask, kv_head)) {
        values.push_back(&cached(store, at).values[kv_head * shape.value_size]);
        const float* key = &cached(store, at).keys[kv_head * shape.key_size];
        const double score = dot(&input(0)[head * shape.key_size], key, shape.key_size) * op.scale;
        scores.push_back(op.score_cap ? capped(score, *op.score_cap) : score);
        scores.back() += op.bias.at(head, at - position_);
        if (op.query_bias) scores.back() += bias_at(*op.query_bias, head, position_ - at);
      }
      if (!op.sinks.empty()) scores.push_back(op.sinks[head]);
      if (op.query_bias) scores.push_back(input(3)[head]);
      append_mixed(std::move(scores), values, shape.value_size, out);
    }
    return out;
  }

  Floats compute(const FullAttention& op) const {
    const Coordinates window = token_.coordinates();
    const int size = node().width / op.heads;
    Floats out;
    for (int head = 0; head < op.heads; ++head) {
      const int column = head / op.sharing * size;
      std::vector<double> scores;
      std::vector<const float*> values;
      for (int other = 0; other < std::ssize(values_); ++other) {
        const int offset = other - index_;
        if (op.radius && std::abs(offset) > *op.radius) continue;
        if (op.is_in_windows && (position_ + offset < window.first || position_ + offset > window.last))
          continue;
        const float* key = &values_[other][node().inputs[1]][column];
        scores.push_back(dot(&input(0)[head * size], key, size) * op.scale + op.bias.at(head, offset));
        values.push_back(&values_[other][node().inputs[2]][column]);
      }
      append_mixed(std::move(scores), values, size, out);
    }
    return out;
  }

  /// By the indexer whose queries and head weights are the node's first inputs.
  double index_score(const Floats& key) const {
    double score = 0;
    for (size_t head = 0; head < input(1).size(); ++head) {
      const double product = dot(&input(0)[head * key.size()], key.data(), static_cast<int>(key.size()));
      score += input(1)[head] * std::max(product, 0.0);
    }
    return score;
  }

  Floats compute(const SelectKeys& op) const {
    std::vector<double> scores;
    for (int last = op.block - 1; last <= position_; last += op.block)
      scores.push_back(index_score(cached(node().inputs[2], last).keys));
    return select_keys(op, scores, position_, node().width);
  }

  Floats compute(const PoolBlocks& op) const {
    return pool(op, position_ % op.size, input(0), input(1), recurrent_state());
  }

  Floats compute(const StoreBlocks& op) const {
    if ((position_ + 1) % op.size == 0) cached(id_, position_) = {input(0), {}};
    return {};
  }

  // In these three, the node's third input is a StoreBlocks, and any fourth is a SelectBlocks.

  int block_size() const { return std::get<StoreBlocks>(plan_.input(node(), 2).op).size; }
  const Floats& block_row(int block) const {
    return cached(node().inputs[2], (block + 1) * block_size() - 1).keys;
  }

  /// Nothing if the scores that were to select them have no order.
  std::optional<std::vector<int>> visible_blocks() const {
    if (node().inputs.size() == 3) return positions_between(0, (position_ + 1) / block_size() - 1);
    if (std::isnan(input(3)[0])) return std::nullopt;
    return std::vector<int>(input(3).begin(), std::ranges::find(input(3), SelectKeys::none));
  }

  Floats compute(const SelectBlocks& op) const {
    const auto blocks = visible_blocks();
    if (!blocks) return row([](int) { return NAN; });
    std::vector<double> scores(blocks->size());
    std::ranges::transform(*blocks, scores.begin(), [&](int block) { return index_score(block_row(block)); });
    return select_blocks(op, scores, *blocks, node().width);
  }

  Floats compute(const CompressedAttention& op) const {
    const auto blocks = visible_blocks();
    if (!blocks) return row([](int) { return NAN; });
    std::vector<const float*> keys;
    std::vector<const float*> values;
    for (const int at : positions_between(op.window.first_key(position_), position_)) {
      keys.push_back(cached(node().inputs[1], at).keys.data());
      values.push_back(cached(node().inputs[1], at).values.data());
    }
    for (const int block : *blocks) values.push_back(keys.emplace_back(block_row(block).data()));

    const int size = node().width / op.heads;
    Floats out;
    for (int head = 0; head < op.heads; ++head) {
      std::vector<double> scores(keys.size() + 1, op.sinks[head]);
      for (size_t i = 0; i < keys.size(); ++i)
        scores[i] = dot(&input(0)[head * size], keys[i], size) * op.scale;
      append_mixed(std::move(scores), values, size, out);
    }
    return out;
  }

  Floats compute(const RankBlocks& op) const {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const int blocks = position_ / op.size + 1;
    const int count = node().width / op.heads;
    Floats out;
    for (int head = 0; head < op.heads; ++head) {
      std::vector<double> scores(blocks, -infinity);
      for (int at = 0; at <= position_; ++at) {
        const Floats& key = cached(node().inputs[1], at).keys;
        const double product = dot(&input(0)[head * key.size()], key.data(), static_cast<int>(key.size()));
        const int block = at / op.size;
        scores[block] = block >= blocks - op.local ? infinity : std::fmax(scores[block], product);
      }
      const std::vector<int> best = best_indices(scores, count);
      for (int i = 0; i < count; ++i)
        out.push_back(i < blocks ? static_cast<float>(best[i]) : SelectKeys::none);
    }
    return out;
  }

  Floats compute(const ScaleByPosition& op) const {
    const int periods = (position_ + op.offset) / op.period;
    return row([&](int i) { return input(0)[i] * (1 + op.growth * std::log1p(periods)); });
  }

  Floats compute(const ScaleByPowerOfPosition& op) const {
    return row([&](int i) { return input(0)[i] * std::pow(1 + (position_ + 1.0) / op.period, op.power); });
  }

  Floats compute(const ScaleByLogOfPosition& op) const {
    const double periods = std::max(1.0, (position_ + 1.0) / op.period);
    return row([&](int i) { return input(0)[i] * (1 + op.growth * std::log(periods)); });
  }

  Floats compute(const Power& op) const {
    return row([&](int i) { return std::pow(double{input(0)[i]}, op.exponent); });
  }

  Floats compute(const Pick&) const {
    return row([&](int i) { return input(0)[static_cast<size_t>(input(1)[i])]; });
  }

  Floats compute(const Xielu& op) const {
    return row([&](int i) {
      const double x = input(0)[i];
      const double below = std::expm1(std::min<double>(x, op.epsilon)) - x;
      return op.beta * x + (x > 0 ? op.positive * x * x : op.negative * below);
    });
  }

  Floats compute(const CausalConv& op) const { return convolve(op, input(0), recurrent_state()); }

  Floats compute(const GatedDelta& op) const {
    return apply_delta_rule(op, input(0), input(1), input(2), recurrent_state());
  }

  Floats compute(const SelectiveScan& op) const { return scan(op, input(0), input(1), recurrent_state()); }

  Floats compute(const LinearAttention& op) const {
    std::vector<Floats> inputs(node().inputs.size());
    for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = input(i);
    return attend_linearly(op, inputs, recurrent_state());
  }

  Floats compute(const SumParts&) const {
    const auto run = std::ssize(input(0)) / node().width;
    return row([&](int i) {
      return std::accumulate(input(0).begin() + i * run, input(0).begin() + (i + 1) * run, 0.0);
    });
  }

  Floats compute(const MixParts& op) const {
    const int parts = static_cast<int>(input(0).size()) / op.size;
    return row([&](int i) {
      double sum = 0;
      for (int part = 0; part < parts; ++part)
        sum += double{input(1)[i / op.size * parts + part]} * input(0)[part * op.size + i % op.size];
      return sum;
    });
  }

  Floats compute(const Sinkhorn& op) const {
    std::vector<double> square(input(0).begin(), input(0).end());
    // Value i of a line is at line * between + i * along.
    const auto divide_lines = [&](int between, int along, double epsilon) {
      for (int line = 0; line < op.side; ++line) {
        double sum = epsilon;
        for (int i = 0; i < op.side; ++i) sum += square[line * between + i * along];
        for (int i = 0; i < op.side; ++i) square[line * between + i * along] /= sum;
      }
    };
    for (int i = 0; i < node().width; ++i) {
      const auto line = std::span(input(0)).subspan(i - i % op.side, op.side);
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

  Floats compute(const Softmax&) const {
    const double top = std::ranges::max(input(0));
    double sum = 0;
    for (const float x : input(0)) sum += std::exp(x - top);
    return row([&](int i) { return std::exp(input(0)[i] - top) / sum; });
  }

  Floats compute(const Exp&) const {
    return row([&](int i) { return std::exp(input(0)[i]); });
  }

  Floats compute(const Log&) const {
    return row([&](int i) { return std::log(input(0)[i]); });
  }

  Floats compute(const Activate& op) const {
    return row([&](int i) { return activated(op.function, input(0)[i]); });
  }

  Floats compute(const Glu& op) const {
    return row([&](int i) { return activated(op.function, input(0)[i]) * input(1)[i]; });
  }

  Floats compute(const Add&) const {
    return row([&](int i) { return input(0)[i] + input(1)[i]; });
  }

  Floats compute(const Multiply&) const {
    const size_t run = input(0).size() / input(1).size();
    return row([&](int i) { return input(0)[i] * input(1)[i / run]; });
  }

  Floats compute(const Scale& op) const {
    return row([&](int i) { return input(0)[i] * op.factor; });
  }

  Floats compute(const Clamp& op) const {
    return row([&](int i) { return std::clamp(input(0)[i], op.low, op.high); });
  }

  Floats compute(const SoftCap& op) const {
    return row([&](int i) { return capped(input(0)[i], op.cap); });
  }

  Floats compute(const SignedRoot& op) const {
    return row([&](int i) {
      const double x = input(0)[i];
      return x == 0 ? 0 : std::copysign(std::sqrt(std::max<double>(std::abs(x), op.floor)), x);
    });
  }

  Floats compute(const Rearrange& op) const {
    Floats out;
    for (const auto& piece : op.pieces) {
      const auto start = input(piece.input).begin() + piece.first;
      out.insert(out.end(), start, start + piece.size);
    }
    return out;
  }

  Floats compute(const Route& op) const {
    return route(op, input(0), op.experts_are_given ? input(1) : Floats{});
  }

  Floats compute(const ExpertMatMul& op) const {
    const Matrix& weight = op.weight;
    const bool one_for_all = std::ssize(input(0)) == weight.inputs;
    return row([&](int i) {
      const int choice = i / weight.outputs;
      const int output = i % weight.outputs;
      const int expert = static_cast<int>(input(1)[choice]);
      if (expert == weight.count) return 0.0;
      const float* x = &input(0)[one_for_all ? 0 : choice * weight.inputs];
      return dot(row_of(weight, output, expert).data(), x, weight.inputs) *
                 (op.scales.empty() ? 1 : op.scales[expert]) +
             (op.bias.empty() ? 0 : op.bias[expert * weight.outputs + output]);
    });
  }

  Floats compute(const MixExperts&) const {
    const int used = static_cast<int>(input(1).size() / 2);
    return row([&](int i) {
      double sum = 0;
      for (int choice = 0; choice < used; ++choice) {
        sum += double{input(1)[used + choice]} * input(0)[choice * node().width + i];
      }
      return sum;
    });
  }

  Floats compute(const KeepWanted&) const { return input(0); }

  const Plan& plan_;
  const BackendOptions& options_;
  State& state_;
  const Row& token_;
  const Span& span_;
  int index_;  // In `values_`.
  int position_;
  NodeId id_ = 0;
  SpanValues values_;  // Of the nodes before it.
};

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend(Plan plan, const BackendOptions& options)
      : plan_(std::move(plan)), options_(options), batch_(plan_, 0) {}

  Outputs run(std::span<const Span> spans) override {
    batch_.assign(spans);
    results_.assign(plan_.outputs.size(), {});
    for (std::span<const Row> rest = batch_.rows(Rows::All); !rest.empty();) {
      // A token goes alone, unless it sees later ones.
      const std::span<const Row> rows = rest.first(rest[0].last_key - rest[0].position + 1);
      const std::vector<std::vector<Floats>> values = all_values(rows);
      for (size_t i = 0; i < rows.size(); ++i) add_results(rows[i], values[i]);
      rest = rest.subspan(rows.size());
    }
    outputs_.assign(results_.begin(), results_.end());
    return outputs_;
  }

  void copy_page(int from, int to) override {
    release_page(to, PagePart::Whole);
    for (const auto& [key, entry] : state_.cache) {
      const auto [store, place] = key;
      if (place / page_size == from) state_.cache[{store, to * page_size + place % page_size}] = entry;
    }
  }

  void release_page(int page, PagePart part) override {
    std::erase_if(state_.cache, [&](const auto& item) {
      const auto [store, place] = item.first;
      return place / page_size == page && (part == PagePart::Whole || window_of(plan_, store) > 0);
    });
  }

  void save_state(int sequence, Floats& state) const override {
    state.clear();
    for (const auto& [key, floats] : state_.recurrent) {
      if (key.second == sequence) state.insert(state.end(), floats.begin(), floats.end());
    }
  }

  void restore_state(int sequence, std::span<const float> state) override {
    for (NodeId id = 0; id < plan_.size(); ++id) {
      const std::span<const float> part = state.first(plan_.nodes[id].traits().recurrent_floats);
      state_.recurrent[{id, sequence}].assign(part.begin(), part.end());
      state = state.subspan(part.size());
    }
  }

  HostWeights host_weights() const override {
    HostWeights weights;
    for (const Node& node : plan_.nodes) {
      if (const Matrix* matrix = node.traits().weights) weights.in_file.insert(*matrix);
    }
    return weights;
  }

 private:
  void add_results(const Row& row, const std::vector<Floats>& values) {
    for (size_t port = 0; port < results_.size(); ++port) {
      const Output& output = plan_.outputs[port];
      if (output.rows == Rows::Wanted && !row.is_wanted) continue;
      results_[port].insert(results_[port].end(), values[output.node].begin(), values[output.node].end());
    }
  }

  std::vector<std::vector<Floats>> all_values(std::span<const Row> rows) {
    std::vector<std::vector<Floats>> values(rows.size());
    for (NodeId id = 0; id < plan_.size(); ++id) {
      for (int i = 0; i < std::ssize(values); ++i)
        values[i].push_back(TokenPass(plan_, options_, state_, rows[i], i).run_node(id, values));
    }
    return values;
  }

  Plan plan_;
  BackendOptions options_;
  Batch batch_;
  State state_;
  std::vector<Floats> results_;  // By port.
  std::vector<std::span<const float>> outputs_;
};

}  // namespace

uint64_t Device::free_memory() const { return os::usable_memory(); }

std::unique_ptr<plan::Backend> compile(plan::Plan plan, const plan::BackendOptions& options) {
  return std::make_unique<ReferenceBackend>(std::move(plan), options);
}

Recompute recompute_nodes(const plan::Plan& plan, const plan::BackendOptions& options) {
  return [&plan, options, state = State{}](const Row& row, int token, NodeId id, SpanValues values) mutable {
    return TokenPass(plan, options, state, row, token).run_node(id, values);
  };
}

}  // namespace norma::reference

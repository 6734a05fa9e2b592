#include "inspection/verify.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backends/reference/backend.h"
#include "base/error.h"
#include "engine/loading/placement.h"
#include "plan/passes.h"
#include "plan/paths.h"

namespace norma::inspection {
namespace {

using plan::Floats;
using plan::NodeId;

/// All of a token's intermediates take megabytes, so only so many tokens are shown at once.
constexpr int traced_at_once = 8;

/// The reference does about this many multiplications in ten seconds.
constexpr double reference_budget = 4e9;

size_t digest(std::span<const float> row) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
}

double multiplications(const plan::Node& node) {
  const plan::Matrix* weights = node.traits().weights;
  return weights == nullptr ? 0 : static_cast<double>(node.width) * weights->inputs;
}

/// Node `last`, and all else that the nodes after it read. A cache stands for what was put in it.
std::vector<NodeId> values_in_flight(const plan::Plan& plan, NodeId last) {
  std::vector<NodeId> read{last};
  for (const plan::Node& later : std::span(plan.nodes).subspan(last + 1)) {
    std::ranges::copy_if(later.inputs, std::back_inserter(read), [&](NodeId id) { return id < last; });
  }
  std::vector<NodeId> values;
  for (const NodeId id : read) {
    const plan::Node& node = plan.nodes[id];
    if (node.traits().is_cache) {
      values.insert(values.end(), node.inputs.begin(), node.inputs.end());
    } else {
      values.push_back(id);
    }
  }
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

struct ForwardPath {
  std::string_view name;
  std::function<Floats(plan::Backend&, const plan::BackendOptions&, std::span<const Token>)> run;
};

/// An encoder and a decoder share the tokens.
int encoded_tokens(const plan::Plan& plan, int tokens) {
  return is_encoder_decoder(plan) ? std::min(tokens, traced_at_once) : 0;
}

std::vector<ForwardPath> forward_paths(const plan::Plan& plan, int tokens) {
  const int prompt = encoded_tokens(plan, tokens);
  const auto in_chunks_of = [=](int chunk) {
    return [=](auto&&... arguments) { return in_chunks(arguments..., chunk, prompt); };
  };
  if (is_encoder(plan)) {
    return {{"one text", in_chunks_of(verified_positions)},
            {"a batch shared with other texts", plan::among_other_texts}};
  }
  return {{"one prompt", in_chunks_of(verified_positions)},
          {"one token at a time", in_chunks_of(1)},
          {"a batch shared with other sequences",
           [=](auto&&... arguments) { return among_others(arguments..., prompt); }}};
}

class Verifier {
 public:
  Verifier(const plan::Plan& plan, const CompilePlan& compile, const plan::BackendOptions& options,
           Operands operands)
      : plan_(plan),
        compile_(compile),
        options_(options),
        tokens_(options.context),
        tolerances_(plan, options, operands) {
    std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run is to check the same tokens.
    for (Token& token : tokens_) token = static_cast<Token>(random() % plan.vocabulary_size);

    double per_token = 1;
    for (const plan::Node& node : plan.nodes) per_token += multiplications(node);
    product_stride_ = static_cast<int>(
        std::min<double>(options.context, 1 + options.context * per_token / reference_budget));
  }

  /// Comes first, since it records the bits that the paths are held to.
  Check against_reference() {
    plan::BackendOptions options = options_;
    options.batch_size = is_encoder(plan_) ? options.context : traced_at_once;
    std::vector<NodeId> shown;
    for (NodeId id = 0; id < plan_.size(); ++id) {
      if (!plan_.nodes[id].traits().is_cache) shown.push_back(id);
    }
    const auto backend = compile_(exposing(plan_, shown), options);
    plan::Batch batch(plan_, options.batch_size);
    const std::vector<int> pages = pages_of(0, options);

    std::optional<Discrepancy> failure;
    for (int first = 0; first < options.context; first += options.batch_size) {
      const int count = std::min(options.batch_size, options.context - first);
      plan::Span chunk{0, pages, first, std::span(tokens_).subspan(first, count), count};
      chunk.length = options.context;
      chunk.prompt = encoded_tokens(plan_, options.context);
      batch.assign({&chunk, 1});
      Floats by_token;
      plan::append_by_token(backend->run({&chunk, 1}), count, count, by_token);
      std::span<const float> rows = by_token;
      std::vector<std::vector<Floats>> values(count);
      for (std::vector<Floats>& of_token : values) of_token = take_values(rows);
      for (const plan::Row& row : batch.rows(plan::Rows::All)) store_if_seen_early(row, values);
      for (int i = 0; i < count; ++i) check_token(batch.rows(plan::Rows::All)[i], values, failure);
    }
    return {
        fmt::format("{} intermediates match the reference at {} positions (matrix products at {})",
                    plan_.size(), options.context, (options.context + product_stride_ - 1) / product_stride_),
        failure};
  }

  Check along(const ForwardPath& path, plan::Backend& backend) const {
    const auto position =
        first_other_bits({plan_.outputs.front().node}, path.run(backend, options_, tokens_));
    Check check{fmt::format("{} gives the same bits", path.name)};
    if (position) check.failure = trace_back(path, *position);
    return check;
  }

 private:
  /// Splits the next token's row into its nodes' values, and remembers their bits.
  std::vector<Floats> take_values(std::span<const float>& rows) {
    std::vector<Floats> values;
    std::vector<size_t>& digests = digests_.emplace_back();
    for (const plan::Node& node : plan_.nodes) {
      digests.push_back(digest(values.emplace_back(rows.begin(), rows.begin() + node.width)));
      rows = rows.subspan(node.width);
    }
    return values;
  }

  /// A token of a prompt that is read in both directions is seen before its own turn.
  void store_if_seen_early(const plan::Row& row, reference::SpanValues of_chunk) {
    if (row.position >= row.span->prompt) return;
    for (NodeId id = 0; id < plan_.size(); ++id) {
      if (plan_.nodes[id].traits().is_cache) recompute_(row, row.among_all, id, of_chunk);
    }
  }

  /// After a failure, only the nodes before the one that failed are still of interest.
  void check_token(const plan::Row& row, reference::SpanValues of_chunk,
                   std::optional<Discrepancy>& failure) {
    const std::vector<Floats>& values = of_chunk[row.among_all];
    const int position = row.position;
    const bool with_products = (options_.context - 1 - position) % product_stride_ == 0;
    for (NodeId id = 0; id < first_failed_; ++id) {
      const plan::Node& node = plan_.nodes[id];
      const bool finite = std::ranges::all_of(values[id], [](float value) { return std::isfinite(value); });
      if (finite && !with_products && multiplications(node) > 0) continue;
      const Floats exact = recompute_(row, row.among_all, id, of_chunk);
      const std::vector<double> allowed = tolerances_.of(id, values, exact);
      for (int i = 0; i < node.width; ++i) {
        if (std::isfinite(values[id][i]) && std::abs(double{values[id][i]} - exact[i]) <= allowed[i])
          continue;
        first_failed_ = id;
        failure = {node.name, position,
                   fmt::format("value {} is {}, but the reference has {} and allows {:.2g}", i, values[id][i],
                               exact[i], allowed[i])};
        return;
      }
    }
  }

  /// The first position at which these nodes' rows are not the recorded ones.
  std::optional<int> first_other_bits(const std::vector<NodeId>& nodes, std::span<const float> rows) const {
    for (int position = 0; position < options_.context; ++position) {
      for (const NodeId id : nodes) {
        if (digest(rows.first(plan_.nodes[id].width)) != digests_[position][id]) return position;
        rows = rows.subspan(plan_.nodes[id].width);
      }
    }
    return std::nullopt;
  }

  /// Cuts the plan in half again and again. Showing all intermediates at once would undo every fusion.
  Discrepancy trace_back(const ForwardPath& path, int position) const {
    NodeId same = -1;
    NodeId other = plan_.size() - 1;
    while (other - same > 1) {
      const NodeId middle = std::midpoint(same, other);
      const std::vector<NodeId> shown = values_in_flight(plan_, middle);
      const auto backend = compile_(exposing(plan_, shown), options_);
      const auto differs_at = first_other_bits(shown, path.run(*backend, options_, tokens_));
      (differs_at ? other : same) = middle;
      position = differs_at.value_or(position);
    }
    return {plan_.nodes[other].name, position,
            "its bits are not those of the run that the reference checked"};
  }

  const plan::Plan& plan_;
  const CompilePlan& compile_;
  plan::BackendOptions options_;
  std::vector<Token> tokens_;
  Tolerances tolerances_;
  reference::Recompute recompute_ = reference::recompute_nodes(
      plan_, {.key_type = plan::CacheType::F32, .value_type = plan::CacheType::F32});
  int product_stride_;  // Matrix products are recomputed for one token in so many.
  NodeId first_failed_ = plan_.size();
  std::vector<std::vector<size_t>> digests_;  // By position and node.
};

}  // namespace

void verify(const plan::Plan& plan, const CompilePlan& compile, plan::BackendOptions options,
            const std::function<void(const Check&)>& report, Operands operands) {
  options.context = std::min(options.context, verified_positions);
  options.batch_size = 2 * verified_positions;
  options.sequences = 3;
  options.pages = options.sequences * plan::pages_for(options.context);

  Verifier verifier(plan, compile, options, operands);
  report(verifier.against_reference());
  const auto backend = compile(plan, options);
  for (const ForwardPath& path : forward_paths(plan, options.context)) report(verifier.along(path, *backend));
}

std::string_view verify(std::shared_ptr<const gguf::File> file, engine::LoadOptions options,
                        const std::function<void(const Check&)>& report) {
  if (options.backend == BackendKind::Reference) fail("the reference cannot be verified against itself");
  engine::LoadOptions unloaded = options;
  unloaded.backend =
      BackendKind::Reference;  // It settles the plan and the sizes without loading any weights.
  const engine::ModelRunner model(std::move(file), unloaded);
  plan::BackendOptions sizes = model.options();
  options.on_notice = {};
  const engine::Runtime& runtime = *model.runtime();
  plan::Device* const gpu = engine::gpu_for_whole(model.plan(), options, runtime);
  const bool is_on_gpu = gpu != nullptr;
  plan::Device& device = is_on_gpu ? *gpu : runtime.cpu();
  // The tolerances allow an encoder's attention no rounding, and on the GPU it goes through a cache.
  if (is_on_gpu && is_encoder(model.plan())) sizes.key_type = sizes.value_type = CacheType::F32;
  const auto on_device = [&](const plan::Plan& plan, const plan::BackendOptions& its_sizes) {
    return compile(engine::split_by_layers(plan, -1, runtime.cpu(), device), its_sizes);
  };
  verify(model.plan(), on_device, sizes, report, is_on_gpu ? Operands::Halves : Operands::Integers);
  return device.name();
}

}  // namespace norma::inspection

#include "engine/loading/model_runner.h"

#include "engine/checks.h"
#include "engine/loading/adapter_switch.h"
#include "engine/loading/file_backing.h"
#include "engine/loading/fit.h"
#include "engine/loading/gpu_fit.h"
#include "engine/loading/placement.h"
#include "models/architecture.h"
#include "models/towers/tower.h"
#include "models/unread_keys.h"
#include "plan/encoder_decoder.h"
#include "quant/finite.h"
#include "text/sampling/candidates.h"

namespace norma::engine {

plan::Plan checked_plan(std::shared_ptr<const gguf::File> file, const LoadOptions& options,
                        std::string_view output) {
  check_size(options.threads, -1, ModelOptions::max_threads, "number of threads");
  check_size(options.batch_size, 1, ModelOptions::max_batch_size, "batch size");
  check_size(options.context, 0, ModelOptions::max_context, "context size");
  check_size(options.sequences, 1, ModelOptions::max_sequences, "number of sequences");
  check_size(options.cache_tokens, 0, ModelOptions::max_cache_tokens, "number of tokens in the cache");
  check_size(options.gpu_layers, -1, ModelOptions::max_context, "number of GPU layers");
  check_placement(options.placement);
  plan::Plan plan = while_unchanged(*file, [&] {
    return models::describe(file, options.context, output, options.tower ? options.tower->width() : 0);
  });
  if (const auto notice = models::check_unread_keys(plan)) options.notify(*notice);
  return with_adapters(std::move(plan), options);
}

ModelRunner::ModelRunner(plan::Plan plan, const LoadOptions& options)
    : runtime_(options.runtime ? options.runtime : std::make_shared<Runtime>()),
      plan_(std::move(plan)),
      kind_(options.backend) {
  const std::scoped_lock turn(runtime_->loading());
  while_unchanged(file(), [&] { load(options); });
  if (!options.holds_file_later) hold_file(options);
  if (switches_adapters(plan_, options)) backend_ = switching(options.adapters, std::move(backend_));
  backend_ = watching(plan_.file, std::move(backend_));
}

void ModelRunner::hold_file(const LoadOptions& options, const ModelRunner* head) const {
  std::vector<LoadedPlan> loaded = {{plan_, backend_->host_weights()}};
  if (head != nullptr) loaded.push_back({head->plan_, head->backend_->host_weights()});
  while_unchanged(file(), [&] { hold_in_memory(loaded, options); });
}

void ModelRunner::load(const LoadOptions& options) {
  if (const std::unique_ptr<Cluster> cluster = runtime_->take_cluster()) {
    Cluster::Spread spread = cluster->spread(plan_, options, *runtime_);
    backend_ = std::move(spread.backend);
    options_ = spread.sizes;
    is_on_gpu_ = spread.is_on_gpu;
    return promise_memory(spread.on_host, options);
  }
  // Another process may take the GPU's memory between the count and the load.
  constexpr int most_tries = 3;
  for (int tries = 0; tries < most_tries; ++tries) {
    const Layout layout = choose_layout(plan_, options, *runtime_);
    try {
      return load(options, layout);
    } catch (const plan::OutOfMemory& error) {
      if (!is_fitted(options)) throw;
      options.notify(
          fmt::format("{}; {}", error.what(), tries + 1 < most_tries ? "trying again" : "the CPU runs it"));
    }
  }
  load(options, host_layout(plan_, options, *runtime_));
}

void ModelRunner::load(const LoadOptions& options, const Layout& layout) {
  Placed placed = place(plan_, layout, options, *runtime_);
  options_ = placed.sizes;
  const auto compile_part = [&](const plan::Plan& part, const plan::BackendOptions& sizes) {
    return compile(arranged(part, layout, options.placement), sizes);
  };
  backend_ = is_encoder_decoder(plan_) ? compile_encoder_decoder(plan_, options_, compile_part)
                                       : compile(std::move(placed.partition), options_);
  is_on_gpu_ = layout.uses_gpu();
  promise_memory(placed.on_host, options);
}

void ModelRunner::promise_memory(const plan::Plan& on_host, const LoadOptions& options) {
  // A cache whose size was given may be larger than memory, as it need never fill.
  const uint64_t most = options.leaves_room_for_draft ? runtime_->free_memory() / 5 * 4 : UINT64_MAX;
  promised_memory_ = runtime_->promise(std::min(memory_to_promise(on_host, options_), most));
}

void ModelRunner::expect_logits() const {
  if (!is_encoder(plan_)) return;
  fail("architecture '{}' is an encoder, which embeds or reranks but predicts no tokens",
       file().metadata().get<std::string_view>("general.architecture"));
}

void ModelRunner::expect_to_follow_text() const {
  if (!is_encoder_decoder(plan_)) return;
  fail("architecture '{}' encodes a prompt whole and then replies, so it cannot predict a text's own tokens",
       file().metadata().get<std::string_view>("general.architecture"));
}

void ModelRunner::check_prompt(std::span<const Token> tokens) const {
  expect_logits();
  engine::check_prompt(tokens, vocabulary_size(), options_.context);
}

void ModelRunner::check_logits(std::span<const float> logits) const {
  if (!quant::all_finite(gguf::TensorType::F32, std::as_bytes(logits)))
    fail("{}", quant::explained(text::not_finite, file()));
}

plan::Outputs ModelRunner::run(std::span<const plan::Span> batch) {
  expect_logits();
  int tokens = 0;
  for (const plan::Span& span : batch) {
    const int count = static_cast<int>(span.tokens.size());
    check_size(tokens += count, 1, options_.batch_size, "number of tokens in a batch");
    check_size(span.position, 0, options_.context - count, "position of a span");
    check_size(span.wanted, 0, count, "number of wanted outputs");
    check_size(span.sequence, 0, options_.sequences - 1, "sequence");
    check_size(plan::pages_for(span.position + count), 0, static_cast<int>(span.pages.size()),
               "number of pages needed");
    check_tokens(span.tokens, vocabulary_size());
    if (span.prompt == 0) expect_to_follow_text();
  }
  return backend_->run(batch);
}

}  // namespace norma::engine

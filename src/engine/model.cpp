#include "engine/model.h"

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/cpu/isa.h"
#include "backends/cuda/devices.h"
#include "backends/reference/backend.h"
#include "engine/checks.h"
#include "engine/machine.h"
#include "models/architecture.h"
#include "plan/footprint.h"
#include "quant/finite.h"
#include "text/candidates.h"

namespace norma::engine {

std::string describe_devices() {
  constexpr uint64_t mebibyte = 1 << 20;
  const std::string processor =
      fmt::format("cpu:  {} kernels, {} cores, {} MiB\n", cpu::default_kernels().name, usable_cores(),
                  usable_memory() / mebibyte);
  try {
    const cuda::Device gpu = cuda::first_device();
    return processor + fmt::format("cuda: {}, {} MiB, {} MiB free\n", gpu.name, gpu.memory / mebibyte,
                                   gpu.free_memory / mebibyte);
  } catch (const Error& error) {
    return processor + fmt::format("cuda: not available: {}\n", error.what());
  }
}

plan::Plan checked_plan(std::shared_ptr<const gguf::File> file, const ModelOptions& options) {
  check_size(options.threads, -1, ModelOptions::max_threads, "number of threads");
  check_size(options.batch_size, 1, ModelOptions::max_batch_size, "batch size");
  check_size(options.context, 0, ModelOptions::max_context, "context size");
  check_size(options.sequences, 1, ModelOptions::max_sequences, "number of sequences");
  check_size(options.pages, 0, ModelOptions::max_context, "number of cache pages");
  check_size(options.gpu_layers, -1, ModelOptions::max_context, "number of GPU layers");
  if (options.backend == BackendKind::Cuda) cuda::first_device();
  plan::Plan plan = models::describe(std::move(file), options.context);
  for (const plan::Adapter& adapter : options.adapters) plan = plan::adapted(std::move(plan), adapter);
  return plan;
}

plan::BackendOptions fitted_options(const plan::Plan& plan, const ModelOptions& options, uint64_t memory) {
  plan::BackendOptions fitted{.threads = options.threads > 0 ? options.threads : usable_cores(),
                              .batch_size = options.batch_size,
                              .context = plan.context,
                              .sequences = options.sequences,
                              .pages = options.pages,
                              .key_type = options.key_type,
                              .value_type = options.value_type,
                              .profile = options.profile,
                              .round_halves = options.round_halves};
  const plan::Footprint bytes = cpu::footprint(plan, fitted);
  const uint64_t budget = memory / 10 * 9;
  fitted.resident_weights = bytes.weights < budget / 10 * 9;
  if (fitted.pages == 0) {
    const uint64_t room = fitted.resident_weights ? budget - bytes.weights : budget / 4;
    const uint64_t least = options.context > 0 ? plan::pages_for(options.context) : 1;
    const uint64_t enough = uint64_t(plan::pages_for(plan.context)) * options.sequences;
    fitted.pages = static_cast<int>(std::clamp(room / std::max<uint64_t>(bytes.page, 1), least, enough));
  }
  fitted.context =
      static_cast<int>(std::min<int64_t>(fitted.context, int64_t{fitted.pages} * plan::page_size));
  return fitted;
}

Model::Model(plan::Plan plan, const ModelOptions& options)
    : plan_(std::move(plan)),
      options_(fitted_options(plan_, options, usable_memory())),
      backend_((options.backend == BackendKind::Cpu ? cpu::compile : reference::compile)(plan_, options_)) {}

void Model::expect_logits() const {
  if (!is_encoder(plan_)) return;
  fail("architecture '{}' is an encoder, which embeds or reranks but predicts no tokens",
       file().metadata().get<std::string_view>("general.architecture"));
}

void Model::check_prompt(std::span<const Token> tokens) const {
  expect_logits();
  engine::check_prompt(tokens, vocabulary_size(), options_.context);
}

void Model::check_logits(std::span<const float> logits) const {
  if (!quant::all_finite(gguf::TensorType::F32, std::as_bytes(logits)))
    fail("{}", quant::explained(text::kNotFinite, file()));
}

std::span<const float> Model::run(std::span<const plan::Span> batch) {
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
  }
  return backend_->run(batch);
}

}  // namespace norma::engine

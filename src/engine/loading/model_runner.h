#pragma once

#include <memory>
#include <span>

#include "engine/loading/load_options.h"
#include "engine/loading/runtime.h"

namespace norma::engine {

struct Layout;

/// Checks the options, and describes one output of the model with its adapters.
plan::Plan checked_plan(std::shared_ptr<const gguf::File> file, const LoadOptions& options,
                        std::string_view output = plan::port::result);

/// A model, ready to turn tokens into logits. One thread at a time may run it.
class ModelRunner {
 public:
  ModelRunner(std::shared_ptr<const gguf::File> file, const LoadOptions& options)
      : ModelRunner(checked_plan(std::move(file), options), options) {}

  /// Runs a rewrite of the checked_plan() for the same options.
  ModelRunner(plan::Plan plan, const LoadOptions& options);

  /// Does what `mmap` and `mlock` ask, also for a `head` that reads the same file.
  void hold_file(const LoadOptions& options, const ModelRunner* head = nullptr) const;

  const gguf::File& file() const { return *plan_.file; }
  const plan::Plan& plan() const { return plan_; }
  const plan::BackendOptions& options() const { return options_; }
  const std::shared_ptr<Runtime>& runtime() const { return runtime_; }
  int vocabulary_size() const { return plan_.vocabulary_size; }

  /// Whether any of it is.
  bool is_on_gpu() const { return is_on_gpu_; }

  /// "CPU", or that of its GPUs' back end.
  std::string_view device_name() const { return is_on_gpu_ ? runtime_->gpu(kind_).name() : "CPU"; }

  /// An Error if the model is an encoder.
  void expect_logits() const;

  /// An Error if the model has an encoder and a decoder, and so can neither score a text nor draft.
  void expect_to_follow_text() const;

  /// An Error unless a sequence can hold these tokens.
  void check_prompt(std::span<const Token> tokens) const;

  /// Checks the batch, and runs it. The outputs are valid until the next call.
  plan::Outputs run(std::span<const plan::Span> batch);

  /// An Error that names any damaged tensor, unless the logits are finite.
  void check_logits(std::span<const float> logits) const;

  /// For a caller that checks its own batches.
  plan::Backend& backend() { return *backend_; }

 private:
  void load(const LoadOptions& options);
  void load(const LoadOptions& options, const Layout& layout);
  void promise_memory(const plan::Plan& on_host, const LoadOptions& options);

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<void> promised_memory_;
  plan::Plan plan_;
  BackendKind kind_;
  plan::BackendOptions options_;
  std::unique_ptr<plan::Backend> backend_;
  bool is_on_gpu_ = false;
};

}  // namespace norma::engine

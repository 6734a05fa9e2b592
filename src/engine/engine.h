#pragma once

#include <memory>

#include "engine/embedding/progress.h"
#include "engine/generation/request.h"
#include "engine/loading/model_runner.h"

namespace norma::engine {

class Embedder;

/// How a model is sized.
struct Sizing {
  Task task;
  int vocabulary_size;
  plan::BackendOptions sizes;
  uint64_t memory;  ///< As in ModelInfo, and with any draft model's and tower's.
};

/// What an Engine would choose on the CPU. It takes the same arguments, and loads nothing.
Sizing foreseen_sizing(std::shared_ptr<const gguf::File> file, LoadOptions options,
                       std::shared_ptr<const gguf::File> draft);

/// A model and its scheduler, on a thread of their own. Any thread may use it.
class Engine {
 public:
  /// The files are open, so the options' `overrides` and `draft_model` are not read. `draft` may be null.
  Engine(std::shared_ptr<const gguf::File> file, const LoadOptions& options,
         const std::shared_ptr<const gguf::File>& draft = {});
  /// Cancels what is unfinished.
  ~Engine();

  /// For its file, plan and options.
  const ModelRunner& model() const;
  Sizing sizing(const LoadOptions& options) const;
  /// An Error if the file has no vocabulary.
  const text::Tokenizer& tokenizer() const;

  /// Nothing if the model has no tower.
  std::optional<chat::ImageFormat> image_format() const;

  /// Throws ContextExceeded, QueueFull, or an Error for anything else that is wrong with the request.
  /// Otherwise the listener gets exactly one last event.
  Ticket submit(Request request, Listener listener);

  /// These wait for the result, and share batches with other threads' requests. An input's result is the same
  /// bits in any batch. They throw as submit() does, before any work is done.
  Embeddings embed(const EmbeddingRequest& request, const InputsDone& progress = {});
  Ranking rerank(const RerankRequest& request, const InputsDone& progress = {});

  /// Throws what embed() would for these inputs, at the cost of tokenizing them.
  void check(const EmbeddingRequest& request) const;

  Task task() const;
  /// An Error unless that is the task.
  void expect_task(Task task) const;
  /// Of an embedding. 0 unless the task is to embed.
  int dimensions() const;

  Statistics statistics() const;

 private:
  class Worker;

  // It has one of the two.
  std::unique_ptr<Worker> worker_;
  std::unique_ptr<Embedder> embedder_;
};

}  // namespace norma::engine

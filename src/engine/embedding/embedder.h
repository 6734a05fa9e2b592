#pragma once

#include <mutex>

#include "engine/embedding/text_queue.h"
#include "engine/engine.h"
#include "engine/loading/purpose.h"

namespace norma::engine {

/// The plan that an Embedder runs. The options are changed to suit it.
plan::Plan embedder_plan(Purpose purpose, std::shared_ptr<const gguf::File> file, LoadOptions& options);

/// What stands behind an Engine that embeds or reranks. Any thread may use it.
class Embedder {
 public:
  Embedder(std::shared_ptr<const gguf::File> file, const LoadOptions& options, Purpose purpose);

  const ModelRunner& model() const { return model_; }
  const text::Tokenizer& tokenizer() const { return framing_.tokenizer(); }
  const Purpose& purpose() const { return purpose_; }
  int width() const { return width_; }
  Statistics statistics() const { return queue_.statistics(); }

  std::vector<FramedText> accept(const EmbeddingRequest& request) const;
  Embeddings embed(const EmbeddingRequest& request, const InputsDone& progress);
  Ranking rerank(const RerankRequest& request, const InputsDone& progress);

 private:
  std::vector<float> through_head(std::vector<float> pooled);
  std::vector<float> finite_rows(std::vector<FramedText> texts, const InputsDone& progress);

  Purpose purpose_;
  ModelRunner model_;
  int width_;
  std::unique_ptr<plan::Backend> head_;  // Of what follows the pooling, if anything does.
  std::mutex head_mutex_;
  Framing framing_;
  TextQueue queue_;
  std::once_flag searched_for_damage_;
  std::string damage_;
};

}  // namespace norma::engine

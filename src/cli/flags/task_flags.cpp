#include "cli/flags/task_flags.h"

namespace norma::cli {

TaskFlags::TaskFlags(Flags& flags) {
  using enum Pooling;
  flags.heading("Embedding and reranking");
  flags.flag("--embedding,--embeddings", embeds_,
             "Serve embeddings, as a model that states a pooling does anyway");
  flags.flag("--rerank,--reranking", reranks_, "Serve reranking, as a cross-encoder does anyway");
  flags.choice("--pooling", choice_,
               {{"mean", {Mean}}, {"cls", {First}}, {"last", {Last}}, {"rank", {.ranks = true}}},
               "In place of the model's own");
  flags.flag("--truncate", truncates_,
             "Cut texts to the context, and drop a chat's oldest turns, unless a request says not to");
}

void TaskFlags::apply_to(ModelOptions& options) const {
  if (embeds_) options.task = Task::Embed;
  if (reranks_ || choice_.ranks) options.task = Task::Rerank;
  options.pooling = choice_.pooling;
}

}  // namespace norma::cli

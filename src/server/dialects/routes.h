#pragma once

#include "server/exchange.h"

namespace norma::server {

namespace openai {
void chat_completions(Exchange& exchange);
void count_chat_tokens(Exchange& exchange);
void completions(Exchange& exchange);
void responses(Exchange& exchange);
void count_response_tokens(Exchange& exchange);
void retrieve_response(Call& call);
void delete_response(Call& call);
void input_items(Call& call);
void embeddings(Exchange& exchange);
void models(Call& call);
void model(Call& call);

/// The body of a chat completion.
CompletionRequest chat_request(const Exchange& exchange);
}  // namespace openai

namespace anthropic {
void messages(Exchange& exchange);
void count_tokens(Exchange& exchange);
}  // namespace anthropic

namespace ollama {
void chat(Call& call);
void generate(Call& call);
void embed(Exchange& exchange);
void embeddings(Exchange& exchange);
void tags(Call& call);
void running(Call& call);
void show(Call& call);
void pull(Call& call);
void copy(Call& call);
void create(Call& call);
void remove(Call& call);
void upload(Call& call);
void version(Call& call);
}  // namespace ollama

namespace cohere {
void rerank(Exchange& exchange);
}  // namespace cohere

namespace llama_cpp {
void completion(Exchange& exchange);
void infill(Exchange& exchange);
void embedding(Exchange& exchange);
void rerank(Exchange& exchange);
void tokenize(Exchange& exchange);
void detokenize(Exchange& exchange);
void tokenizer_info(Exchange& exchange);
void apply_template(Exchange& exchange);
void props(Call& call);
void slots(Exchange& exchange);
void health(Call& call);
void metrics(Exchange& exchange);
void adapters(Exchange& exchange);
void load_model(Call& call);
void unload_model(Call& call);
void download_model(Call& call);
void delete_model(Call& call);
void model_events(Call& call);
}  // namespace llama_cpp

}  // namespace norma::server

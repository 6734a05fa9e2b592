// Embedding and reranking, in every dialect.

#include <algorithm>
#include <climits>
#include <cmath>

#include "base/base64.h"
#include "base/json_floats.h"
#include "base/printable.h"
#include "server/dialects/common.h"
#include "server/dialects/routes.h"

namespace norma::server {
namespace {

constexpr size_t most_texts_in_a_request = 16384;
/// As a float, and in the copies of the answer's text.
constexpr uint64_t bytes_per_vector_value = 48;

void expect_served(const ServedModel& model, Task task) {
  if (model.task() == task) return;
  throw Refusal(501,
                fmt::format("'{}' does not serve {}", printable(model.name()),
                            task == Task::Embed ? "embeddings; choose an embedding model, or give --pooling"
                                                : "reranking; choose a cross-encoder"));
}

void check_text_count(const Field& list) {
  if (list.is_array() && list.json().array()->size() > most_texts_in_a_request &&
      !list.json().array()->front().integer()) {
    throw Refusal(400, fmt::format("'{}' has more than {} texts", list.place(), most_texts_in_a_request),
                  list.place());
  }
}

/// Runs `work(callbacks)` on the texts of a field. It stops as soon as the client hangs up.
auto run_on_texts(Exchange& exchange, const Field& texts, auto work) {
  try {
    auto result = work(Callbacks{.is_cancelled = [&] { return exchange.hang_up.stop_requested(); }});
    exchange.summary = fmt::format("{} tokens", result.tokens);
    if (!result.truncated.empty()) exchange.summary += fmt::format(", {} truncated", result.truncated.size());
    return result;
  } catch (const InputTooLong& error) {
    Refusal refusal(
        400,
        fmt::format("{}; set 'truncate' to true, or serve with --truncate, to cut what is too large",
                    error.what()),
        texts.place());
    refusal.overflow = {static_cast<int>(error.prompt_tokens), error.context};
    throw Refusal(refusal);
  }
}

/// Another tokenizer's ids would give a vector that means nothing. The special tokens around a text tell them
/// apart. If the model has none, only the way in which the text was split does.
void check_ids_are_the_models(const Tokenizer& tokenizer, const std::vector<Token>& ids, const Field& input,
                              bool checks_splitting) {
  const auto refuse = [&](std::string_view fault) {
    throw FieldError(fmt::format("'{}' {}", input.place(), fault), input.place());
  };
  const std::vector<Token> specials = tokenizer.encode("");
  if (tokenizer.adds_bos()) {
    if (ids.front() != specials.front())
      refuse(fmt::format("does not start with the model's opening token, {}", specials.front()));
  } else if (!specials.empty()) {
    if (ids.back() != specials.back())
      refuse(fmt::format("does not end with the model's closing token, {}", specials.back()));
  } else if (checks_splitting && tokenizer.encode(tokenizer.decode(ids, ControlTokens::show)) != ids) {
    refuse("is not how the model's tokenizer splits a text, though /embedding would take it");
  }
}

struct RouteHabits {
  bool truncates = false;      ///< Unless the request says.
  bool distrusts_ids = false;  ///< OpenAI's clients may send those of OpenAI's tokenizer.
  int context = 0;             ///< As in EmbeddingRequest.
};

/// llama.cpp's two objects: one with a `prompt_string`, and one whose `content` is parts.
std::string text_of_object(const Field& input) {
  input["multimodal_data"].unsupported();
  if (!input["content"]) return input["prompt_string"].string();
  std::string text;
  for (const Field& part : input["content"].some_elements()) {
    part["type"].one_of({"text"});
    text += part["text"].string();
  }
  return text;
}

Input read_embedding_input(const ServedModel& model, const Field& input, const RouteHabits& route) {
  if (input.is_string()) return input.string();
  if (input.json().object()) return text_of_object(input);
  try {
    std::vector<Token> ids = read_tokens(model, input);
    if (model.has_vocabulary() && !ids.empty())
      check_ids_are_the_models(model.tokenizer(), ids, input, route.distrusts_ids);
    return ids;
  } catch (const FieldError& error) {
    if (!input.is_array()) throw;
    throw FieldError(fmt::format("{}. Send text, or ids from /tokenize with 'add_special'. LangChain's "
                                 "OpenAIEmbeddings sends text with check_embedding_ctx_length=False",
                                 error.what()),
                     error.field);
  }
}

Embeddings embed_field(Exchange& exchange, const Field& input, const RouteHabits& route = {}) {
  const Field& body = exchange.body;
  expect_served(exchange.model, Task::Embed);
  check_text_count(input);
  EmbeddingRequest request{
      .truncate = body["truncate"].boolean(route.truncates || exchange.model.truncates_texts()),
      .context = route.context};
  if (body["dimensions"])
    request.dimensions = body["dimensions"].integer(1, exchange.model.info().dimensions);
  if (const Field norm = body["embd_normalize"]) {
    request.normalize = norm.integer(-1, INT_MAX) == 2;
    if (!request.normalize && norm.integer(-1, INT_MAX) != -1) norm.refuse("it should be 2 or -1");
  }
  for (const Field& each : each_prompt(input))
    request.inputs.push_back(read_embedding_input(exchange.model, each, route));
  exchange.reserve(request.inputs.size() * exchange.model.info().dimensions * bytes_per_vector_value);
  return run_on_texts(exchange, input,
                      [&](const Callbacks& callbacks) { return exchange.model.embed(request, callbacks); });
}

/// Vectors go straight into the text, as a Json for each of their values would take ten times the memory.
std::string list_of_vectors(const Embeddings& vectors, auto element) {
  std::string text = "[";
  for (size_t i = 0; i < vectors.size(); ++i) text.append(i == 0 ? "" : ",").append(element(i, vectors[i]));
  return text += ']';
}

/// The members, of which there are some, and then one whose JSON is already written.
void reply_with_text(Exchange& exchange, const Object& members, std::string_view key, std::string_view json) {
  std::string text = Json(members).text();
  text.pop_back();
  exchange.responder.respond({.body = fmt::format("{},\"{}\":{}}}", text, key, json)});
}

Object report_of_truncation(const std::vector<int>& truncated) {
  return truncated.empty() ? Object{} : Object{{"truncated", true}, {"truncated_inputs", truncated}};
}

Object usage_of_texts(int64_t tokens) { return {{"prompt_tokens", tokens}, {"total_tokens", tokens}}; }

RerankRequest read_reranking(Exchange& exchange, const Field& documents, bool truncates_by_default) {
  const Field& body = exchange.body;
  expect_served(exchange.model, Task::Rerank);
  check_text_count(documents);
  RerankRequest request{.query = body["query"].string(),
                        .truncate = body["truncate"].boolean(truncates_by_default)};
  body["max_tokens_per_doc"].read(request.document_tokens, 1);
  if (body["relevant_spans"]) body["relevant_spans"].refuse("norma scores only whole documents");
  body["max_chunks_per_doc"].unsupported(1);
  body["rank_fields"].unsupported(Array{"text"});
  if (const Field side = body["truncation_direction"]) side.one_of({"Right", "right"});
  for (const Field& document : documents.some_elements())
    request.documents.push_back((document.json().object() ? document["text"] : document).string());
  check_repeated(body["query"], request.documents.size(), "document");
  exchange.reserve(request.documents.size() * request.query.size() * sizeof(Token));
  return request;
}

/// Its order has only the `top_n`.
Ranking best_documents(Exchange& exchange, const Field& documents, const RerankRequest& request) {
  int most = INT_MAX;
  exchange.body["top_n"].read(most, 0);
  Ranking ranking = run_on_texts(exchange, documents, [&](const Callbacks& callbacks) {
    return exchange.model.rerank(request, callbacks);
  });
  ranking.order.resize(std::min<size_t>(most, ranking.order.size()));
  return ranking;
}

/// From 0 to 1.
double relevance_of(double logit) { return 1 / (1 + std::exp(-logit)); }

}  // namespace

void openai::embeddings(Exchange& exchange) {
  const Field format = exchange.body["encoding_format"];
  const bool as_base64 = format && format.one_of({"float", "base64"}) == 1;
  const auto vectors = embed_field(exchange, exchange.body["input"].otherwise(exchange.body["content"]),
                                   {.distrusts_ids = true});
  const std::string data = list_of_vectors(vectors, [&](size_t index, std::span<const float> vector) {
    return fmt::format(R"({{"object":"embedding","index":{},"embedding":{}}})", index,
                       as_base64 ? '"' + to_base64(std::as_bytes(vector)) + '"' : json_array_of(vector));
  });
  reply_with_text(
      exchange,
      Object{
          {"object", "list"}, {"model", exchange.model.name()}, {"usage", usage_of_texts(vectors.tokens)}} +
          report_of_truncation(vectors.truncated),
      "data", data);
}

void ollama::embed(Exchange& exchange) {
  const auto start = std::chrono::steady_clock::now();
  const Field input = exchange.body["input"];
  expect_served(exchange.model, Task::Embed);
  // Clients load a model by sending it nothing.
  if (!input || (input.is_array() && input.json().array()->empty()))
    return exchange.reply(Object{{"model", exchange.model.name()}, {"embeddings", Array{}}});

  const auto vectors =
      embed_field(exchange, input, {.truncates = true, .context = read_context(exchange.body["options"])});
  const std::chrono::nanoseconds spent = std::chrono::steady_clock::now() - start;
  reply_with_text(exchange,
                  Object{{"model", exchange.model.name()},
                         {"total_duration", spent.count()},
                         {"load_duration", 0},
                         {"prompt_eval_count", vectors.tokens}} +
                      report_of_truncation(vectors.truncated),
                  "embeddings", list_of_vectors(vectors, [](size_t, std::span<const float> vector) {
                    return json_array_of(vector);
                  }));
}

void ollama::embeddings(Exchange& exchange) {
  const Field prompt = exchange.body["prompt"];
  prompt.string();
  const auto vectors = embed_field(exchange, prompt, {.context = read_context(exchange.body["options"])});
  reply_with_text(exchange,
                  Object{{"model", exchange.model.name()}} + report_of_truncation(vectors.truncated),
                  "embedding", json_array_of(vectors[0]));
}

void llama_cpp::embedding(Exchange& exchange) {
  const auto vectors = embed_field(exchange, exchange.body["content"].otherwise(exchange.body["input"]));
  exchange.responder.respond(
      {.body = list_of_vectors(vectors, [&](size_t index, std::span<const float> vector) {
         const bool is_truncated = std::ranges::binary_search(vectors.truncated, static_cast<int>(index));
         return fmt::format(R"({{"index":{},"embedding":[{}]{}}})", index, json_array_of(vector),
                            is_truncated ? R"(,"truncated":true)" : "");
       })});
}

/// With `documents` it is Jina's dialect and Cohere's first, and with `texts` that of Text Embeddings
/// Inference.
void llama_cpp::rerank(Exchange& exchange) {
  const Field& body = exchange.body;
  const Field documents = body["documents"].otherwise(body["texts"]);
  const bool is_bare = !body["documents"];
  const bool returns_texts = body["return_documents"].otherwise(body["return_text"]).boolean(false);
  const bool is_raw = body["raw_scores"].boolean(true);
  const RerankRequest request = read_reranking(exchange, documents, exchange.model.truncates_texts());
  const Ranking ranking = best_documents(exchange, documents, request);
  Array results;
  for (const int index : ranking.order) {
    const double score = ranking.scores[index];
    Object result{{"index", index},
                  {is_bare ? "score" : "relevance_score", is_raw ? score : relevance_of(score)}};
    if (const Object text{{"text", request.documents[index]}}; returns_texts)
      result = result + (is_bare ? text : Object{{"document", text}});
    if (is_bare && std::ranges::binary_search(ranking.truncated, index))
      result.emplace_back("truncated", true);
    results.emplace_back(std::move(result));
  }
  if (is_bare) return exchange.reply(results);
  exchange.reply(Object{{"object", "list"},
                        {"model", exchange.model.name()},
                        {"usage", usage_of_texts(ranking.tokens)},
                        {"results", results}} +
                 report_of_truncation(ranking.truncated));
}

void cohere::rerank(Exchange& exchange) {
  const Field documents = exchange.body["documents"];
  const Ranking ranking = best_documents(exchange, documents, read_reranking(exchange, documents, true));
  Array results;
  for (const int index : ranking.order)
    results.emplace_back(Object{{"index", index}, {"relevance_score", relevance_of(ranking.scores[index])}});
  const Object meta = {{"api_version", Object{{"version", "2"}}},
                       {"tokens", Object{{"input_tokens", ranking.tokens}}}};
  exchange.reply(Object{{"id", new_id("rerank-")}, {"results", results}, {"meta", meta}} +
                 report_of_truncation(ranking.truncated));
}

}  // namespace norma::server

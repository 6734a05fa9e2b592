// OpenAI's list of models, and llama-server's routes that manage them.

#include "server/dialects/common.h"
#include "server/dialects/routes.h"
#include "server/models/router.h"

namespace norma::server {
namespace {

Object status_of(const ModelStatus& status) {
  Object members = {{"value", status.word()}};
  if (status.total > 0)
    members.emplace_back("progress",
                         Object{{"model", Object{{"done", status.done}, {"total", status.total}}}});
  if (!status.failure.empty()) members = members + Object{{"failed", true}, {"error", status.failure}};
  return members;
}

/// With the members that Anthropic's and llama-server's clients read too.
Object model_entry(const Listing& model) {
  constexpr Named<Task> tasks[] = {
      {"generate", Task::Generate}, {"embed", Task::Embed}, {"rerank", Task::Rerank}};
  const ModelInfo& info = model.info;
  return {{"id", model.entry.name},
          {"object", "model"},
          {"created", model.modified},
          {"owned_by", "norma"},
          {"type", "model"},
          {"display_name", model.entry.name},
          {"created_at", timestamp(model.modified)},
          {"lifecycle", "active"},
          {"max_input_tokens", info.context},
          {"max_tokens", info.context},
          {"max_model_len", info.context},
          {"task", name_in(tasks, info.task)},
          {"architecture",
           Object{{"input_modalities", info.image_tower.empty() ? Array{"text"} : Array{"text", "image"}}}},
          {"status", status_of(model.status)},
          {"meta", Object{{"n_ctx", info.context},
                          {"n_ctx_train", info.trained_context},
                          {"n_embd", model.width},
                          {"n_vocab", info.vocabulary_size},
                          {"n_params", info.parameters},
                          {"size", info.weight_bytes},
                          {"memory", info.memory_bytes}}}};
}

void succeed(Call& call) { call.reply(Object{{"success", true}}); }

}  // namespace

void openai::models(Call& call) {
  const std::vector<Listing> models = call.models.list();
  Array entries;
  for (const Listing& each : models) entries.emplace_back(model_entry(each));
  call.reply(Object{{"object", "list"},
                    {"data", std::move(entries)},
                    {"has_more", false},
                    {"first_id", models.empty() ? Json() : models.front().entry.name},
                    {"last_id", models.empty() ? Json() : models.back().entry.name}});
}

void openai::model(Call& call) { call.reply(model_entry(call.models.find(call.subject))); }

void llama_cpp::load_model(Call& call) {
  call.router().load(call.model_name, call.hang_up);
  succeed(call);
}

void llama_cpp::unload_model(Call& call) {
  call.router().unload(call.model_name);
  succeed(call);
}

void llama_cpp::download_model(Call& call) {
  call.router_for_changes().downloads().start(call.body["model"].string());
  succeed(call);
}

void llama_cpp::delete_model(Call& call) {
  Router& router = call.router_for_changes();
  call.body["sidecar"].unsupported();
  if (!router.downloads().stop(call.model_name)) router.remove(call.model_name);
  succeed(call);
}

void llama_cpp::model_events(Call& call) {
  ModelNews& news = call.router().news();
  uint64_t next = news.end();
  call.responder.begin("text/event-stream");
  while (const std::optional<Array> events = news.read(next, call.ping_interval, call.hang_up)) {
    if (events->empty()) call.responder.write(": keep-alive\n\n");
    for (const Json& event : *events) call.responder.write(data_event(event));
  }
}

}  // namespace norma::server

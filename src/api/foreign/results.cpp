#include "api/foreign/foreign.h"
#include "base/option_names.h"

namespace norma::foreign {
namespace {

template <class T>
Array array_of(const std::vector<T>& items, Object (*write)(const T&)) {
  Array array;
  for (const T& item : items) array.emplace_back(write(item));
  return array;
}

Object members_of(const Logprobs& logprobs) {
  Array top;
  for (const auto& [token, logprob] : logprobs.top) top.emplace_back(Array{token, logprob});
  return {{"logprob", logprobs.chosen}, {"top", std::move(top)}};
}

Object members_of(const chat::Call& call) {
  return {{"id", call.id}, {"name", call.name}, {"arguments", call.arguments}};
}

Object members_of(const Output& output) {
  return {{"text", output.message.content},
          {"reasoning", output.message.reasoning},
          {"calls", array_of(output.message.calls, members_of)},
          {"tokens", output.tokens},
          {"logprobs", array_of(output.logprobs, members_of)},
          {"finish_reason", name_in(finish_reason_names, output.reason)},
          {"stop_string", output.stop_string}};
}

Object members_of(const Done& totals) {
  return {
      {"prompt_tokens", totals.prompt_tokens},        {"cached_tokens", totals.cached_tokens},
      {"generated_tokens", totals.generated_tokens},  {"drafted_tokens", totals.drafted_tokens},
      {"accepted_tokens", totals.accepted_tokens},    {"queued_seconds", totals.queued.count()},
      {"prompt_seconds", totals.prompt_time.count()}, {"generation_seconds", totals.generation_time.count()},
      {"truncated_tokens", totals.truncated_tokens}};
}

/// `event` is a Generated or a Finished.
Chunk chunk_with(size_t prompt, const auto& event, const Object& more) {
  std::string content;
  std::string reasoning;
  Array calls;
  auto next_id = event.call_ids.begin();
  for (const auto& [kind, text, index] : event.deltas) {
    using Kind = chat::Delta::Kind;
    if (kind == Kind::content) content += text;
    if (kind == Kind::reasoning) reasoning += text;
    if (kind == Kind::call || kind == Kind::arguments) {
      const chat::Call piece =
          kind == Kind::call ? chat::Call{*next_id++, text, ""} : chat::Call{"", "", text};
      calls.emplace_back(Object{{"index", index}} + members_of(piece));
    }
  }
  const Object members = {{"prompt", prompt},
                          {"completion", event.completion},
                          {"text", content},
                          {"reasoning", reasoning},
                          {"calls", std::move(calls)}};
  return {content, Json(members + more).text()};
}

}  // namespace

std::string json_of(const Model& model) {
  const ModelInfo& info = model.info();
  const Statistics now = model.statistics();
  return Json(Object{{"architecture", info.architecture},
                     {"parameters", info.parameters},
                     {"task", name_in(task_names, info.task)},
                     {"dimensions", info.dimensions},
                     {"vocabulary_size", info.vocabulary_size},
                     {"has_vocabulary", info.has_vocabulary},
                     {"has_chat_template", info.has_chat_template},
                     {"context", info.context},
                     {"trained_context", info.trained_context},
                     {"threads", info.threads},
                     {"sequences", info.sequences},
                     {"cache_tokens", info.cache_tokens},
                     {"image_tower", info.image_tower},
                     {"running", now.running},
                     {"waiting", now.waiting}})
      .text();
}

std::string json_of(const Result& result) {
  return Json(Object{{"outputs", array_of(result.outputs, members_of)},
                     {"prompt_logprobs", array_of(result.prompt_logprobs, members_of)},
                     {"usage", members_of(result.totals)}})
      .text();
}

std::optional<Chunk> chunk_of(size_t prompt, const Event& event) {
  if (const auto* next = std::get_if<Generated>(&event)) {
    return chunk_with(
        prompt, *next,
        {{"token", next->token}, {"logprobs", next->logprobs ? members_of(*next->logprobs) : Json()}});
  }
  if (const auto* last = std::get_if<Finished>(&event))
    return chunk_with(prompt, *last, {{"finish_reason", name_in(finish_reason_names, last->reason)}});
  return std::nullopt;
}

}  // namespace norma::foreign

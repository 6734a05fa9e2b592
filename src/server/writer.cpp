#include "server/writer.h"

#include <algorithm>

#include "server/served_model.h"

namespace norma::server {

std::string Step::text(const Choice& choice, Block::Kind kind) const {
  std::string joined;
  for (const Addition& addition : additions) {
    if (choice.blocks[addition.block].kind == kind) joined += addition.text;
  }
  return joined;
}

std::string Writer::failure(const Refusal& refusal) {
  return data_event(error_body(Dialect::openai, refusal));
}

Object timings_of(const Done& totals, size_t choices) {
  // `timed` is how many of the tokens the time covers.
  const auto stage = [](const std::string& name, int tokens, int timed, Seconds time) {
    const bool has_rate = timed > 0 && time.count() > 0;
    return Object{{name + "_n", tokens},
                  {name + "_ms", time.count() * 1000},
                  {name + "_per_token_ms", has_rate ? time.count() * 1000 / timed : 0},
                  {name + "_per_second", has_rate ? timed / time.count() : 0}};
  };
  const int computed = totals.prompt_tokens - totals.cached_tokens;
  const int after_first = totals.generated_tokens - static_cast<int>(choices);
  return Object{{"cache_n", totals.cached_tokens}} + stage("prompt", computed, computed, totals.prompt_time) +
         stage("predicted", totals.generated_tokens, after_first, totals.generation_time) +
         Object{{"draft_n", totals.drafted_tokens}, {"draft_n_accepted", totals.accepted_tokens}};
}

std::string data_event(const Json& data) { return fmt::format("data: {}\n\n", data.text()); }

std::string named_event(std::string_view name, const Object& data) {
  return fmt::format("event: {}\n{}", name, data_event(Object{{"type", name}} + data));
}

std::string new_id(std::string_view prefix) {
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random_seed(), random_seed(), random_seed());
}

Json error_body(Dialect dialect, const Refusal& refusal) {
  struct Names {
    int status;
    std::string_view type;
    std::string_view code;
  };
  static constexpr Names status_names[] = {{401, "authentication_error", "invalid_api_key"},
                                           {403, "permission_error", "forbidden"},
                                           {404, "not_found_error", "not_found"},
                                           {413, "request_too_large", "request_too_large"},
                                           {429, "rate_limit_error", "rate_limit_exceeded"},
                                           {500, "api_error", "server_error"},
                                           {501, "not_supported_error", "not_supported"},
                                           {503, "overloaded_error", "unavailable"}};
  const auto found = std::ranges::find(status_names, refusal.status, &Names::status);
  Names names =
      found == std::end(status_names) ? Names{400, "invalid_request_error", "invalid_request"} : *found;
  Object sizes;
  if (refusal.overflow) {
    names.code = "context_length_exceeded";
    sizes = {{"n_prompt_tokens", refusal.overflow->prompt_tokens}, {"n_ctx", refusal.overflow->context}};
  }

  const Object error = Object{{"message", refusal.what()}, {"type", names.type}} + sizes;
  if (dialect == Dialect::ollama) return Object{{"error", refusal.what()}} + sizes;
  if (dialect == Dialect::anthropic) return Object{{"type", "error"}, {"error", error}};
  const Json field = refusal.field.empty() ? Json() : Json(refusal.field);
  return Object{{"error", error + Object{{"param", field}, {"code", names.code}}}};
}

}  // namespace norma::server

// The routes of llama.cpp's server, and the one that lm-eval adds to them.

#include <algorithm>
#include <cmath>

#include "server/dialects/common.h"
#include "server/dialects/routes.h"

namespace norma::server::llama_cpp {
namespace {

/// A ban is null, and `ignore_eos` bans the end token.
Array biases_of(const ServedModel& model, const SamplingOptions& sampling) {
  Array biases;
  for (const auto& [token, bias] : sampling.logit_bias)
    biases.emplace_back(
        Object{{"bias", std::isfinite(bias) ? Json(double{bias}) : Json()}, {"token", token}});
  if (sampling.ignore_eos && model.has_vocabulary() && model.tokenizer().eos())
    biases.emplace_back(Object{{"bias", nullptr}, {"token", model.tokenizer().eos()}});
  return biases;
}

Object settings_of(const ServedModel& model, const CompletionRequest& request) {
  const SamplingOptions& sampling = request.generation.sampling;
  // The shortest decimal that is this float, so that 0.8 does not show as 0.800000011920929.
  const auto plain = [](float value) { return std::strtod(fmt::format("{}", value).c_str(), nullptr); };
  return {{"n_predict", request.generation.max_tokens.value_or(-1)},
          {"temperature", plain(sampling.temperature)},
          {"top_k", sampling.top_k.get()},
          {"top_p", plain(sampling.top_p)},
          {"min_p", plain(sampling.min_p)},
          {"typical_p", plain(sampling.typical_p)},
          {"repeat_last_n", sampling.penalties.last_n.get()},
          {"repeat_penalty", plain(sampling.penalties.repeat)},
          {"presence_penalty", plain(sampling.penalties.presence)},
          {"frequency_penalty", plain(sampling.penalties.frequency)},
          {"top_n_sigma", plain(sampling.top_n_sigma)},
          {"dynatemp_range", plain(sampling.dynamic_temperature.range)},
          {"dynatemp_exponent", plain(sampling.dynamic_temperature.exponent)},
          {"mirostat", sampling.mirostat.version.get()},
          {"mirostat_tau", plain(sampling.mirostat.tau)},
          {"mirostat_eta", plain(sampling.mirostat.eta)},
          {"xtc_probability", plain(sampling.xtc_probability)},
          {"xtc_threshold", plain(sampling.xtc_threshold)},
          {"dry_multiplier", plain(sampling.dry.multiplier)},
          {"dry_base", plain(sampling.dry.base)},
          {"dry_allowed_length", sampling.dry.allowed_length},
          {"dry_penalty_last_n", sampling.dry.last_n},
          {"adaptive_target", -1},  // Off, with llama.cpp's default for the next.
          {"adaptive_decay", 0.9},
          {"seed", sampling.seed.value_or(UINT32_MAX)},
          {"logit_bias", biases_of(model, sampling)},
          {"ignore_eos", sampling.ignore_eos},
          {"stop", Array(request.generation.stops.begin(), request.generation.stops.end())}};
}

class ContentWriter final : public Writer {
 public:
  ContentWriter(const Exchange& exchange, const CompletionRequest& request)
      : model_(exchange.model),
        request_(request),
        returns_tokens_(exchange.body["return_tokens"].boolean(true) || request.streams),
        fields_(exchange.body["response_fields"].strings()) {
    constexpr size_t most_fields = 64;
    if (fields_.size() > most_fields)
      exchange.body["response_fields"].refuse(fmt::format("it may name at most {} fields", most_fields));
  }

  Json whole(const Outcome& outcome) override {
    Array results;
    for (const Choice& choice : outcome.choices) {
      results.emplace_back(selected(piece(choice, choice.text(Block::Kind::content), choice.tokens()) +
                                    ending(outcome, choice)));
    }
    return results.size() == 1 ? results[0] : Json(results);
  }

  std::string progress(const Choice& choice, const Object& telemetry) override {
    return data_event(piece(choice, "", {}) + Object{{"stop", false}} + telemetry);
  }

  std::string step(const Choice& choice, const Step& step) override {
    const std::string content = step.text(choice, Block::Kind::content);
    if (content.empty() && step.tokens.ids.empty()) return "";
    return data_event(piece(choice, content, step.tokens) + Object{{"stop", false}} + step.telemetry);
  }

  std::string end(const Outcome& outcome) override {
    std::string events;
    for (const Choice& choice : outcome.choices)
      events += data_event(selected(piece(choice, "", {}) + ending(outcome, choice)));
    return events;
  }

 private:
  /// What `response_fields` names, by paths such as "timings/prompt_n". One that leads nowhere is left out.
  Json selected(const Json& result) const {
    if (fields_.empty()) return result;
    Object members;
    for (const std::string& path : fields_) {
      Json value = result;
      for (size_t start = 0; start <= path.size() && !value.is_null();) {
        const std::string key = path.substr(start, path.find('/', start) - start);
        value = value.object() ? Json(Field(value)[key].json()) : Json();
        start += key.size() + 1;
      }
      if (!value.is_null() && std::ranges::count(members, path, &Member::key) == 0)
        members.emplace_back(path, value);
    }
    return members;
  }

  Object piece(const Choice& choice, const std::string& content, TokenRun tokens) const {
    Object members = {{"index", choice.index},
                      {"content", content},
                      {"tokens", returns_tokens_ ? Array(tokens.ids.begin(), tokens.ids.end()) : Array{}}};
    if (request_.generation.logprobs)
      members.emplace_back("completion_probabilities", logprob_entries(model_, tokens));
    return members;
  }

  Object ending(const Outcome& outcome, const Choice& choice) const {
    return {{"stop", true},
            {"stop_type", choice.was_cut_short()               ? "limit"
                          : choice.output->stop_string.empty() ? "eos"
                                                               : "word"},
            {"stopping_word", choice.output->stop_string},
            {"truncated", outcome.is_truncated() || choice.output->reason == FinishReason::ContextFull},
            {"prompt", model_.spelled(outcome.prompts[choice.prompt_index].tokens)},
            {"has_new_line", choice.text(Block::Kind::content).find('\n') != std::string::npos},
            {"timings", timings_of(outcome)},
            {"model", model_.name()},
            {"tokens_evaluated", outcome.totals().prompt_tokens},
            {"tokens_cached", outcome.totals().cached_tokens},
            {"tokens_predicted", outcome.totals().generated_tokens},
            {"generation_settings", settings_of(model_, request_)}};
  }

  const ServedModel& model_;
  const CompletionRequest& request_;
  bool returns_tokens_;
  std::vector<std::string> fields_;
};

void complete(Exchange& exchange, CompletionRequest& request) {
  if (const Field top = exchange.body["logprobs"];
      top && !exchange.body["n_probs"] && top.integer(0, GenerateOptions::max_top_logprobs) > 0)
    top.read(request.generation.logprobs.emplace(), 0);
  ContentWriter writer(exchange, request);
  exchange.run(request, writer);
}

/// For an answer that spells these tokens, each with `markup` more bytes, and the copies that are made of it.
void reserve_for_spelling(Exchange& exchange, const std::vector<Token>& tokens, size_t markup) {
  constexpr uint64_t copies = 6;
  uint64_t bytes = 0;
  for (const Token token : tokens) bytes += exchange.model.token_bytes(token).size() + markup;
  exchange.reserve(copies * bytes);
}

Json name_of_token(const ServedModel& model, std::optional<Token> token) {
  return token ? Json(model.token_bytes(token)) : Json();
}

void props_of_model(Exchange& exchange) {
  const ServedModel& model = exchange.model;
  Object members = {{"default_generation_settings",
                     Object{{"n_ctx", model.context()}, {"params", settings_of(model, model.defaults())}}},
                    {"total_slots", model.sequences()},
                    {"model_alias", model.name()},
                    {"model_path", model.path().string()},
                    {"modalities", Object{{"vision", !model.info().image_tower.empty()}, {"audio", false}}},
                    {"media_marker", "<__media__>"},
                    {"build_info", "norma " NORMA_VERSION}};
  if (model.has_vocabulary()) {
    members = members + Object{{"chat_template", model.chat_template()},
                               {"bos_token", model.token_bytes(model.tokenizer().bos())},
                               {"eos_token", model.token_bytes(model.tokenizer().eos())}};
  }
  exchange.reply(members);
}

}  // namespace

void completion(Exchange& exchange) {
  CompletionRequest request = read_completion_request(exchange);
  for (const Field& prompt : each_prompt(exchange.body["prompt"]))
    add_prompt(exchange.model, prompt, request);
  complete(exchange, request);
}

void infill(Exchange& exchange) {
  const Field& body = exchange.body;
  Infill gap{body["input_prefix"].string() + body["prompt"].string(""), body["input_suffix"].string()};
  for (const Field& file : body["input_extra"].elements()) {
    gap.other_files.push_back({file["filename"].string("tmp"), file["text"].string()});
  }
  CompletionRequest request = read_completion_request(exchange);
  request.prompts = {exchange.model.tokenizer().encode_infill(gap)};
  request.input_field = "input_prefix";
  complete(exchange, request);
}

void tokenize(Exchange& exchange) {
  const Field& body = exchange.body;
  const std::vector<Token> tokens =
      read_tokens(exchange.model, body["content"].otherwise(body["prompt"]),
                  {.add_special = body["add_special"].otherwise(body["add_special_tokens"]).boolean(false),
                   .parse_special = body["parse_special"].boolean(true)});
  const bool with_pieces = body["with_pieces"].boolean(false);
  if (with_pieces) reserve_for_spelling(exchange, tokens, sizeof(R"({"id":12345,"piece":""},)"));
  // Written a token at a time, as there may be tens of millions.
  std::string list;
  for (const Token token : tokens) {
    if (!list.empty()) list += ',';
    const std::string_view bytes = exchange.model.token_bytes(token);
    const auto piece = [&] {
      const bool is_text = bytes.empty() || exchange.model.tokenizer().is_text(token);
      return is_text ? Json(bytes) : Json(std::vector<uint8_t>(bytes.begin(), bytes.end()));
    };
    list += with_pieces ? Json(Object{{"id", token}, {"piece", piece()}}).text() : std::to_string(token);
  }
  exchange.responder.respond({.body = fmt::format(R"({{"tokens":[{}]}})", list)});
}

void detokenize(Exchange& exchange) {
  const Field ids = exchange.body["tokens"];
  if (!ids.is_array()) ids.refuse("it should be an array of token ids");
  std::vector<Token> tokens;
  for (const Field& id : ids.elements()) tokens.push_back(read_token(exchange.model, id));
  reserve_for_spelling(exchange, tokens, 0);
  const Json content = exchange.model.tokenizer().decode(tokens, ControlTokens::show);
  exchange.reply(Object{{"content", content}, {"prompt", content}});
}

void tokenizer_info(Exchange& exchange) {
  const ServedModel& model = exchange.model;
  exchange.reply(Object{{"bos_token", name_of_token(model, model.tokenizer().bos())},
                        {"eos_token", name_of_token(model, model.tokenizer().eos())},
                        {"pad_token", name_of_token(model, model.tokenizer().token_in_role("padding"))},
                        {"chat_template", model.chat_template()}});
}

void apply_template(Exchange& exchange) {
  const chat::Prompt prompt = chat_prompt(openai::chat_request(exchange), exchange.model);
  exchange.reply(Object{{"prompt", prompt.text}, {"tokens", prompt.tokens}});
}

void props(Call& call) {
  if (call.models.router() == nullptr || !call.model_name.empty()) return call.pass_to(props_of_model);
  call.reply(Object{{"role", "router"}, {"build_info", "norma " NORMA_VERSION}});
}

/// Requests are not tied to slots, so this only shows how many are busy.
void slots(Exchange& exchange) {
  const int busy = exchange.model.statistics().running;
  if (busy >= exchange.model.sequences() && exchange.body["fail_on_no_slot"])
    throw Refusal(503, "no slot is free");
  Array list;
  for (int id = 0; id < exchange.model.sequences(); ++id) {
    list.emplace_back(Object{{"id", id}, {"n_ctx", exchange.model.context()}, {"is_processing", id < busy}});
  }
  exchange.reply(list);
}

void adapters(Exchange& exchange) {
  Array list;
  for (const auto& [path, scale] : exchange.model.adapters())
    list.emplace_back(Object{{"id", list.size()}, {"path", path.string()}, {"scale", double{scale}}});
  exchange.reply(list);
}

void health(Call& call) { call.reply(Object{{"status", "ok"}}); }

/// A measure that llama.cpp has keeps its name, so that dashboards carry over.
void metrics(Exchange& exchange) {
  const Statistics now = exchange.model.statistics();
  std::string page;
  const auto add = [&](std::string_view name, double value, std::string_view help) {
    const bool only_grows = name.ends_with("_total") || name.ends_with("_max");
    page += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n{0} {3}\n", name, help,
                        only_grows ? "counter" : "gauge", value);
  };
  const auto ratio = [](double amount, double per) { return per > 0 ? amount / per : 0; };
  add("llamacpp:prompt_tokens_total", now.prompt_tokens - now.cached_tokens, "Prompt tokens computed.");
  add("llamacpp:prompt_tokens_cached_total", now.cached_tokens, "Prompt tokens taken from the prefix cache.");
  add("llamacpp:prompt_seconds_total", now.prompt_time.count(), "Time spent on prompts.");
  add("llamacpp:tokens_predicted_total", now.generated_tokens, "Tokens generated.");
  add("llamacpp:tokens_predicted_seconds_total", now.generation_time.count(), "Time spent generating.");
  add("llamacpp:n_decode_total", now.batches, "Batches run.");
  add("llamacpp:n_tokens_max", now.longest_sequence, "Tokens in the longest sequence.");
  add("llamacpp:spec_decode_num_draft_tokens_total", now.drafted_tokens, "Tokens guessed by speculation.");
  add("llamacpp:spec_decode_num_accepted_tokens_total", now.accepted_tokens,
      "Guessed tokens that were right.");
  add("llamacpp:spec_decode_num_drafts_total", now.drafts, "Runs of guessed tokens that were checked.");
  add("llamacpp:prompt_tokens_seconds", ratio(now.prompt_tokens - now.cached_tokens, now.prompt_time.count()),
      "Prompt tokens computed in a second, on average since the start.");
  add("llamacpp:predicted_tokens_seconds", ratio(now.generated_tokens, now.generation_time.count()),
      "Tokens that a request generates in a second, on average since the start.");
  add("llamacpp:n_busy_slots_per_decode", ratio(now.batched_sequences, now.batches),
      "Sequences in a batch, on average.");
  add("llamacpp:requests_processing", now.running, "Completions that have a place in the batch.");
  add("llamacpp:requests_deferred", now.waiting, "Requests that wait for a place.");
  add("llamacpp:kv_cache_usage_ratio", ratio(now.pages_in_use, now.pages), "Share of the KV cache in use.");
  add("norma:cached_tokens_total", now.cached_tokens, "Prompt tokens taken from the prefix cache.");
  add("norma:drafted_tokens_total", now.drafted_tokens, "Tokens guessed by speculation.");
  add("norma:accepted_tokens_total", now.accepted_tokens, "Guessed tokens that were right.");
  add("norma:pauses_total", now.pauses, "Times that a completion gave up its place for lack of KV cache.");
  add("norma:kv_pages", now.pages, "Pages in the KV cache.");
  add("norma:kv_pages_cached", now.pages_cached, "Pages held only for their prefix.");
  exchange.responder.respond(
      {.content_type = "text/plain; version=0.0.4",
       .body = std::move(page),
       .headers = {{"Process-Start-Time-Unix", std::to_string(exchange.model.loaded_at())}}});
}

}  // namespace norma::server::llama_cpp

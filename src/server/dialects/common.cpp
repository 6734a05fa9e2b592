#include "server/dialects/common.h"

#include <algorithm>

#include "api/json/images.h"
#include "base/base64.h"
#include "base/os/c_library.h"

namespace norma::server {
namespace {

/// With the format's version.
constexpr std::string_view packing_mark = "norma1:";

Object scored_token(const ServedModel& model, Token token, float logprob) {
  const std::string_view bytes = model.token_bytes(token);
  return {{"id", token},
          {"token", bytes},
          {"logprob", logprob},
          {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
}

/// A key's requests share with each other alone, and vLLM's `cache_salt` divides them further. Ollama's
/// clients may put these fields in either place.
void read_sharing(const Exchange& exchange, const Field& options, GenerateOptions& generation) {
  constexpr size_t most_salt_bytes = 1024;
  const Field salt = options["cache_salt"].otherwise(exchange.body["cache_salt"]);
  if (salt.string("").size() > most_salt_bytes)
    salt.refuse(fmt::format("it may have at most {} bytes", most_salt_bytes));
  generation.scope = fmt::format("{}:{}{}", exchange.key.size(), exchange.key, salt.string(""));
  generation.reuse_prefix &= exchange.body["cache_prompt"].boolean(true);
  // OpenAI's way to opt out.
  const Field mode = exchange.body["prompt_cache_options"]["mode"];
  if (mode && mode.one_of({"implicit", "explicit"}) == 1)
    generation.reuse_prefix &=
        exchange.body.json().text().find("\"prompt_cache_breakpoint\":{") != std::string::npos;
}

/// llama-server's, but for sampling. Call it once `streams` is known.
void read_llama_server_fields(const Field& options, CompletionRequest& request) {
  request.generation.reports_progress = options["return_progress"].boolean(false) && request.streams;
  request.is_verbose = options["verbose"].boolean(false);
  request.times_each_token = options["timings_per_token"].boolean(false);
  if (const Field interval = options["sse_ping_interval"]) {
    constexpr double never = 1e7;
    const double seconds = interval.number(-1, INT32_MAX);
    request.ping_interval = Seconds(seconds > 0 ? std::clamp(seconds, 0.1, never) : never);
  }
  for (const char* key :
       {"grammar_triggers", "preserved_tokens", "reasoning_budget_start_tag", "reasoning_budget_end_tag",
        "reasoning_budget_end_tags", "reasoning_budget_message"}) {
    options[key].unsupported();
  }
  options["reasoning_control"].unsupported(false);
}

/// As in llama-server, an adapter that the list leaves out is off.
void read_adapters(const ServedModel& model, const Field& list, GenerateOptions& generation) {
  const int64_t count = std::ssize(model.adapters());
  for (const Field& choice : list.elements()) {
    if (count == 0) list.refuse("the model has no adapters; give it some with --lora");
    generation.adapter_scales.resize(count);
    generation.adapter_scales[choice["id"].integer(0, count - 1)] =
        static_cast<float>(choice["scale"].number(-1e6, 1e6));
  }
}

/// Gives a chat that starts with no instructions these.
void open_with(chat::Request& chat, const std::string& instructions) {
  std::vector<chat::Message>& messages = chat.messages;
  if (!messages.empty() && messages[0].role != "system" && messages[0].role != "developer")
    messages.insert(messages.begin(), {"system", instructions});
}

void add_instruction(CompletionRequest& request, std::string_view words) {
  open_with(request.chat, request.system);
  chat::Message& first = request.chat.messages[0];
  first.content.append(first.content.empty() ? "" : "\n\n").append(words);
  if (first.template_fields.empty()) return;
  // Its parts would take the place of the longer content.
  const Json fields = Json::parse(first.template_fields);
  first.template_fields = Json(without(Field(fields), {"content"})).text();
}

}  // namespace

CompletionRequest read_request(const Exchange& exchange, const Field& options, bool streams_by_default) {
  CompletionRequest request = exchange.model.defaults();
  read_generation(exchange.model, options, request.generation);
  read_sharing(exchange, options, request.generation);
  read_adapters(exchange.model, options["lora"], request.generation);
  if (!request.generation.sampling.seed) request.generation.sampling.seed = random_seed();
  request.streams = exchange.body["stream"].boolean(streams_by_default);
  request.constraint_field = read_constraint(options, false, request.generation);
  read_llama_server_fields(exchange.body, request);
  options["stream_options"]["include_obfuscation"].unsupported(false);
  // vLLM's, which would change the answer.
  for (const char* key :
       {"guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs",
        "stop_token_ids", "allowed_token_ids", "bad_words", "chat_template"}) {
    options[key].unsupported();
  }
  for (const char* key : {"use_beam_search", "include_stop_str_in_output"}) options[key].unsupported(false);
  return request;
}

CompletionRequest read_completion_request(const Exchange& exchange) {
  const Field& body = exchange.body;
  CompletionRequest request = read_request(exchange, body);
  body["n_cmpl"].otherwise(body["n"]).read(request.generation.completions, 1,
                                           GenerateOptions::max_completions);
  body["best_of"].unsupported(request.generation.completions);
  read_output_format(body["response_format"], request);
  int top = 0;
  body["n_probs"].read(top, 0, GenerateOptions::max_top_logprobs);
  if (top > 0) request.generation.logprobs = top;
  body["post_sampling_probs"].unsupported(false);
  if (const Field limit = body["t_max_predict_ms"]; limit && limit.number(-1, 1e12) > 0) {
    if (request.generation.completions > 1) limit.refuse("it cannot be used with several completions");
    request.time_limit = Seconds(limit.number(0, 1e12) / 1000);
  }
  return request;
}

void constrain(CompletionRequest& request, Constraint::Kind kind, const Field& field, std::string source) {
  if (request.generation.constraint)
    field.refuse(fmt::format("it cannot be used with '{}'", request.constraint_field));
  request.generation.constraint = {kind, std::move(source), false};
  request.constraint_field = field.place();
}

void read_chat_options(const Field& body, CompletionRequest& request) {
  if (!request.system.empty()) open_with(request.chat, request.system);
  read_chat_switches(body, request.chat, request.generation);
  if (const Field format = body["reasoning_format"]) {
    request.inlines_reasoning = format.one_of({"none", "auto", "deepseek"}) == 0;
  }
}

void read_effort(const Field& effort, CompletionRequest& request) {
  if (!effort) return;
  request.chat.thinking = effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"}) != 0;
  if (*request.chat.thinking) add_template_arguments(request.chat, {{"reasoning_effort", effort.string()}});
}

void read_output_format(const Field& format, CompletionRequest& request) {
  if (!format || format["type"].one_of({"text", "json_object", "json_schema"}) == 0) return;
  const Field schema = format["json_schema"]["schema"].otherwise(format["schema"]);
  const bool wants_object = format["type"].string() == "json_object";
  if (!schema && !wants_object) schema.refuse("a schema is needed");
  constrain(request, Constraint::json_schema, schema.otherwise(format),
            wants_object && schema.members().empty() ? R"({"type":"object"})" : schema.object_text());
  request.generation.constraint->strict =
      format["json_schema"]["strict"].otherwise(format["strict"]).boolean(false);
}

void read_style(const Field& format, const Field& verbosity, CompletionRequest& request) {
  const std::string purpose =
      format["json_schema"]["description"].otherwise(format["description"]).string("");
  if (!purpose.empty()) add_instruction(request, "About the JSON to answer with: " + purpose);
  if (verbosity && verbosity.one_of({"medium", "low", "high"}) > 0)
    add_instruction(request, verbosity.string() == "low" ? "Keep your answers short." : "Answer in detail.");
}

void read_top_logprobs(const Field& body, CompletionRequest& request) {
  int top = 0;
  body["top_logprobs"].read(top, 0, GenerateOptions::max_top_logprobs);
  if (body["logprobs"].boolean(false)) {
    request.generation.logprobs = top;
  } else if (top > 0) {
    body["top_logprobs"].refuse("'logprobs' is not true");
  }
}

void keep_reasoning(std::optional<int> earlier_turns, chat::Request& chat) {
  // Templates that can keep earlier reasoning have one or other of these switches.
  const bool keeps = earlier_turns != 0;
  add_template_arguments(chat, {{"preserve_thinking", keeps}, {"clear_thinking", !keeps}});
  int age = 0;
  for (auto message = chat.messages.rbegin(); earlier_turns && message != chat.messages.rend(); ++message) {
    if (message->role == "user") ++age;
    if (age > *earlier_turns) message->reasoning.clear();
  }
}

std::string packed_reasoning(std::string_view reasoning) {
  return std::string(packing_mark) + to_base64(std::as_bytes(std::span(reasoning)));
}

std::string unpacked_reasoning(const Field& packed) {
  if (!packed.string("").starts_with(packing_mark)) return "";
  const auto reasoning = from_base64(std::string_view(packed.string()).substr(packing_mark.size()));
  if (!reasoning) packed.refuse("it is not as norma gave it");
  return *reasoning;
}

void read_conversation(const Field& messages, CompletionRequest& request) {
  request.input_field = messages.place();
  request.chat.messages = read_messages(messages);
}

std::vector<Field> each_prompt(const Field& prompt) {
  if (!prompt.is_array()) return {prompt};
  const auto is_prompt = [](const Json& part) { return part.string() || part.array() || part.object(); };
  return std::ranges::all_of(*prompt.json().array(), is_prompt) ? prompt.some_elements()
                                                                : std::vector{prompt};
}

void add_prompt(const ServedModel& model, const Field& prompt, CompletionRequest& request) {
  const Field text = prompt.json().object() ? prompt["prompt_string"] : prompt;
  const std::vector<Image> images =
      prompt.json().object() ? read_image_files(prompt["multimodal_data"]) : std::vector<Image>();
  if (images.empty()) return request.prompts.push_back(read_tokens(model, text));
  const std::string& words = text.string();
  chat::Prompt rendered = blaming(prompt.place(), [&] { return model.render(words, images); });
  request.images[request.prompts.size()] = std::move(rendered.images);
  request.prompts.push_back(std::move(rendered.tokens));
}

void check_repeated(const Field& text, size_t count, std::string_view other) {
  constexpr size_t most_bytes = 64 << 20;
  if (text && text.string().size() * count > most_bytes) {
    throw Refusal(
        400, fmt::format("'{}', once for each {}, exceeds {} MiB", text.place(), other, most_bytes >> 20),
        text.place());
  }
}

Object without(const Field& object, std::initializer_list<std::string_view> keys) {
  Object rest;
  for (const auto& [key, value] : object.members()) {
    if (std::ranges::count(keys, key) == 0) rest.emplace_back(key, value.json());
  }
  return rest;
}

Object completed(const Field& object, const Object& defaults) {
  Object members;
  for (const Member& usual : defaults) {
    if (!object[usual.key]) members.push_back(usual);
  }
  for (const auto& [key, value] : object.members()) {
    if (value) members.emplace_back(key, value.json());
  }
  return members;
}

Array logprob_entries(const ServedModel& model, TokenRun tokens) {
  Array entries;
  for (size_t at = 0; at < tokens.logprobs.size(); ++at) {
    const Token token = tokens.ids[at];
    const Logprobs& logprobs = tokens.logprobs[at];
    if (model.has_vocabulary() && model.tokenizer().ends_generation(token)) continue;
    Array top;
    for (const TokenLogprob& rival : logprobs.top) {
      top.emplace_back(scored_token(model, rival.token, rival.logprob));
    }
    entries.emplace_back(scored_token(model, token, logprobs.chosen) +
                         Object{{"top_logprobs", std::move(top)}});
  }
  return entries;
}

size_t reasoning_tokens(const Outcome& outcome) {
  size_t count = 0;
  for (const Choice& choice : outcome.choices) {
    for (size_t index = 0; index < choice.blocks.size(); ++index) {
      if (choice.blocks[index].kind == Block::Kind::reasoning) count += choice.tokens_of(index).ids.size();
    }
  }
  return count;
}

size_t count_input_tokens(const CompletionRequest& request, const ServedModel& model) {
  return (request.generation.truncate ? prepare(request, model)[0].tokens
                                      : chat_prompt(request, model).tokens)
      .size();
}

void reply_with_input_tokens(Exchange& exchange, const CompletionRequest& request) {
  exchange.reply(Object{{"object", "response.input_tokens"},
                        {"input_tokens", count_input_tokens(request, exchange.model)}});
}

Object timings_of(const Outcome& outcome) { return timings_of(outcome.totals(), outcome.choices.size()); }

Object timing_members(const Outcome& outcome) {
  return Object{{"timings", timings_of(outcome)}} + remarks_on(outcome);
}

Object remarks_on(const Outcome& outcome) {
  Object remarks;
  if (outcome.is_truncated()) remarks.emplace_back("truncated", true);
  if (outcome.shown_prompt) remarks.emplace_back("__verbose", Object{{"prompt", *outcome.shown_prompt}});
  return remarks;
}

std::string timestamp(std::time_t time) { return os::format_time("%FT%TZ", os::utc_time(time)); }

}  // namespace norma::server

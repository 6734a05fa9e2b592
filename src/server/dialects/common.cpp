#include "server/dialects/common.h"

#include <algorithm>
#include <limits>

namespace norma::server {
namespace {

constexpr int kLargestInt = std::numeric_limits<int>::max();
constexpr double kLargestFloat = std::numeric_limits<float>::max();

/// Each string is watched for at every byte of output, or for DRY sought in many tokens.
std::vector<std::string> read_few_strings(const Field& field) {
  constexpr size_t kMostStrings = 256;
  constexpr size_t kMostBytes = 4096;
  std::vector<std::string> strings = field.strings();
  if (strings.size() > kMostStrings)
    field.refuse(fmt::format("it may hold at most {} strings", kMostStrings));
  for (const std::string& each : strings) {
    if (each.size() > kMostBytes) field.refuse(fmt::format("each may have at most {} bytes", kMostBytes));
  }
  return strings;
}

/// OpenAI's object of ids, or llama.cpp's pairs, in which text stands for its tokens and false for a ban.
void read_logit_bias(const ServedModel& model, const Field& biases, std::vector<LogitBias>& out) {
  const auto add = [&](const std::vector<Token>& tokens, const Field& bias) {
    const bool bans = bias.json().boolean() && !bias.boolean(false);
    const double value = bans ? -std::numeric_limits<double>::infinity() : bias.number(-1e9, 1e9);
    for (const Token token : tokens) out.push_back({token, static_cast<float>(value)});
  };
  const auto tokens_of = [&](std::string_view words) {
    return model.tokenizer().encode(words, {.add_special = false});
  };
  if (biases.is_array()) {
    for (const Field& pair : biases.elements()) {
      const std::vector<Field> parts = pair.elements();
      if (parts.size() != 2) pair.refuse("it should be a token and its bias");
      add(parts[0].is_string() ? tokens_of(parts[0].string()) : std::vector{read_token(model, parts[0])},
          parts[1]);
    }
    return;
  }
  for (const auto& [key, bias] : biases.members()) {
    const bool is_id = !key.empty() && key.find_first_not_of("-0123456789") == key.npos;
    const double id = std::strtod(std::string(key).c_str(), nullptr);
    if (is_id && (id < 0 || id >= model.vocabulary_size())) {
      bias.refuse(fmt::format("token ids are from 0 to {}", model.vocabulary_size() - 1));
    }
    add(is_id ? std::vector{static_cast<Token>(id)} : tokens_of(key), bias);
  }
}

void read_sampling(const ServedModel& model, const Field& options, SamplingOptions& sampling) {
  options["temperature"].read(sampling.temperature, -kLargestFloat);
  options["top_k"].read(sampling.top_k, -1);
  options["top_p"].read(sampling.top_p, 0, 1);
  options["min_p"].read(sampling.min_p, 0, 1);
  options["typical_p"].read(sampling.typical_p, 0, 1);
  options["xtc_probability"].read(sampling.xtc_probability, 0, 1);
  options["xtc_threshold"].read(sampling.xtc_threshold, 0, 1);
  options["repeat_penalty"]
      .otherwise(options["repetition_penalty"])
      .read(sampling.penalties.repeat, 1e-3, 1e3);
  options["repeat_last_n"].read(sampling.penalties.last_n, -1);
  options["frequency_penalty"].read(sampling.penalties.frequency, -1e3, 1e3);
  options["presence_penalty"].read(sampling.penalties.presence, -1e3, 1e3);
  options["dry_multiplier"].read(sampling.dry.multiplier, 0, 1e3);
  options["dry_base"].read(sampling.dry.base, 1, 1e3);
  options["dry_allowed_length"].read(sampling.dry.allowed_length, 0);
  options["dry_penalty_last_n"].read(sampling.dry.last_n, -1);
  if (const Field breakers = options["dry_sequence_breakers"])
    sampling.dry.breakers = read_few_strings(breakers);
  sampling.ignore_eos = options["ignore_eos"].boolean(sampling.ignore_eos);
  read_logit_bias(model, options["logit_bias"], sampling.logit_bias);

  if (const Field seed = options["seed"]) {
    const int64_t number = seed.integer(INT64_MIN, INT64_MAX);
    sampling.seed = number == -1 || number == UINT32_MAX ? random_seed() : static_cast<uint64_t>(number);
  }
  if (const Field order = options["samplers"]) {
    std::string names;
    for (const std::string& name : read_few_strings(order)) names += (names.empty() ? "" : ";") + name;
    sampling.order = blaming(order.place(), [&] { return text::parse_sampling_order(names); });
  }

  for (const char* off : {"mirostat", "dynatemp_range", "min_keep", "min_tokens", "n_indent"}) {
    options[off].unsupported(0);
  }
  for (const char* off : {"top_n_sigma", "adaptive_target"}) options[off].unsupported(-1);
  options["tfs_z"].unsupported(1);
  options["lora"].unsupported();
  options["grammar_lazy"].unsupported(false);
}

void add_template_argument(Job& job, const Object& more) {
  const std::string& before = job.chat.template_arguments;
  job.chat.template_arguments = Json(before.empty() ? more : *Json::parse(before).object() + more).text();
}

chat::Message read_message(const Field& field) {
  chat::Message message{field["role"].string(), read_text(field["content"])};
  field["role"].one_of({"system", "developer", "user", "assistant", "tool"});
  if (!field["content"] && message.role == "user") field["content"].refuse("a user's message needs it");
  for (const char* key : {"images", "audio", "function_call"}) field[key].unsupported();
  message.reasoning =
      field["reasoning_content"].otherwise(field["reasoning"]).otherwise(field["thinking"]).string("");
  message.call_id = field["tool_call_id"].string("");
  message.name = field["name"].otherwise(field["tool_name"]).string("");
  for (const Field& call : field["tool_calls"].elements()) {
    const Field function = call["function"];
    message.calls.push_back(
        {call["id"].string(""), function["name"].string(), read_arguments(function["arguments"])});
  }
  return message;
}

Object scored_token(const ServedModel& model, Token token, float logprob) {
  const std::string_view bytes = model.token_bytes(token);
  return {{"id", token},
          {"token", bytes},
          {"logprob", logprob},
          {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
}

}  // namespace

Job read_job(const ServedModel& model, const Field& options) {
  Job job = model.new_job();
  GenerateOptions& generation = job.generation;
  read_sampling(model, options, generation.sampling);
  if (const Field stops = options["stop"].otherwise(options["stop_sequences"])) {
    generation.stops = read_few_strings(stops);
  }
  for (const char* key :
       {"n_predict", "num_predict", "max_tokens", "max_completion_tokens", "max_output_tokens"}) {
    // -1 and -2 both mean that only the server sets a limit.
    const int64_t most = options[key] ? options[key].integer(-2, INT64_MAX) : -1;
    if (most >= 0) generation.max_tokens = std::min<int64_t>(most, model.context());
  }
  generation.reuse_prefix = options["cache_prompt"].boolean(generation.reuse_prefix);
  job.may_truncate = options["truncate"].boolean(false);
  job.streams = options["stream"].boolean(false);
  if (const Field schema = options["json_schema"]) {
    constrain(job, Constraint::json_schema, schema, schema.object_text());
  }
  if (const Field gbnf = options["grammar"]; !gbnf.string("").empty()) {
    constrain(job, Constraint::gbnf, gbnf, gbnf.string());
  }
  return job;
}

void constrain(Job& job, Constraint::Kind kind, const Field& field, std::string source) {
  if (job.generation.constraint)
    field.refuse(fmt::format("it cannot be used with '{}'", job.constraint_field));
  job.generation.constraint = {kind, std::move(source)};
  job.constraint_field = field.place();
}

void read_chat_options(const Field& body, Job& job) {
  chat::Request& chat = job.chat;
  if (const Field arguments = body["chat_template_kwargs"]; !arguments.object_text().empty()) {
    add_template_argument(job, *arguments.json().object());
    if (arguments["enable_thinking"]) chat.thinking = arguments["enable_thinking"].boolean(true);
  }
  if (const Field format = body["reasoning_format"]) {
    job.inlines_reasoning = format.one_of({"none", "auto", "deepseek"}) == 0;
  }
  if (const Field budget = body["reasoning_budget"].otherwise(body["thinking_budget_tokens"])) {
    const int tokens = static_cast<int>(budget.integer(-1, kLargestInt));
    job.generation.reasoning_budget = tokens < 0 ? std::nullopt : std::optional(tokens);
  }
  chat.parallel_calls = body["parallel_tool_calls"].boolean(chat.parallel_calls);
  chat.control_tokens_in_messages = body["parse_special"].boolean(chat.control_tokens_in_messages);

  const chat::Message& last = chat.messages.back();
  const bool adds_turn = body["add_generation_prompt"].boolean(true);
  const bool is_unfinished = last.role == "assistant" && last.calls.empty() && !body["add_generation_prompt"];
  const bool continues = body["continue_final_message"].boolean(is_unfinished);
  chat.ending = continues   ? chat::Ending::open_message
                : adds_turn ? chat::Ending::new_turn
                            : chat::Ending::closed;

  const bool has_gbnf = job.generation.constraint && job.generation.constraint->kind == Constraint::gbnf;
  if (has_gbnf && chat.choice == chat::Choice::required) {
    body["grammar"].refuse("it cannot be used when a call is required");
  }
}

void read_effort(const Field& effort, Job& job) {
  if (!effort) return;
  job.chat.thinking = effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"}) != 0;
  if (*job.chat.thinking) add_template_argument(job, {{"reasoning_effort", effort.string()}});
}

void read_output_format(const Field& format, Job& job) {
  if (!format || format["type"].one_of({"text", "json_object", "json_schema"}) == 0) return;
  const Field schema = format["json_schema"]["schema"].otherwise(format["schema"]);
  if (!schema && format["type"].string() == "json_schema") schema.refuse("a schema is needed");
  constrain(job, Constraint::json_schema, schema.otherwise(format),
            schema ? schema.object_text() : R"({"type":"object"})");
}

std::string read_text(const Field& content) {
  if (!content || content.is_string()) return content.string("");
  if (!content.is_array()) content.refuse("it should be a string or an array of parts");
  std::string joined;
  for (const Field& part : content.elements()) {
    part["type"].one_of({"text", "input_text", "output_text", "reasoning_text", "summary_text", "refusal"});
    if (!joined.empty()) joined += '\n';
    joined += part["text"].otherwise(part["refusal"]).string();
  }
  return joined;
}

void read_messages(const Field& messages, Job& job) {
  job.input_field = messages.place();
  for (const Field& message : messages.some_elements()) job.chat.messages.push_back(read_message(message));
}

chat::Function read_function(const Field& function, std::string_view schema_key) {
  return {function["name"].string(), function["description"].string(""), function[schema_key].object_text(),
          function["strict"].boolean(false)};
}

void read_tools(const Field& tools, Job& job) {
  for (const Field& tool : tools.elements()) {
    if (tool["type"]) tool["type"].one_of({"function"});
    job.chat.functions.push_back(read_function(tool["function"]));
  }
}

void read_tool_choice(const Field& choice, Job& job) {
  chat::Request& chat = job.chat;
  if (!choice) return;
  if (choice.is_string()) {
    constexpr chat::Choice kChoices[] = {chat::Choice::automatic, chat::Choice::none, chat::Choice::required};
    chat.choice = kChoices[choice.one_of({"auto", "none", "required"})];
  } else {
    choice["type"].one_of({"function", "custom", "tool"});
    const Field name = choice["function"]["name"].otherwise(choice["name"]);
    chat.choice = chat::Choice::required;
    chat.chosen_function = name.string();
    if (std::ranges::count(chat.functions, name.string(), &chat::Function::name) == 0) {
      name.refuse("no tool has that name");
    }
  }
  if (chat.choice == chat::Choice::required && chat.functions.empty()) choice.refuse("there are no tools");
}

std::string read_arguments(const Field& arguments) {
  if (!arguments.is_string()) return arguments ? arguments.object_text() : "{}";
  if (arguments.string().empty()) return "{}";
  try {
    if (Json::parse(arguments.string()).object()) return arguments.string();
  } catch (const Error&) {
    // A call that max_tokens cut off comes back in the history. Templates need an object, so it is quoted in
    // one.
    return Json(Object{{"unfinished", arguments.string()}}).text();
  }
  arguments.refuse("it should hold a JSON object");
}

Token read_token(const ServedModel& model, const Field& id) {
  return static_cast<Token>(id.integer(0, model.vocabulary_size() - 1));
}

std::vector<Token> read_tokens(const ServedModel& model, const Field& input, EncodeOptions options) {
  const auto encode = [&](const Field& words) {
    return blaming(words.place(), [&] { return model.tokenizer().encode(words.string(), options); });
  };
  if (input.is_string()) return encode(input);
  if (!input.is_array()) input.refuse("it should be a string or an array of token ids");
  std::vector<Token> tokens;
  for (const Field& part : input.elements()) {
    const std::vector<Token> more = part.is_string() ? encode(part) : std::vector{read_token(model, part)};
    tokens.insert(tokens.end(), more.begin(), more.end());
    options.add_special = false;
  }
  return tokens;
}

std::vector<Field> each_prompt(const Field& prompt) {
  if (!prompt.is_array()) return {prompt};
  const auto is_prompt = [](const Json& part) { return part.string() || part.array(); };
  return std::ranges::all_of(*prompt.json().array(), is_prompt) ? prompt.some_elements()
                                                                : std::vector{prompt};
}

std::optional<Json> parsed_arguments(const Block& call) {
  try {
    return Json::parse(call.text);
  } catch (const Error&) {
    return std::nullopt;
  }
}

Array logprob_entries(const ServedModel& model, std::span<const OutputToken> tokens) {
  Array entries;
  for (const auto& [token, logprobs] : tokens) {
    if (!logprobs || (model.has_vocabulary() && model.tokenizer().ends_generation(token))) continue;
    Array top;
    for (const TokenLogprob& rival : logprobs->top) {
      top.emplace_back(scored_token(model, rival.token, rival.logprob));
    }
    entries.emplace_back(scored_token(model, token, logprobs->chosen) +
                         Object{{"top_logprobs", std::move(top)}});
  }
  return entries;
}

Object timings_of(const Outcome& outcome) {
  const Done& totals = outcome.totals;
  // `timed` is how many of the tokens the time covers.
  const auto stage = [](const std::string& name, int tokens, int timed, Seconds time) {
    const bool has_rate = timed > 0 && time.count() > 0;
    return Object{{name + "_n", tokens},
                  {name + "_ms", time.count() * 1000},
                  {name + "_per_token_ms", has_rate ? time.count() * 1000 / timed : 0},
                  {name + "_per_second", has_rate ? timed / time.count() : 0}};
  };
  const int computed = totals.prompt_tokens - totals.cached_tokens;
  const int after_first = totals.generated_tokens - static_cast<int>(outcome.choices.size());
  return Object{{"cache_n", totals.cached_tokens}} + stage("prompt", computed, computed, totals.prompt_time) +
         stage("predicted", totals.generated_tokens, after_first, totals.generation_time) +
         Object{{"draft_n", totals.drafted_tokens}, {"draft_n_accepted", totals.accepted_tokens}};
}

Object timing_members(const Outcome& outcome) {
  return Object{{"timings", timings_of(outcome)}} + truncation_members(outcome);
}

Object truncation_members(const Outcome& outcome) {
  return outcome.truncated ? Object{{"truncated", true}} : Object{};
}

std::string timestamp(std::time_t time) {
  std::tm parts{};
  char text[32];
  return {text, std::strftime(text, sizeof text, "%FT%TZ", gmtime_r(&time, &parts))};
}

}  // namespace norma::server

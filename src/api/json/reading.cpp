#include "api/json/reading.h"

#include <algorithm>
#include <limits>

#include "api/json/images.h"

namespace norma {
namespace {

constexpr int largest_int = std::numeric_limits<int>::max();
constexpr double largest_float = std::numeric_limits<float>::max();

/// Each string is watched for at every byte of output, or for DRY sought in many tokens.
std::vector<std::string> read_few_strings(const Field& field) {
  constexpr size_t most_strings = 256;
  constexpr size_t most_bytes = 4096;
  std::vector<std::string> strings = field.strings();
  if (strings.size() > most_strings)
    field.refuse(fmt::format("it may hold at most {} strings", most_strings));
  for (const std::string& each : strings) {
    if (each.size() > most_bytes) field.refuse(fmt::format("each may have at most {} bytes", most_bytes));
  }
  return strings;
}

/// OpenAI's object of ids, or llama.cpp's pairs, in which text stands for its tokens and false for a ban.
void read_logit_bias(const Model& model, const Field& biases, std::vector<LogitBias>& out) {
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
    if (is_id && (id < 0 || id >= model.info().vocabulary_size)) {
      bias.refuse(fmt::format("token ids are from 0 to {}", model.info().vocabulary_size - 1));
    }
    add(is_id ? std::vector{static_cast<Token>(id)} : tokens_of(key), bias);
  }
}

/// A value that equals the default is given all the same.
template <class T>
void read_setting(const Field& field, Setting<T>& setting, auto... bounds) {
  if (!field) return;
  T value{};
  field.read(value, bounds...);
  setting = value;
}

void read_sampling(const Model& model, const Field& options, SamplingOptions& sampling) {
  read_setting(options["temperature"], sampling.temperature, -largest_float);
  read_setting(options["top_k"], sampling.top_k, -1);
  read_setting(options["top_p"], sampling.top_p, 0, 1);
  read_setting(options["min_p"], sampling.min_p, 0, 1);
  options["typical_p"].read(sampling.typical_p, 0, 1);
  read_setting(options["xtc_probability"], sampling.xtc_probability, 0, 1);
  read_setting(options["xtc_threshold"], sampling.xtc_threshold, 0, 1);
  read_setting(options["repeat_penalty"].otherwise(options["repetition_penalty"]), sampling.penalties.repeat,
               1e-3, 1e3);
  read_setting(options["repeat_last_n"], sampling.penalties.last_n, -1);
  options["frequency_penalty"].read(sampling.penalties.frequency, -1e3, 1e3);
  options["presence_penalty"].read(sampling.penalties.presence, -1e3, 1e3);
  options["dry_multiplier"].read(sampling.dry.multiplier, 0, 1e3);
  options["dry_base"].read(sampling.dry.base, 1, 1e3);
  options["dry_allowed_length"].read(sampling.dry.allowed_length, 0);
  options["dry_penalty_last_n"].read(sampling.dry.last_n, -1);
  if (const Field breakers = options["dry_sequence_breakers"])
    sampling.dry.breakers = read_few_strings(breakers);
  options["top_n_sigma"].read(sampling.top_n_sigma, -largest_float);
  options["dynatemp_range"].read(sampling.dynamic_temperature.range, -largest_float);
  options["dynatemp_exponent"].read(sampling.dynamic_temperature.exponent, 0);
  read_setting(options["mirostat"], sampling.mirostat.version, 0, 2);
  read_setting(options["mirostat_tau"], sampling.mirostat.tau, 0);
  read_setting(options["mirostat_eta"], sampling.mirostat.eta, 0);
  sampling.ignore_eos = options["ignore_eos"].boolean(sampling.ignore_eos);
  read_logit_bias(model, options["logit_bias"], sampling.logit_bias);

  if (const Field seed = options["seed"]) sampling.seed = seed_from(seed.integer(INT64_MIN, INT64_MAX));
  if (const Field order = options["samplers"]) {
    std::string names;
    for (const std::string& name : read_few_strings(order)) names += (names.empty() ? "" : ";") + name;
    sampling.order = blaming(order.place(), [&] { return sampling_steps_from(names); });
  }

  for (const char* off : {"min_tokens", "n_indent"}) options[off].unsupported(0);
  // It does nothing in llama.cpp up to 1, and clients differ in which they send.
  if (const Field least = options["min_keep"]; least && least.number(-largest_float, largest_float) > 1)
    least.unsupported();
  options["adaptive_target"].unsupported(-1);
  options["tfs_z"].unsupported(1);
  options["grammar_lazy"].unsupported(false);
}

std::string text_of_part(const Field& part) {
  part["type"].one_of(
      {"text", "input_text", "output_text", "reasoning_text", "summary_text", "refusal", "tool_reference"});
  if (part["type"].string() == "tool_reference") return tool_reference_text(part["name"].string());
  return part["text"].otherwise(part["refusal"]).string();
}

/// A custom tool stands for a function of one string.
chat::Call read_history_call(const Field& call) {
  const Field tool = call["function"].otherwise(call["custom"]);
  return {call["id"].string(""), tool["name"].string(),
          call["function"] ? read_arguments(tool["arguments"])
                           : Json(Object{{"input", tool["input"].string()}}).text()};
}

}  // namespace

std::optional<uint64_t> seed_from(int64_t number) {
  return number == -1 || number == UINT32_MAX ? std::nullopt : std::optional<uint64_t>(number);
}

void read_generation(const Model& model, const Field& options, GenerateOptions& generation) {
  read_sampling(model, options, generation.sampling);
  if (const Field stops = options["stop"].otherwise(options["stop_sequences"])) {
    generation.stops = read_few_strings(stops);
  }
  for (const char* key :
       {"n_predict", "num_predict", "max_tokens", "max_completion_tokens", "max_output_tokens"}) {
    // -1 and -2 both mean that the request sets no limit of its own.
    const int64_t most = options[key] ? options[key].integer(-2, INT64_MAX) : -1;
    if (most >= 0) generation.max_tokens = std::min<int64_t>(most, model.info().context);
  }
  generation.reuse_prefix = options["cache_prompt"].boolean(generation.reuse_prefix);
  generation.truncate = options["truncate"].boolean(generation.truncate);
  options["n_keep"].otherwise(options["num_keep"]).read(generation.kept_tokens, -1);
}

int read_context(const Field& options, int usual) {
  const Field context = options["num_ctx"];
  if (!context) return usual;
  if (context.integer(-1, INT64_MAX) <= 0) return 0;
  return static_cast<int>(std::min<int64_t>(context.integer(2, INT64_MAX), largest_int));
}

void read_ollama_options(const Model& model, const Field& options, GenerateOptions& generation) {
  read_generation(model, options, generation);
  generation.context = read_context(options, generation.context);
}

std::string read_constraint(const Field& options, bool is_strict, GenerateOptions& generation) {
  constexpr Named<Constraint::Kind> kinds[] = {
      {"json_schema", Constraint::json_schema}, {"grammar", Constraint::gbnf}, {"regex", Constraint::regex}};
  std::string place;
  for (const auto& [key, kind] : kinds) {
    const Field field = options[key];
    const bool is_object = kind == Constraint::json_schema && !field.is_string();
    std::string source = is_object ? field.object_text() : field.string("");
    if (source.empty()) continue;
    if (!place.empty())
      field.refuse(fmt::format("it cannot be used with '{}', as there may be only one constraint", place));
    generation.constraint = {kind, std::move(source), is_strict};
    place = field.place();
  }
  return place;
}

void read_chat_switches(const Field& options, chat::Request& chat, GenerateOptions& generation) {
  read_template_arguments(options["chat_template_kwargs"], chat);
  if (const Field budget = options["reasoning_budget"]
                               .otherwise(options["reasoning_budget_tokens"])
                               .otherwise(options["thinking_budget_tokens"])) {
    const int tokens = static_cast<int>(budget.integer(-1, largest_int));
    generation.reasoning_budget = tokens < 0 ? std::nullopt : std::optional(tokens);
  }
  chat.parallel_calls = options["parallel_tool_calls"].boolean(chat.parallel_calls);
  chat.control_tokens_in_messages = options["parse_special"].boolean(chat.control_tokens_in_messages);

  const chat::Message& last = chat.messages.back();
  const bool adds_turn = options["add_generation_prompt"].boolean(true);
  const bool is_unfinished =
      last.role == "assistant" && last.calls.empty() && !options["add_generation_prompt"];
  const Field continuation = options["continue_final_message"];
  const bool continues =
      continuation.is_string() ? continuation.one_of({"content"}) == 0 : continuation.boolean(is_unfinished);
  if (continues && options["add_generation_prompt"].boolean(false))
    continuation.refuse("'add_generation_prompt' is true");
  chat.ending = continues   ? chat::Ending::open_message
                : adds_turn ? chat::Ending::new_turn
                            : chat::Ending::closed;
}

void copy_content_schema(const GenerateOptions& generation, chat::Request& chat) {
  const std::optional<Constraint>& constraint = generation.constraint;
  if (constraint && constraint->kind == Constraint::json_schema) chat.content_schema = constraint->source;
}

void add_template_arguments(chat::Request& chat, const Object& more) {
  const std::string& before = chat.template_arguments;
  chat.template_arguments = Json(before.empty() ? more : *Json::parse(before).object() + more).text();
}

void read_template_arguments(const Field& arguments, chat::Request& chat) {
  Object others;
  for (const auto& [name, value] : arguments.members()) {
    if (name == "enable_thinking" || (name == "thinking" && value.json().boolean())) {
      if (value) chat.thinking = value.boolean(true);
    } else {
      others.emplace_back(name, value.json());
    }
  }
  if (!others.empty()) add_template_arguments(chat, others);
}

std::string read_text(const Field& content) {
  if (!content || content.is_string()) return content.string("");
  if (!content.is_array()) content.refuse("it should be a string or an array of parts");
  std::string joined;
  for (const Field& part : content.elements()) {
    if (!joined.empty()) joined += '\n';
    joined += text_of_part(part);
  }
  return joined;
}

void read_content(const Field& content, chat::Message& message, std::span<const Image> given) {
  message.content = content.is_array() ? "" : read_text(content);
  message.images.clear();
  for (const Field& part : content.is_array() ? content.elements() : std::vector<Field>{}) {
    if (is_image_part(part)) {
      message.images.push_back({read_image_part(part, given), message.content.size()});
    } else {
      append_text(message, text_of_part(part));
    }
  }
}

void append_text(chat::Message& message, std::string_view text) {
  if (message.content.size() > (message.images.empty() ? 0 : message.images.back().offset))
    message.content += '\n';
  message.content += text;
}

std::string tool_reference_text(std::string_view name) {
  return fmt::format("The tool '{}' is now available.", name);
}

std::string read_template_fields(const Field& message) {
  Object fields;
  for (const auto& [name, value] : message.members()) {
    if (value && name != "role" && name != "content" && name != "images" && name != "tool_calls")
      fields.emplace_back(name, value.json());
  }
  if (const Field content = message["content"]; content.is_array()) {
    Array parts;
    for (const Field& part : content.elements()) {
      if (!is_image_part(part))
        parts.emplace_back(*part.json().object() + Object{{"type", "text"}, {"text", text_of_part(part)}});
    }
    fields.emplace_back("content", std::move(parts));
  }
  return fields.empty() ? "" : Json(std::move(fields)).text();
}

chat::Message read_message(const Field& field, std::span<const Image> given) {
  chat::Message message{field["role"].string(), ""};
  read_content(field["content"], message, given);
  read_images(field["images"], message);
  if (message.content.empty()) message.content = field["refusal"].string("");
  for (const char* key : {"audio", "function_call"}) field[key].unsupported();
  message.reasoning =
      field["reasoning_content"].otherwise(field["reasoning"]).otherwise(field["thinking"]).string("");
  message.call_id = field["tool_call_id"].string("");
  message.name = field["name"].otherwise(field["tool_name"]).string("");
  for (const Field& call : field["tool_calls"].elements()) message.calls.push_back(read_history_call(call));
  message.template_fields = read_template_fields(field);
  return message;
}

std::vector<chat::Message> read_messages(const Field& messages, std::span<const Image> given) {
  std::vector<chat::Message> conversation;
  for (const Field& message : messages.some_elements()) {
    const bool is_users = message["role"].one_of({"user", "system", "developer", "assistant", "tool"}) == 0;
    if (is_users && !message["content"]) message["content"].refuse("a user's message needs it");
    conversation.push_back(read_message(message, given));
  }
  return conversation;
}

chat::Function read_function(const Field& function, std::string_view schema_key) {
  return {function["name"].string(), function["description"].string(""), function[schema_key].object_text(),
          function["strict"].boolean(false)};
}

void read_tools(const Field& tools, chat::Request& chat) {
  for (const Field& tool : tools.elements()) {
    if (tool["type"]) tool["type"].one_of({"function"});
    chat.functions.push_back(read_function(tool["function"]));
  }
}

void read_tool_choice(const Field& choice, chat::Request& chat) {
  if (!choice) return;
  if (choice.is_string()) {
    constexpr Named<chat::Choice> choices[] = {{"auto", chat::Choice::automatic},
                                               {"none", chat::Choice::none},
                                               {"required", chat::Choice::required}};
    chat.choice = choice.named(choices);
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

Token read_token(const Model& model, const Field& id) {
  return static_cast<Token>(id.integer(0, model.info().vocabulary_size - 1));
}

std::vector<Token> read_tokens(const Model& model, const Field& input, EncodeOptions options) {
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

}  // namespace norma

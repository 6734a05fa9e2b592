// Ollama's chats and completions.

#include <algorithm>
#include <cctype>

#include "api/json/images.h"
#include "server/dialects/common.h"
#include "server/dialects/routes.h"
#include "server/models/router.h"

namespace norma::server::ollama {
namespace {

CompletionRequest ollama_request(const Exchange& exchange) {
  const Field& body = exchange.body;
  CompletionRequest request = read_request(exchange, body["options"], true);
  request.generation.truncate = body["truncate"].boolean(request.generation.truncate);
  request.generation.context = read_context(body["options"], request.generation.context);
  if (const Field format = body["format"]; format.json().object()) {
    constrain(request, Constraint::json_schema, format, format.object_text());
  } else if (format && format.one_of({"", "json"}) == 1) {
    constrain(request, Constraint::json_schema, format, R"({"type":"object"})");
  }
  if (const Field think = body["think"]; think.is_string()) {
    read_effort(think, request);
  } else if (think) {
    request.chat.thinking = think.boolean(true);
  }
  read_top_logprobs(body, request);
  body["shift"].unsupported(false);
  return request;
}

/// Go's clients write what they leave unset as "" or null, and Python's leave out what is empty.
Object without_unset(const Field& object) {
  Object members;
  for (const auto& [key, value] : object.members()) {
    if (value && !(value.is_string() && value.string().empty())) members.emplace_back(key, value.json());
  }
  return members;
}

/// A role may be in any case, and may be one that only the model's template knows.
chat::Message read_ollama_message(const Field& field) {
  chat::Message message = read_message(field);
  for (char& letter : message.role)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (message.role.empty()) field["role"].refuse("a message needs one");
  return message;
}

chat::Function read_ollama_tool(const Field& tool) {
  if (!tool["type"].string("").empty()) tool["type"].one_of({"function"});
  chat::Function function = read_function(tool["function"]);
  const Object schema = without_unset(tool["function"]["parameters"]);
  function.parameters = schema.empty() ? "" : Json(schema).text();
  return function;
}

/// Writes one JSON object a line.
class LineWriter final : public Writer {
 public:
  enum class Route { chat, generate, raw };

  LineWriter(const ServedModel& model, Route route) : model_(model), route_(route) {}

  /// The answer to a request with no prompt.
  Json loaded() const { return line("", "", {}, {}) + Object{{"done", true}, {"done_reason", "load"}}; }

  /// Runs the request, unless it asks only to see its prompt.
  void answer(Exchange& exchange, const CompletionRequest& request) {
    if (!exchange.body["_debug_render_only"].boolean(false)) return exchange.run(request, *this);
    const std::string prompt = request.chat.messages.empty() ? model_.spelled(request.prompts[0])
                                                             : chat_prompt(request, model_).text;
    exchange.reply(line("", "", {}, {}) +
                   Object{{"done", true}, {"_debug_info", Object{{"rendered_template", prompt}}}});
  }

  Json whole(const Outcome& outcome) override {
    const Choice& choice = outcome.choices[0];
    return line(choice.text(Block::Kind::content), choice.text(Block::Kind::reasoning), calls_of(choice),
                choice.tokens()) +
           ending(outcome);
  }

  std::string_view stream_type() const override { return "application/x-ndjson"; }

  /// The format has no comments, so this is a piece with no text.
  std::string keep_alive() override { return partial(line("", "", {}, {})); }

  std::string progress(const Choice&, const Object& telemetry) override {
    return partial(line("", "", {}, {}) + telemetry);
  }

  std::string step(const Choice& choice, const Step& step) override {
    const std::string content = step.text(choice, Block::Kind::content);
    const std::string thinking = step.text(choice, Block::Kind::reasoning);
    const bool has_logprobs = !step.tokens.logprobs.empty();
    if (content.empty() && thinking.empty() && !has_logprobs) return "";
    return partial(line(content, thinking, {}, step.tokens) + step.telemetry);
  }

  std::string end(const Outcome& outcome) override {
    const Array calls = calls_of(outcome.choices[0]);
    return (calls.empty() ? "" : partial(line("", "", calls, {}))) +
           Json(line("", "", {}, {}) + ending(outcome)).text() + "\n";
  }

  std::string failure(const Refusal& refusal) override {
    return error_body(Dialect::ollama, refusal).text() + "\n";
  }

 private:
  static std::string partial(const Object& members) {
    return Json(members + Object{{"done", false}}).text() + "\n";
  }

  /// A call that was cut off has no form here.
  static Array calls_of(const Choice& choice) {
    Array calls;
    for (const Block& block : choice.blocks) {
      const auto arguments = block.kind == Block::Kind::call ? block.arguments() : std::nullopt;
      if (!arguments) continue;
      const Object function = {{"index", block.call_index}, {"name", block.name}, {"arguments", *arguments}};
      calls.emplace_back(Object{{"id", block.call_id}, {"function", function}});
    }
    return calls;
  }

  Object line(const std::string& content, const std::string& thinking, const Array& calls,
              TokenRun tokens) const {
    Object said = {{route_ == Route::chat ? "content" : "response", content}};
    if (!thinking.empty()) said.emplace_back("thinking", thinking);
    if (!calls.empty()) said.emplace_back("tool_calls", calls);
    if (route_ == Route::chat) said = {{"message", Object{{"role", "assistant"}} + said}};
    if (Array entries = logprob_entries(model_, tokens); !entries.empty()) {
      said.emplace_back("logprobs", std::move(entries));
    }
    return Object{{"model", model_.name()}, {"created_at", timestamp(std::time(nullptr))}} + said;
  }

  Object ending(const Outcome& outcome) const {
    const auto nanoseconds = [](Seconds time) { return std::max<int64_t>(int64_t(time.count() * 1e9), 1); };
    const Done& totals = outcome.totals();
    Object members = {{"done", true},
                      {"done_reason", outcome.choices[0].was_cut_short() ? "length" : "stop"},
                      {"total_duration", nanoseconds(std::chrono::steady_clock::now() - start_)},
                      {"load_duration", 0},
                      {"prompt_eval_count", totals.prompt_tokens},
                      {"prompt_eval_duration", nanoseconds(totals.prompt_time)},
                      {"eval_count", totals.generated_tokens},
                      {"eval_duration", nanoseconds(totals.generation_time)}};
    if (route_ == Route::generate) {
      std::vector<Token> context = outcome.prompts[0].tokens;
      for (const Token token : outcome.choices[0].tokens().ids) context.push_back(token);
      members.emplace_back("context", context);
    }
    return members + remarks_on(outcome);
  }

  const ServedModel& model_;
  Route route_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

void answer_chat(Exchange& exchange) {
  const Field& body = exchange.body;
  LineWriter writer(exchange.model, LineWriter::Route::chat);
  if (body["messages"].elements().empty()) return exchange.reply(writer.loaded());
  CompletionRequest request = ollama_request(exchange);
  request.input_field = "messages";
  for (const Field& message : body["messages"].elements())
    request.chat.messages.push_back(read_ollama_message(message));
  for (const Field& tool : body["tools"].elements()) request.chat.functions.push_back(read_ollama_tool(tool));
  read_chat_options(body, request);
  writer.answer(exchange, request);
}

bool asks_nothing(const Field& body) {
  return body["prompt"].string("").empty() && body["suffix"].string("").empty() &&
         body["images"].elements().empty();
}

/// "[img-0]" stands for the first image, and they come in order.
void add_raw_prompt(const ServedModel& model, const Field& body, CompletionRequest& request) {
  const std::vector<Image> images = read_image_files(body["images"]);
  if (images.empty()) return request.prompts.push_back(read_tokens(model, body["prompt"]));
  std::string text = body["prompt"].string("");
  for (size_t image = 0, at = 0; image < images.size(); ++image) {
    const std::string mark = fmt::format("[img-{}]", image);
    at = text.find(mark, at);
    if (at == text.npos) body["prompt"].refuse(fmt::format("it is raw, so it must have {} next", mark));
    text.replace(at, mark.size(), "<__media__>");
  }
  chat::Prompt rendered = blaming("images", [&] { return model.render(text, images); });
  request.images[0] = std::move(rendered.images);
  request.prompts = {std::move(rendered.tokens)};
}

void answer_prompt(Exchange& exchange) {
  const Field& body = exchange.body;
  const ServedModel& model = exchange.model;
  const std::string prompt = body["prompt"].string("");
  const std::string suffix = body["suffix"].string("");
  const bool is_raw = body["raw"].boolean(false) || !suffix.empty();
  LineWriter writer(model, is_raw ? LineWriter::Route::raw : LineWriter::Route::generate);
  body["template"].unsupported();
  for (const char* key : {"width", "height", "steps"}) body[key].unsupported(0);
  if (asks_nothing(body)) return exchange.reply(writer.loaded());

  CompletionRequest request = ollama_request(exchange);
  if (is_raw) {
    for (const char* key : {"system", "context"}) body[key].unsupported();
    if (!suffix.empty()) {
      body["images"].unsupported();
      request.prompts = {model.tokenizer().encode_infill({prompt, suffix})};
    } else {
      add_raw_prompt(model, body, request);
    }
  } else {
    if (!body["context"].elements().empty()) {
      request.prompts = {read_tokens(model, body["context"])};
      request.system.clear();  // It is among those tokens.
    }
    if (!body["system"].string("").empty())
      request.chat.messages.push_back({"system", body["system"].string()});
    request.chat.messages.push_back({"user", prompt});
    read_images(body["images"], request.chat.messages.back());
    read_chat_options(body, request);
  }
  writer.answer(exchange, request);
}

/// A request with nothing to answer asks only that the model be loaded, or else unloaded.
void answer_unless_unloading(Call& call, bool is_empty, void (*answer)(Exchange&)) {
  const Field keep_alive = call.body["keep_alive"];
  if (!is_empty || !keep_alive || read_keep_alive(keep_alive) != Seconds(0))
    return call.pass_to(answer, !is_empty);
  if (call.models.router() == nullptr)
    keep_alive.refuse("norma keeps its model loaded for as long as it runs");
  call.router().unload(call.model_name);
  call.reply(Object{{"model", call.model_name},
                    {"created_at", timestamp(std::time(nullptr))},
                    {"response", ""},
                    {"message", Object{{"role", "assistant"}, {"content", ""}}},
                    {"done", true},
                    {"done_reason", "unload"}});
}

}  // namespace

void chat(Call& call) {
  answer_unless_unloading(call, call.body["messages"].elements().empty(), answer_chat);
}

void generate(Call& call) { answer_unless_unloading(call, asks_nothing(call.body), answer_prompt); }

}  // namespace norma::server::ollama

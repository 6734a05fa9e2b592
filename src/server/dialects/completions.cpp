// OpenAI's completions of plain text.

#include <algorithm>
#include <map>
#include <set>

#include "server/dialects/choices_writer.h"
#include "server/dialects/routes.h"

namespace norma::server::openai {
namespace {

int64_t count_characters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

/// Logprobs in parallel arrays, as completions give them.
class LogprobColumns {
 public:
  /// `offset` is where in the text the next token starts, in characters. It is negative while the tokens are
  /// ones that the tokenizer put before the text.
  LogprobColumns(const ServedModel& model, int64_t& offset) : model_(model), offset_(offset) {}

  void add(Token token, const Logprobs* logprobs) {
    tokens_.emplace_back(name_of(token));
    offsets_.emplace_back(std::max<int64_t>(offset_, 0));
    offset_ += count_characters(model_.token_bytes(token));
    chosen_.push_back(logprobs ? Json(logprobs->chosen) : Json());
    tops_.push_back(logprobs ? Json(top_of(token, *logprobs)) : Json());
  }

  Json json() const {
    return Object{
        {"tokens", tokens_}, {"token_logprobs", chosen_}, {"top_logprobs", tops_}, {"text_offset", offsets_}};
  }

 private:
  std::string name_of(Token token) const {
    const std::string_view bytes = model_.token_bytes(token);
    if (bytes.empty()) return fmt::format("token_id:{}", token);
    if (model_.tokenizer().is_text(token)) return std::string(bytes);
    std::string name = "bytes:";
    for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    return name;
  }

  /// Of two tokens with one spelling the likelier stays, as harnesses compare with the best value.
  Object top_of(Token chosen, Logprobs logprobs) const {
    logprobs.top.push_back({chosen, logprobs.chosen});
    Object top;
    std::set<std::string> names;
    for (const auto& [token, logprob] : logprobs.top) {
      if (const auto [name, is_new] = names.insert(name_of(token)); is_new) top.emplace_back(*name, logprob);
    }
    return top;
  }

  const ServedModel& model_;
  int64_t& offset_;
  Array tokens_, chosen_, tops_, offsets_;
};

class CompletionWriter final : public ChoicesWriter {
 public:
  /// `echoes` has the text to put before each prompt's completions, or is empty.
  CompletionWriter(const Exchange& exchange, const CompletionRequest& request,
                   std::vector<std::string> echoes)
      : ChoicesWriter(exchange, request, "cmpl-", "text_completion", {{"text", ""}, {"logprobs", nullptr}}),
        echoes_(std::move(echoes)) {}

  std::string progress(const Choice& choice, const Object& telemetry) override {
    return chunk(choice, {{"text", ""}, {"logprobs", nullptr}}, telemetry);
  }

  std::string begin(const Outcome& outcome, const Choice& choice) override {
    return echoes_.empty() ? "" : chunk(choice, part(choice, &outcome, "", {}));
  }

  std::string step(const Choice& choice, const Step& step) override {
    const std::string text = step.text(choice, Block::Kind::content);
    return text.empty() && step.tokens.ids.empty()
               ? ""
               : chunk(choice, part(choice, nullptr, text, step.tokens), step.telemetry);
  }

 private:
  Object whole_choice(const Outcome& outcome, const Choice& choice) override {
    return part(choice, echoes_.empty() ? nullptr : &outcome, choice.text(Block::Kind::content),
                choice.tokens());
  }

  /// If `echoed` is given, it starts with the choice's prompt from there.
  Object part(const Choice& choice, const Outcome* echoed, const std::string& text, TokenRun tokens) {
    const std::string echo = echoed ? echoes_[choice.prompt_index] : "";
    if (!request_.generation.logprobs) return {{"text", echo + text}, {"logprobs", nullptr}};

    int64_t& offset = offsets_[choice.index];
    LogprobColumns columns(model_, offset);
    if (echoed) {
      const std::vector<Token>& prompt = echoed->prompts[choice.prompt_index].tokens;
      const std::vector<Logprobs>& scores = echoed->results[choice.prompt_index].prompt_logprobs;
      offset = count_characters(echo);
      for (const Token token : prompt) offset -= count_characters(model_.token_bytes(token));
      for (size_t at = 0; at < prompt.size(); ++at) {
        columns.add(prompt[at], at == 0 ? nullptr : &scores[at - 1]);
      }
    }
    for (size_t at = 0; at < tokens.ids.size(); ++at) columns.add(tokens.ids[at], &tokens.logprobs[at]);
    return {{"text", echo + text}, {"logprobs", columns.json()}};
  }

  std::vector<std::string> echoes_;
  std::map<size_t, int64_t> offsets_;  ///< By choice.
};

}  // namespace

void completions(Exchange& exchange) {
  const Field& body = exchange.body;
  const ServedModel& model = exchange.model;
  CompletionRequest request = read_completion_request(exchange);
  const bool echoes = body["echo"].boolean(false);
  const std::string suffix = body["suffix"].string("");
  if (echoes && !body["truncate"]) request.generation.truncate = false;  // Whatever the server's default.
  if (echoes && (request.generation.truncate || !suffix.empty()))
    body["echo"].refuse("it cannot be used with 'truncate' or 'suffix'");
  if (body["logprobs"])
    body["logprobs"].read(request.generation.logprobs.emplace(), 0, GenerateOptions::max_top_logprobs);
  if (echoes) request.generation.prompt_logprobs = request.generation.logprobs;

  std::vector<std::string> echo_texts;
  const std::vector<Field> prompts = each_prompt(body["prompt"]);
  check_repeated(body["suffix"], prompts.size(), "prompt");
  exchange.reserve(prompts.size() * suffix.size() * sizeof(Token));
  for (const Field& prompt : prompts) {
    if (suffix.empty()) {
      add_prompt(model, prompt, request);
    } else {
      request.prompts.push_back(model.tokenizer().encode_infill({prompt.string(), suffix}));
    }
    if (echoes)
      echo_texts.push_back(prompt.is_string() ? prompt.string() : model.spelled(request.prompts.back()));
  }
  CompletionWriter writer(exchange, request, std::move(echo_texts));
  exchange.run(request, writer);
}

}  // namespace norma::server::openai

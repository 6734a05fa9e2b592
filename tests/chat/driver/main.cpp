// Answers each line of JSON on standard input with one line of JSON.

#include <nlohmann/json.hpp>
#include <random>

#include "chat/replies/reply.h"
#include "chat/templates/chat_template.h"
#include "gguf/file.h"
#include "grammar/matching/matcher.h"
#include "jinja/template.h"
#include "queries.h"

namespace norma {
namespace {

using Json = nlohmann::ordered_json;

Json render(const Json& query) {
  const jinja::Value variables =
      jinja::parse_json(query.at("variables").get<std::string>(), jinja::Origin::verbatim);
  const jinja::Text text = jinja::Template(query.at("source").get<std::string>()).render(variables.as_dict());
  Json verbatim = Json::array();
  for (const auto [begin, end] : text.verbatim()) verbatim.push_back(text.bytes().substr(begin, end - begin));
  return {{"text", text.bytes()}, {"verbatim", verbatim}};
}

chat::Request request_of(const Json& query) {
  chat::Request request;
  for (const Json& given : query.at("messages")) {
    chat::Message message{given.at("role"), given.value("content", ""), given.value("reasoning_content", "")};
    for (const Json& call : given.value("tool_calls", Json::array())) {
      const Json& arguments = call.at("function").at("arguments");
      message.calls.push_back({call.value("id", ""), call.at("function").at("name"),
                               arguments.is_string() ? arguments.get<std::string>() : arguments.dump()});
    }
    message.call_id = given.value("tool_call_id", "");
    message.name = given.value("name", "");
    message.template_fields = given.value("fields", Json::object()).dump();
    request.messages.push_back(message);
  }
  for (const Json& tool : query.value("tools", Json::array())) {
    const Json& function = tool.at("function");
    request.functions.push_back({function.at("name"), function.value("description", ""),
                                 function.contains("parameters") ? function.at("parameters").dump() : "",
                                 function.value("strict", false)});
  }
  if (query.value("ending", "") == "open_message") request.ending = chat::Ending::open_message;
  const std::string choice = query.value("choice", "auto");
  if (choice == "none" || choice == "required") {
    request.choice = choice == "none" ? chat::Choice::none : chat::Choice::required;
  } else if (choice != "auto") {
    request.chosen_function = choice;
  }
  request.parallel_calls = query.value("parallel", true);
  if (query.contains("schema")) request.content_schema = query.at("schema").dump();
  if (query.contains("thinking")) request.thinking = query.at("thinking").get<bool>();
  request.template_arguments = query.value("arguments", Json::object()).dump();
  request.control_tokens_in_messages = query.value("control_tokens_in_messages", false);
  return request;
}

struct Reading {
  Json answer;
  size_t tokens;
  bool has_ended_turn;
};

/// Reads tokens one by one, and stops where an engine would.
Reading read(const chat::Prompt& prompt, const std::vector<Token>& tokens, const Json& query) {
  const auto stops = query.value("stop", std::vector<std::string>{});
  const bool is_cut = query.value("is_cut", false);
  chat::ReplyReader reader(prompt, stops);
  const chat::ReplyParser& parser = reader.parser();
  std::string text;
  size_t count = 0;
  while (count < tokens.size() && !parser.has_ended_turn() && !parser.stopped_by())
    text += reader.push(tokens[count++]).text;
  text += reader.finish(is_cut).text;

  chat::ReplyParser unstreamed(prompt);
  unstreamed.push(text);
  unstreamed.finish(is_cut);
  Json calls = Json::array();
  for (const chat::Call& call : parser.message().calls) {
    calls.push_back({{"id", call.id}, {"name", call.name}, {"arguments", call.arguments}});
  }
  const Json answer = {{"content", parser.message().content},
                       {"reasoning", parser.message().reasoning},
                       {"calls", calls},
                       {"raw", text},
                       {"is_same_unstreamed", unstreamed.message() == parser.message()}};
  return {answer, count, parser.has_ended_turn()};
}

/// Accepts all of the tokens, or none.
bool accept_all(grammar::Matcher& matcher, const std::vector<Token>& tokens) {
  grammar::Matcher ahead = matcher;
  for (const Token token : tokens) {
    if (!ahead.allows(token)) return false;
    ahead.accept(token);
  }
  matcher = ahead;
  return true;
}

class Driver {
 public:
  Json answer(const Json& query) {
    const std::string action = query.at("action");
    if (action == "render") return render(query);
    if (action == "load") return load(query);
    const chat::Prompt prompt = template_->prompt(request_of(query));
    if (action == "parse") return parse_and_check(prompt, query);
    if (action == "generate") return generate(prompt, query);
    return {{"text", prompt.text}, {"tokens", prompt.tokens}};
  }

 private:
  Json load(const Json& query) {
    const gguf::File file(query.at("model").get<std::string>());
    lexicon_.emplace(text::Tokenizer(file.metadata()));
    template_.emplace(file.metadata(), lexicon_->tokenizer(), query.value("source", ""));
    return Json::object();
  }

  std::vector<Token> encode(const std::string& text) const {
    return lexicon_->tokenizer().encode(text, {.add_special = false});
  }

  /// A reply is a text, or a list of texts in which every second one is spelled out in bytes.
  std::vector<Token> tokens_of(const Json& reply) const {
    if (reply.is_string()) return encode(reply);
    std::vector<Token> tokens;
    for (size_t at = 0; at < reply.size(); ++at) {
      const std::string text = reply[at];
      if (at % 2 == 0) std::ranges::copy(encode(text), std::back_inserter(tokens));
      if (at % 2 == 1) tokens.insert(tokens.end(), text.begin(), text.end());
    }
    return tokens;
  }

  Json parse_and_check(const chat::Prompt& prompt, const Json& query) const {
    std::vector<Token> tokens = tokens_of(query.at("reply"));
    auto [answer, count, has_ended_turn] = read(prompt, tokens, query);
    tokens.resize(count);
    answer["allowed"] = true;
    if (const auto grammar = chat::reply_grammar(prompt)) {
      grammar::Matcher matcher(*grammar, *lexicon_);
      chat::skip_begun_content(prompt, matcher);
      answer["allowed"] = accept_all(matcher, tokens) && (has_ended_turn || matcher.is_complete());
    }
    return answer;
  }

  /// Finished replies of a model that picks at random among the allowed tokens and phrases.
  Json generate(const chat::Prompt& prompt, const Json& query) const {
    const grammar::Matcher start(chat::reply_grammar(prompt).value(), *lexicon_);
    std::vector<std::vector<Token>> phrases;
    for (const Json& phrase : query.at("phrases")) phrases.push_back(encode(phrase));
    std::mt19937 random(query.value("seed", 1));
    Json replies = Json::array();
    for (int count = query.at("count"); count > 0; --count) {
      grammar::Matcher matcher = start;
      matcher.insist();
      std::vector<Token> tokens;
      while (tokens.size() < 6000 &&
             (tokens.empty() || !lexicon_->tokenizer().ends_generation(tokens.back()))) {
        std::vector<Token> next = phrases[random() % phrases.size()];
        if (random() % 4 == 0 || !accept_all(matcher, next)) {
          do {
            next = {static_cast<Token>(random() % lexicon_->tokenizer().size())};
          } while (!matcher.allows(next[0]));
          matcher.accept(next[0]);
        }
        tokens.insert(tokens.end(), next.begin(), next.end());
      }
      if (!lexicon_->tokenizer().ends_generation(tokens.back())) continue;
      replies.push_back(read(prompt, tokens, query).answer);
      replies.back()["text"] = lexicon_->tokenizer().decode(tokens, ControlTokens::show);
    }
    return {{"replies", replies}};
  }

  std::optional<grammar::Lexicon> lexicon_;
  std::optional<chat::ChatTemplate> template_;
};

}  // namespace
}  // namespace norma

int main() { return norma::answer_queries<norma::Driver>(); }

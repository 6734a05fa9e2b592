// Answers each line of JSON on standard input with one line of JSON.

#include <iostream>
#include <nlohmann/json.hpp>

#include "chat/chat_template.h"
#include "gguf/file.h"
#include "jinja/template.h"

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
    request.messages.push_back(message);
  }
  for (const Json& tool : query.value("tools", Json::array())) {
    const Json& function = tool.at("function");
    request.functions.push_back({function.at("name"), function.value("description", ""),
                                 function.contains("parameters") ? function.at("parameters").dump() : ""});
  }
  if (query.value("ending", "") == "open_message") request.ending = chat::Ending::open_message;
  if (query.contains("thinking")) request.thinking = query.at("thinking").get<bool>();
  request.template_arguments = query.value("arguments", Json::object()).dump();
  request.control_tokens_in_messages = query.value("control_tokens_in_messages", false);
  return request;
}

class Driver {
 public:
  Json answer(const Json& query) {
    const std::string action = query.at("action");
    if (action == "render") return render(query);
    if (action == "load") return load(query);
    const chat::Prompt prompt = template_->prompt(request_of(query));
    return {{"text", prompt.text}, {"tokens", prompt.tokens}};
  }

 private:
  Json load(const Json& query) {
    const gguf::File file(query.at("model").get<std::string>());
    template_.emplace(file.metadata(), text::Tokenizer(file.metadata()), query.value("source", ""));
    return Json::object();
  }

  std::optional<chat::ChatTemplate> template_;
};

}  // namespace
}  // namespace norma

int main() try {
  norma::Driver driver;
  for (std::string line; std::getline(std::cin, line);) {
    norma::Json answer;
    try {
      answer = driver.answer(norma::Json::parse(line));
    } catch (const norma::Error& error) {
      answer = {{"error", error.what()}};
    }
    std::cout << answer.dump() << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

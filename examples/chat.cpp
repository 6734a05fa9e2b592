// chat MODEL QUESTION: streams a reply, and then asks a second question whose answer must fit a schema.

#include <norma/model.h>

#include <cstdio>

int main(int count, char** words) try {
  if (count != 3) throw norma::Error("usage: chat MODEL QUESTION");
  const norma::Model model(words[1], {.context = 2048});

  norma::chat::Request conversation{.messages = {{"user", words[2]}}, .thinking = false};
  norma::GenerateOptions options{.max_tokens = 64, .sampling = {.temperature = 0}};
  const auto print = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); };
  const norma::Result reply = model.chat(conversation, options, {.on_text = print});

  conversation.messages.push_back(reply.outputs[0].message);
  conversation.messages.push_back({"user", "Are you sure?"});
  options.constraint = {norma::Constraint::json_schema, R"({"enum": ["yes", "no"]})"};
  std::printf("\nSure: %s\n", model.chat(conversation, options).text().c_str());
} catch (const norma::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

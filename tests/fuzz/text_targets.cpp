// Targets for templates, constraints and replies.

#include <random>

#include "chat/replies/reply.h"
#include "chat/replies/reply_plan.h"
#include "fuzz/targets.h"
#include "grammar/gbnf.h"
#include "grammar/matching/matcher.h"
#include "grammar/regex/regex.h"
#include "grammar/schema/json_schema.h"
#include "jinja/template.h"
#include "support/reply_formats.h"

namespace norma::fuzz {
namespace {

constexpr std::string_view parameters =
    R"({"type": "object", "properties": {"s": {"type": "string"}, "n": {"type": "integer"}, "l": {"type": "array"}}})";

const grammar::Lexicon& small_lexicon() {
  static const grammar::Lexicon lexicon{text::Tokenizer(small_vocabulary())};
  return lexicon;
}

/// Takes a few allowed tokens at random. An Error on the way is a limit's.
void walk_through(const grammar::Grammar& grammar) {
  const text::Tokenizer& tokenizer = small_lexicon().tokenizer();
  grammar::Matcher matcher(grammar, small_lexicon());
  std::minstd_rand random(grammar.parts().size());
  for (int step = 0; step < 12; ++step) {
    const text::TokenMask mask = matcher.allowed();
    std::vector<Token> allowed;
    for (Token token = 0; token < tokenizer.size(); ++token) {
      if (mask.contains(token)) allowed.push_back(token);
    }
    promise(!allowed.empty(), "whatever was allowed can be continued");
    const auto any = static_cast<Token>(random() % tokenizer.size());
    promise(matcher.allows(any) == mask.contains(any), "the mask holds the allowed tokens");
    matcher.forced(4);

    const Token next = allowed[random() % allowed.size()];
    if (tokenizer.ends_generation(next)) return promise(matcher.is_complete(), "only complete output ends");
    matcher.accept(next);
  }
}

void compile_and_walk(auto compile, std::string_view source, const auto&... options) {
  grammar::Builder builder(small_lexicon().tokenizer());
  const grammar::Symbol root = compile(builder, source, options...);
  walk_through(builder.build(root));
}

chat::Message parsed_in_pieces(const chat::Prompt& prompt, std::string_view text, size_t piece_size) {
  chat::ReplyParser parser(prompt);
  while (!text.empty()) {
    size_t size = 0;  // Whole characters, as a ReplyReader gives.
    while (size < std::min(piece_size, text.size())) size += text::first_character(text.substr(size)).size;
    parser.push(text.substr(0, size));
    text.remove_prefix(size);
  }
  parser.finish();
  return parser.message();
}

}  // namespace

/// One that reads "messages" is used as a chat template. Others get a value of each kind.
void jinja_template(std::string_view input) {
  if (input.find("messages") == input.npos) {
    static constexpr std::string_view variables =
        R"({"s": " Héllo, wörld ß\n", "n": [3, 1, 2], "d": {"b": 1, "A": [null, true, 2.5]},
            "rows": [{"k": "b", "v": 1}, {"k": "a", "v": 0}], "big": 1180591620717411303424})";
    constexpr size_t steps = 200'000;  // With the usual limit, endless templates would take all of the time.
    jinja::Template(input).render(jinja::parse_json(variables, jinja::Origin::verbatim).as_dict(), steps);
    return;
  }
  const chat::ChatTemplate chat(small_vocabulary(), small_lexicon().tokenizer(), input);
  chat.prompt({.messages = {{"system", "Be brief."},
                            {"user", "<|turn|> é"},
                            {"assistant", "", "Hm.", {{"1", "f", R"({"s": "a"})"}}},
                            {.role = "tool", .content = "2", .call_id = "1"}},
               .functions = {{"f", "Does it.", std::string(parameters)}}});
  chat.prompt({.messages = {{"user", "Hi"}, {"assistant", "He"}}, .ending = chat::Ending::open_message});
}

void gbnf_grammar(std::string_view input) { compile_and_walk(grammar::gbnf, input); }

void regex_pattern(std::string_view input) { compile_and_walk(grammar::regex, input); }

/// One byte chooses how the value is written. The rest is the schema.
void json_schema(std::string_view input) {
  const grammar::JsonOptions ways[] = {
      {},
      {.spacing = grammar::Spacing::compact, .is_arguments = true, .is_strict = false},
      {.notation = grammar::QuotedNotation{"<|turn|>"}},
      {.notation = grammar::PythonNotation(), .is_arguments = true}};
  gguf::Cursor cursor(input);
  const grammar::JsonOptions& way = ways[cursor.number<uint8_t>() % std::size(ways)];
  compile_and_walk(grammar::json_value_from_text, cursor.rest(), way);
}

/// Three bytes choose the formats and where the reply starts. The rest is the reply.
void reply(std::string_view input) {
  gguf::Cursor cursor(input);
  const auto pick = [&](const auto& formats) { return formats[cursor.number<uint8_t>() % formats.size()]; };
  static const jinja::Value schema = jinja::parse_json(parameters, jinja::Origin::markup);
  const chat::TextFormat text_format = pick(chat::varied_text_formats());
  const auto format =
      std::make_shared<chat::ReplyFormat>(chat::reply_format(text_format, pick(chat::varied_call_formats())));
  const auto start = static_cast<chat::ReplyPlan::Start>(cursor.number<uint8_t>() % 5);
  const chat::Prompt prompt{.reply = std::make_shared<chat::ReplyPlan>(chat::ReplyPlan{
                                small_lexicon().tokenizer(), format, start, {{"f", schema}}})};
  const std::string text = text::to_valid_utf8(cursor.rest());
  const chat::Message whole = parsed_in_pieces(prompt, text, text.size());
  for (const size_t piece_size : {1, 7}) {
    promise(parsed_in_pieces(prompt, text, piece_size) == whole, "a message does not depend on the cuts");
  }
}

}  // namespace norma::fuzz

// Follows and reads the arguments of one call, in any notation. Answers each line of JSON with one line.

#include <nlohmann/json.hpp>
#include <optional>
#include <random>

#include "chat/arguments/argument_grammar.h"
#include "chat/arguments/argument_readers.h"
#include "gguf/file.h"
#include "grammar/matching/matcher.h"
#include "queries.h"
#include "text/utf8.h"

namespace norma {
namespace {

using Json = nlohmann::ordered_json;

class ArgumentsDriver {
 public:
  Json answer(const Json& query) {
    const std::string action = query.at("action");
    if (action == "load") {
      lexicon_.emplace(text::Tokenizer(gguf::File(query.at("model").get<std::string>()).metadata()));
      return Json::object();
    }
    if (action == "compile") return compile(query);
    if (action == "generate") return generate(query);
    const std::string text = query.at("text");
    return {{"allowed", is_allowed(text)}, {"whole", read(text, text.size())}, {"streamed", read(text, 1)}};
  }

 private:
  chat::ArgumentFormat notation() const {
    const auto mark = [&](const char* name) { return marks_.at(name).get<std::string_view>(); };
    if (marks_.contains("quote")) return chat::QuotedArguments{mark("quote")};
    if (marks_.contains("key"))
      return chat::TaggedArguments{mark("key"), mark("value_end"), mark("end"), marks_.at("own_lines")};
    if (marks_.contains("item")) return chat::ElementArguments{mark("mark"), mark("item"), mark("outer")};
    if (marks_.contains("bare_quotes")) return chat::PythonArguments{marks_.at("bare_quotes")};
    return chat::JsonArguments();
  }

  Json compile(const Json& query) {
    marks_ = query.at("marks");
    schema_ = jinja::parse_json(query.at("schema").dump(), jinja::Origin::markup);
    grammar::Builder builder(lexicon_->tokenizer());
    const grammar::Grammar grammar =
        builder.build(chat::argument_grammar(builder, notation(), {"f", schema_, query.at("strict")}));
    start_.emplace(grammar, *lexicon_);
    return {{"notices", std::vector(grammar.notices().begin(), grammar.notices().end())}};
  }

  std::vector<Token> encode(const std::string& text) const {
    return lexicon_->tokenizer().encode(text, {.add_special = false});
  }

  bool is_allowed(const std::string& text) const {
    grammar::Matcher matcher = *start_;
    for (const Token token : encode(text)) {
      if (!matcher.allows(token)) return false;
      matcher.accept(token);
    }
    return matcher.is_complete();
  }

  /// Null unless the arguments end where the text does.
  Json read(std::string_view text, size_t piece_size) const {
    const auto reader = chat::make_argument_reader(notation(), schema_);
    text::Utf8Stream characters;
    std::string held;
    std::string json;
    for (size_t at = 0; at < text.size(); at += piece_size) {
      held += characters.push(text.substr(at, piece_size));
      std::string_view rest = held;
      if (reader->read(rest, json))
        return rest.empty() && at + piece_size >= text.size() ? Json(json) : Json();
      held = std::string(rest);
    }
    return {};
  }

  /// What a model finishes that picks at random among the allowed tokens and phrases.
  Json generate(const Json& query) const {
    std::mt19937 random(1);
    const text::Tokenizer& tokenizer = lexicon_->tokenizer();
    const Json& phrases = query.at("phrases");
    Json finished = Json::array();
    for (int count = query.at("count"); count > 0; --count) {
      grammar::Matcher matcher = *start_;
      std::vector<Token> tokens;
      for (const size_t patience = random() % 40; !matcher.is_complete() && tokens.size() < 400;) {
        if (tokens.size() >= patience) matcher.insist();
        std::vector<Token> next = encode(phrases[random() % phrases.size()]);
        for (int tries = 0; !matcher.allows(next[0]); ++tries) {
          if (tries > 100'000) return {{"dead_end", tokenizer.decode(tokens, ControlTokens::show)}};
          next = {static_cast<Token>(random() % tokenizer.size())};
        }
        for (size_t i = 0; i < next.size() && matcher.allows(next[i]); ++i)
          matcher.accept(tokens.emplace_back(next[i]));
      }
      const std::string text = tokenizer.decode(tokens, ControlTokens::show);
      if (matcher.is_complete()) finished.push_back({text, read(text, 1)});
    }
    return {{"finished", finished}};
  }

  std::optional<grammar::Lexicon> lexicon_;
  Json marks_;
  jinja::Value schema_;
  std::optional<grammar::Matcher> start_;
};

}  // namespace
}  // namespace norma

int main() { return norma::answer_queries<norma::ArgumentsDriver>(); }

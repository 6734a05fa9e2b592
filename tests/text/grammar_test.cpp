// The languages of schemas and patterns are tested against their oracles in tests/python/text.

#include <gmock/gmock.h>

#include <random>

#include "grammar/gbnf.h"
#include "grammar/matching/matcher.h"
#include "grammar/matching/recognizer.h"
#include "grammar/regex/regex.h"
#include "grammar/schema/json_schema.h"
#include "grammar/schema/schema_solver.h"
#include "support/errors.h"
#include "text/support.h"

namespace norma::grammar {
namespace {

using norma::testing::FailsWith;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using text::repeated;
using text::token_of_byte;

class Constrained : public ::testing::Test {
 protected:
  Matcher matcher_of(Symbol root) { return {b.build(root), lexicon}; }

  bool accepts(Symbol root, std::string_view output) {
    Matcher matcher = matcher_of(root);
    for (const Token token : tokenizer.encode(output, {.add_special = false})) {
      if (!matcher.allows(token)) return false;
      matcher.accept(token);
    }
    return matcher.is_complete();
  }

  std::vector<std::string_view> forced_pieces(Matcher& matcher, size_t most = 99) {
    std::vector<std::string_view> pieces;
    for (const Token token : matcher.forced(most)) pieces.push_back(tokenizer.bytes(token));
    return pieces;
  }

  const text::Tokenizer tokenizer{
      text::vocabulary_with({"na", "me", "name", "{\"", "\":", "\"}", "\",\"", "a\\n", "ab", "abc", "abcde",
                             "é", "éé世", "12", "▁", "▁▁", repeated("x", 24), repeated("x", 25)})};
  const Lexicon lexicon{tokenizer};
  Builder b{tokenizer};
};

TEST_F(Constrained, AMaskHoldsExactlyTheTokensThatAreAllowed) {
  const Symbol roots[] = {
      json_value_from_text(b, "{}"),
      json_value_from_text(b, R"({"type": "string", "minLength": 2, "maxLength": 30})"),
      json_value_from_text(b, R"({"type": "string", "pattern": "^[^b]{0,3}.?$"})"),
      json_value_from_text(b, R"({"type": "object", "properties": {"name": {"maxLength": 4}, "ab": false}})"),
      json_value_from_text(
          b, R"({"type": "array", "items": {"pattern": "^(ab?)?$", "type": "string"}, "uniqueItems": true})",
          {.spacing = Spacing::compact}),
      json_value_from_text(
          b,
          R"({"type": "object", "propertyNames": {"pattern": "^[12]{0,2}$"}, "additionalProperties": {"const": 1}})"),
      json_value_from_text(b, R"({"type": "object", "properties": {"ab": {"const": ""}}})",
                           {.notation = QuotedNotation{"<|turn|>"}}),
      json_value_from_text(b, "{}", {.notation = PythonNotation(), .is_arguments = true}),
      regex(b, "a.{0,2}|[^a].{0,4}"),
      gbnf(b, R"(root ::= ([^c] | <|turn|> "b")* <|turn|> "ab")"),
  };
  std::minstd_rand random(1);
  for (const Symbol root : roots) {
    const Matcher start = matcher_of(root);
    Matcher matcher = start;
    for (int step = 0; step < 150; ++step) {
      std::vector<Token> allowed;
      for (Token token = 0; token < tokenizer.size(); ++token) {
        ASSERT_EQ(matcher.allowed().contains(token), matcher.allows(token)) << tokenizer.bytes(token);
        if (matcher.allows(token)) allowed.push_back(token);
      }
      ASSERT_FALSE(allowed.empty());
      const Token token = allowed[random() % allowed.size()];
      matcher.accept(token);
      if (token == text::eos_token) matcher = start;
    }
  }
}

TEST_F(Constrained, GenerationEndsOnlyWhenTheOutputIsComplete) {
  Matcher matcher = matcher_of(regex(b, ".{2,}"));
  matcher.accept(token_of_byte('<'));
  EXPECT_THAT([&] { matcher.accept(text::eos_token); }, FailsWith("does not allow the token '</s>'"));
  EXPECT_FALSE(matcher.allowed().contains(text::turn));
  matcher.accept(text::think);
  EXPECT_TRUE(matcher.allowed().contains(text::eos_token));
}

TEST_F(Constrained, ReadsGbnf) {
  const Symbol root =
      gbnf(b,
           "\uFEFF# Lists\r\n\r\n"
           "root ::= list-item{2, 3} (  # trailing\n \"\\x21\"\n | [\\]\\u00e9-\\U000000ea+-] )?\r\n"
           "list-item ::=\n \"(\" list-item* \")\" |\n [^()\\n!-/\\]é-ê] | \"#\" .\n");
  for (const char* good : {"ab", "(a(b))c世!", "ab]", "abê", "a#\n-"})
    EXPECT_TRUE(accepts(root, good)) << good;
  for (const char* bad : {"a", "abcd", "(ab", "ab!!", "a\n"}) EXPECT_FALSE(accepts(root, bad)) << bad;
}

TEST_F(Constrained, GbnfNamesTokens) {
  const Symbol root = gbnf(b, R"(root ::= <think> !<[3]>* <|turn|> "a")");
  EXPECT_TRUE(accepts(root, "<think>x<s><think><|turn|>a"));
  EXPECT_FALSE(accepts(root, "<think><|turn|><|turn|>a"));
  EXPECT_FALSE(matcher_of(root).allows(token_of_byte('<')));
}

TEST_F(Constrained, LongListsOfValuesAreNotComparedInPairs) {
  const auto values = [](int first, std::string_view form) {
    std::string list;
    for (int i = first; i < first + 12'000; ++i) list += "," + fmt::format(fmt::runtime(form), i);
    return "[" + list.substr(1) + "]";
  };
  const std::string ones = values(0, R"({{"a": {}, "b": null}})");
  const std::string others = values(1, R"({{"b": null, "a": {}.0}})");
  const Symbol root =
      json_value_from_text(b, fmt::format(R"({{"enum": {}, "not": {{"enum": {}}}}})", ones, others));
  EXPECT_TRUE(accepts(root, R"({"a": 0, "b": null})"));
  EXPECT_FALSE(accepts(root, R"({"a": 1, "b": null})"));
}

TEST(SchemaWork, APatternThatIsMetAgainAddsNoIntersection) {
  const Json schema =
      Json::parse(R"({"allOf": [{"pattern": "a"}, {"not": {"pattern": "b"}}, {"pattern": "a"}]})");
  const Cases cases = SchemaSolver(schema, false).solve({{&schema}}, {{JsonKind::string}});
  ASSERT_EQ(cases.size(), 1);
  EXPECT_EQ(cases[0].languages.size(), 2);
}

TEST_F(Constrained, AmbiguityDoesNotMultiply) {
  // There are 2^200 ways to read the opening brackets.
  const Symbol root = gbnf(b, "root ::= a | b\na ::= \"[\" (a | b)? \"]a\"\nb ::= \"[\" (b | a)? \"]b\"");
  EXPECT_TRUE(accepts(root, repeated("[", 200) + repeated("]a]b", 100)));
  EXPECT_FALSE(accepts(root, repeated("[", 200) + repeated("]a]b", 99)));
}

TEST_F(Constrained, ReadingsThatPartTooFarDownAreRefused) {
  StackSets stacks;
  StackSets::Id first = stacks.push({Symbol{1}}, StackSets::finished);
  StackSets::Id second = stacks.push({Symbol{2}}, StackSets::finished);
  const auto unite_deeper = [&](int levels) {
    for (int level = 0; level < levels; ++level) {
      first = stacks.push({Symbol{3}}, first);
      second = stacks.push({Symbol{3}}, second);
    }
    return stacks.unite({first, second});
  };
  EXPECT_EQ(stacks.branches(unite_deeper(2000)).size(), 1);
  EXPECT_THAT([&] { unite_deeper(100'000); }, FailsWith("nests over 2000 levels deep"));
}

TEST_F(Constrained, ReadingsThatOutgrowTheirMemoryAreRefused) {
  // Each bracket may or may not wait for a closing one.
  Recognizer recognizer(b.build(gbnf(b, R"(root ::= ("[" root "]"{0,9} | "[" root root "x")?)")), 1);
  EXPECT_TRUE(recognizer.is_complete(recognizer.after(recognizer.start(), "[[[]x")));
  EXPECT_THAT([&] { recognizer.after(recognizer.start(), repeated("[[]", 5000)); },
              FailsWith("too ambiguous to follow in 1 MiB"));
}

TEST_F(Constrained, CountsToTheEndOfALongString) {
  // This outlasts what a matcher is willing to remember.
  Matcher matcher = matcher_of(json_value_from_text(b, R"({"items": {"maxLength": 30000}})"));
  for (const char c : "[\"" + repeated("y", 30000)) matcher.accept(token_of_byte(c));
  EXPECT_FALSE(matcher.allows(token_of_byte('y')));
  for (const char c : {'"', ']'}) matcher.accept(token_of_byte(c));
  EXPECT_TRUE(matcher.is_complete());
}

TEST_F(Constrained, TellsManyOptionsApartByTheirConstants) {
  std::string constants;
  std::string objects;
  for (int i = 0; i < 1200; ++i) {
    constants += fmt::format(R"({{"const": {}}},)", i);
    objects += fmt::format(R"({{"properties": {{"k": {{"const": {}}}}}, "required": ["k"]}},)", i);
  }
  const Symbol number = json_value_from_text(b, R"({"oneOf": [)" + constants + R"({"const": 7.0}]})");
  EXPECT_TRUE(accepts(number, "1199"));
  EXPECT_FALSE(accepts(number, "7")) << "two options hold";
  // The last option's constant is not required, and rules out only {"k": 7}.
  const Symbol object = json_value_from_text(
      b, R"({"type": "object", "oneOf": [)" + objects + R"({"properties": {"k": {"const": 7}}}]})");
  for (const char* good : {R"({"k": 1199})", "{}"}) EXPECT_TRUE(accepts(object, good)) << good;
  EXPECT_FALSE(accepts(object, R"({"k": 7})"));
}

TEST_F(Constrained, DraftsWhatIsForced) {
  const Symbol value =
      json_value_from_text(b, R"({"properties": {"name": {"type": "integer"}}, "required": ["name"]})",
                           {.spacing = Spacing::compact, .is_arguments = true});
  Matcher matcher = matcher_of(b.sequence({b.markup("ab<|turn|>"), value}));
  matcher.insist();
  // The last token, '":', is left to the model, which may know a longer one.
  EXPECT_THAT(forced_pieces(matcher), ElementsAre("ab", "<|turn|>", "{\"", "name"));
  EXPECT_THAT(forced_pieces(matcher, 1), ElementsAre("ab"));
  Matcher optional = matcher_of(b.optional(b.literal("name")));
  EXPECT_THAT(forced_pieces(optional), IsEmpty());
}

/// Keys that are not listed stay possible, so a model that is held to an order could garble one.
class Contact : public Constrained {
 protected:
  /// Writes as much of `text` as is allowed, as a model would that wants it.
  void wish(std::string_view text) {
    for (const char byte : text) {
      std::vector<float> logits(tokenizer.size());
      logits[token_of_byte(byte)] = 1;
      matcher.consider(logits);
      if (!matcher.allowed().contains(token_of_byte(byte))) return;
      matcher.accept(token_of_byte(byte));
      written += byte;
    }
  }

  Matcher matcher = matcher_of(json_value_from_text(
      b, R"({"properties": {"name": {}, "first_mail": {}, "first_age": {}, "note": {}}, "type": "object",
             "required": ["first_age", "first_mail", "name"]})"));
  std::string written;
};

TEST_F(Contact, OptionalAndUnlistedKeysMayComeAtAnyPoint) {
  wish(R"({"more":0,"name":1,"note":2,"first_mail":3,"else":4,"first_age":5})");
  EXPECT_TRUE(matcher.is_complete()) << written;
}

TEST_F(Contact, ARequiredKeyThatIsWantedTooEarlyIsNotGarbled) {
  wish(R"({"name":1,"first_age")");
  EXPECT_EQ(written, R"({"name":1,"first_)");
  EXPECT_THAT(forced_pieces(matcher), ::testing::Contains("m"));
  wish(R"(mail":2,"first_age":3,"note":4})");
  EXPECT_TRUE(matcher.is_complete()) << written;
}

TEST_F(Contact, OnceTheModelIsOverruledItGetsOnlyListedKeys) {
  wish("Sure");
  wish(R"({"note":0,"full_name")");
  EXPECT_EQ(written, R"({"note":0,")");
}

TEST_F(Constrained, RefusesByName) {
  using Compile = Symbol (*)(Builder&, std::string_view);
  const Compile schema = [](Builder& builder, std::string_view text) {
    return json_value_from_text(builder, text);
  };
  const auto with_keys = [](int count, std::string_view value) {
    std::string members;
    for (int key = 0; key < count; ++key) members += fmt::format(R"({}"{}": {})", key ? "," : "", key, value);
    return "{" + members + "}";
  };
  // Each pair doubles the cases. Large cases reach the limit sooner.
  std::string either_keys = R"({"required": ["k")";
  for (int key = 0; key < 1000; ++key) either_keys += fmt::format(R"(, "k{}")", key);
  either_keys += "]}";
  for (int pair = 0; pair < 30; ++pair)
    either_keys +=
        fmt::format(R"(, {{"anyOf": [{{"required": ["a{0}"]}}, {{"required": ["b{0}"]}}]}})", pair);
  const std::tuple<Compile, std::string, std::string> refusals[] = {
      {gbnf, "root ::= a\na ::= \"x\"? (a \"y\") | \"z\"", "rule 'a' is left-recursive"},
      {gbnf, "root ::= \"a\" root", "no output can satisfy"},
      {gbnf, "root ::= other", "uses the rule 'other'"},
      {gbnf, "", "no rule named 'root'"},
      {gbnf, "\nroot ::= (\"a\"", "line 2, column 14: expected ')'"},
      {gbnf, "root\u00A0::= \"a\"", "grammar, column 5, at U+00A0: expected '::='"},
      {gbnf, "root ::= <nothing>", "'<nothing>' is not one token"},
      {gbnf, "root ::= \"a\"{2000000000}", "over the limit"},
      {gbnf, "root ::= " + repeated("(", 100000), "brackets nest over"},
      {regex, R"((a)\1)", "back-references"},
      {regex, "(?<=a(?=b))b", "lookbehind"},
      {regex, "((a{999}){999}){999}", "too complex"},
      {schema, "{", "not valid JSON"},
      {schema, repeated("[", 100000), "nested more than 256 deep"},
      {schema, with_keys(10100, "0"), "too many keys"},
      {schema, with_keys(2, with_keys(7200, "0")), "too many keys"},
      {schema, R"({"allOf": [)" + either_keys + "]}", "too many cases"},
      {schema, R"({"not": {"uniqueItems": true}})", "'uniqueItems'"},
      {schema, R"({"unevaluatedProperties": false})", "'unevaluatedProperties'"},
      {schema, R"({"format": "regex"})", "format 'regex'"},
      {schema, R"({"multipleOf": 123456.789})", "'multipleOf'"},
      {schema, R"({"properties": {"a": {"items": {"format": "regex"}}}})", "at 'a[]'"},
      {schema, R"({"$ref": "other.json"})", "leads outside"},
      {schema, R"({"$ref": "#/$defs/gone"})", "leads nowhere"},
      {schema, R"({"$ref": "#"})", "in a circle"},
      {schema, R"({"type": "text"})", "type \"text\" is unknown"},
      {schema, R"({"minLength": -1})", "'minLength' must be a whole number"},
      {schema, R"({"type": "integer", "minimum": 1.2, "maximum": 1.8})", "no output can satisfy"},
  };
  for (const auto& refusal : refusals) {
    Builder builder(tokenizer);
    const auto build = [&] { builder.build(std::get<0>(refusal)(builder, std::get<1>(refusal))); };
    EXPECT_THAT(build, FailsWith(std::get<2>(refusal)));
  }
}

}  // namespace
}  // namespace norma::grammar

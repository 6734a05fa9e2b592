#include <fmt/format.h>

#include "base/printable.h"
#include "cli/commands/commands.h"
#include "cli/commands/tools.h"
#include "cli/io/console.h"
#include "cli/io/input.h"
#include "text/tokenizer/tokenizer.h"

namespace norma::cli {

void tokenize_command(Flags& flags) {
  const ModelSource source(flags, ModelSource::Use::Tokenizing);
  std::string prompt;
  std::string path = "-";
  bool from_stdin = false;
  bool ids_only = false;
  bool escapes = true;
  EncodeOptions options;
  flags.option("-p,--prompt", prompt, "The text");
  flags.single();
  flags.option("-f,--file", path, "A file that holds the text, which is taken byte for byte");
  flags.single();
  flags.flag("--stdin", from_stdin, "Read the text from standard input");
  flags.flag("--ids", ids_only, "Print only the ids, as a JSON array");
  flags.flag("--no-bos", options.add_special, "Add no BOS or EOS token", false);
  flags.flag("--no-parse-special", options.parse_special, "Read the names of control tokens as plain text",
             false);
  flags.flag("--no-escape", escapes, R"(Take \n, \t and \\ in -p as they are)", false);
  flags.parse();
  if (int{flags.given("-p")} + int{flags.given("-f")} + int{from_stdin} != 1)
    fail("give one text, with -p, -f or --stdin");

  if (escapes) prompt = unescaped(prompt);
  const text::Tokenizer tokenizer(open_file(source, source.path())->metadata());
  const std::vector<Token> tokens = tokenizer.encode(
      flags.given("-p") ? prompt : read_input(path, text::Tokenizer::most_text_bytes), options);
  if (ids_only) return write_answer(fmt::format("[{}]\n", fmt::join(tokens, ", ")));
  for (const Token token : tokens)
    write_answer(fmt::format("{:6} -> '{}'\n", token, printable(tokenizer.bytes(token))));
}

}  // namespace norma::cli

#include "cli/commands/commands.h"

#include <array>
#include <new>

#include "base/printable.h"
#include "base/suggestion.h"
#include "cli/flags/flags.h"
#include "cli/flags/mpi_flags.h"
#include "cli/io/console.h"
#include "engine/loading/model_runner.h"

namespace norma::cli {
namespace {

struct Command {
  std::string_view name;
  std::string_view summary;
  void (*run)(Flags&);
};

constexpr Command commands[] = {
    {"run", "Answer a prompt, or hold a conversation", run_model_command},
    {"serve", "Serve one model or all over HTTP, with a chat page", serve_command},
    {"embed", "Turn texts into vectors", embed_command},
    {"classify", "Score texts by a classifier's labels", classify_command},
    {"rerank", "Order documents by how well they answer a query", rerank_command},
    {"pull", "Download a model from Hugging Face", pull_command},
    {"list", "List the models on this machine", list_command},
    {"rm", "Remove a downloaded model", rm_command},
    {"convert", "Turn a Hugging Face checkpoint into a GGUF file", convert_command},
    {"inspect", "Show a model's metadata, tensors, memory and layers", inspect_command},
    {"verify", "Check the fast code against the reference, on your model", verify_command},
    {"quantize", "Store a model's weights in fewer bits", quantize_command},
    {"imatrix", "Measure which weights matter most, for quantize", imatrix_command},
    {"split", "Cut a GGUF file into shards", split_command},
    {"merge", "Join the shards of a GGUF file", merge_command},
    {"perplexity", "Score a model on a text, or against a base model", perplexity_command},
    {"tokenize", "Show the tokens of a text", tokenize_command},
    {"logits", "Write the logits of some tokens to a .npy file", logits_command},
    {"bench", "Measure the speed of prefill and decoding", bench_command},
};

std::string usage() {
  std::string text = "norma runs GGUF language models.\n\nUsage: norma COMMAND [FLAGS]\n\n";
  for (const Command& command : commands) text += fmt::format("  {:<12}{}\n", command.name, command.summary);
  return text + "\n'norma COMMAND --help' lists a command's flags.\n";
}

void dispatch(std::string_view name, std::span<char* const> arguments) {
  if (name == "help" && !arguments.empty()) {
    std::string flag = "--help";
    return dispatch(arguments[0], std::array{flag.data()});
  }
  if (name == "-h" || name == "--help" || name == "help") return write_answer(usage());
  if (name == "--version") return write_answer("norma " NORMA_VERSION "\n");
  if (name == "--list-devices") return write_answer(engine::describe_devices());
  if (name == "--recheck-devices") return write_answer(engine::recheck_devices());
  // These are Ollama's.
  if (name == "ls") return dispatch("list", arguments);
  if (name == "show") return dispatch("inspect", arguments);
  if (name == "ps" || name == "stop" || name == "cp" || name == "create")
    fail("unknown command '{0}'; 'ollama {0}' does that, with 'norma serve --port 11434' as its server",
         name);
  for (const Command& command : commands) {
    if (command.name != name) continue;
    Flags flags(command.name, command.summary, arguments);
    return command.run(flags);
  }
  std::vector<std::string> known = {"--help", "--version", "--list-devices", "--recheck-devices"};
  for (const Command& command : commands) known.emplace_back(command.name);
  const std::string hint = suggestion(name, known);
  if (hint.empty() && name.starts_with('-'))
    fail("a command goes before '{}', such as run for llama-cli or serve for llama-server", printable(name));
  fail("unknown command '{}'{}", printable(name), hint.empty() ? "; see 'norma --help'" : hint);
}

}  // namespace

int run_command(std::span<char* const> arguments) {
  if (arguments.empty()) {
    write_aside(usage());
    return 1;
  }
  try {
    dispatch(arguments[0], arguments.subspan(1));
    write_answer("");
    return 0;
  } catch (const HelpShown&) {
    return 0;
  } catch (const WorkDone&) {
    return 0;
  } catch (const FailureShown&) {
    return 1;
  } catch (const std::bad_alloc&) {
    report("norma: out of memory");
  } catch (const std::exception& error) {
    report(fmt::format("norma: {}", printable(error.what(), 4000)));
  }
  return 1;
}

}  // namespace norma::cli

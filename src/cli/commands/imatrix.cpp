#include "base/output_file.h"
#include "cli/commands/commands.h"
#include "cli/commands/tools.h"
#include "cli/io/console.h"
#include "cli/io/input.h"
#include "cli/io/output_path.h"
#include "cli/io/text_list.h"
#include "measure/importance.h"
#include "text/tokenizer/tokenizer.h"

namespace norma::cli {

void imatrix_command(Flags& flags) {
  const ModelSource source(flags);
  std::string text_path;
  std::string output = "imatrix.gguf";
  int most_chunks = -1;
  measure::ImportanceOptions options;
  engine::LoadOptions model_options = tool_options(512);
  flags.option("-f,--file", text_path, "The text, which is cut into chunks of the context size");
  flags.single();
  flags.required();
  flags.option("-o,--output-file,--output", output, "The importance matrix to write");
  flags.option("--chunks", most_chunks, "The most chunks to read; -1 for all");
  flags.flag("--process-output", options.includes_output, "Also measure output.weight");
  add_model_options(flags, model_options);
  flags.parse();

  const std::filesystem::path model_path = source.path();
  check_replaces_no_input(output, {model_path, input_file(text_path)}, model_options.adapters);
  {
    const OutputFile trial(output);
  }  // A path that cannot be written is refused before the long work.
  const auto file = open_file(source, model_path);
  auto chunks = measure::Chunks::of_text(
      file->metadata(), read_text(text_path, text::Tokenizer::most_text_bytes), model_options.context);
  chunks.keep_first(most_chunks);
  options.on_chunk = [&](int done) { report(fmt::format("Chunk {} of {}", done, chunks.count())); };
  convert::ImportanceMatrix matrix = measure_importance(file, model_options, chunks, options);
  matrix.dataset = std::filesystem::path(text_path).filename().string();
  matrix.write(output);
}

}  // namespace norma::cli

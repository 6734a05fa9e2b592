#include "base/output_file.h"
#include "cli/commands/commands.h"
#include "cli/commands/tools.h"
#include "cli/flags/mpi_flags.h"
#include "cli/io/npy.h"
#include "cli/io/output_path.h"
#include "engine/loading/feed.h"

namespace norma::cli {

void logits_command(Flags& flags) {
  const ModelSource source(flags);
  std::vector<Token> tokens;
  std::string path;
  engine::LoadOptions options = tool_options();
  flags.list("--tokens", tokens, "Token ids");
  flags.required();
  flags.option("-o,--output", path, "The .npy file to write: float32, with a row for each position");
  flags.required();
  add_model_options(flags, options);
  MpiFlags mpi(flags);
  flags.parse();

  const auto job = mpi.join(source, options);
  const std::filesystem::path model_path = source.path();
  check_replaces_no_input(path, {model_path}, options.adapters);
  engine::ModelRunner model(open_file(source, model_path), options);
  model.check_prompt(tokens);

  OutputFile output(path);
  output.write(npy_header(tokens.size(), model.vocabulary_size()));
  const int count = static_cast<int>(tokens.size());
  engine::Feed(model, 0, count).prompt(tokens, count, [&](plan::Outputs outputs) {
    const std::span<const float> logits = outputs.front();
    model.check_logits(logits);
    output.write(std::as_bytes(logits));
  });
  output.commit();
}

}  // namespace norma::cli

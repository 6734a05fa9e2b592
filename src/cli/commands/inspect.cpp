#include "cli/commands/commands.h"
#include "cli/commands/tools.h"
#include "cli/io/console.h"
#include "inspection/summary.h"

namespace norma::cli {

void inspect_command(Flags& flags) {
  bool every_tensor = false;
  engine::LoadOptions options = tool_options();
  const ModelSource source(flags);
  flags.flag("--tensors", every_tensor, "List every tensor");
  add_model_options(flags, options);
  flags.parse();

  const auto file = open_file(source, source.path());
  write_answer(inspection::summarize_metadata(file->metadata()) + '\n');
  if (every_tensor) write_answer(inspection::list_tensors(*file) + '\n');
  write_answer(inspection::summarize_types(*file));

  // A file that cannot be run is refused only here, once what it holds has been shown.
  options.backend = BackendKind::Reference;  // It loads no weights.
  options.mmap = true;
  options.mlock = false;
  const engine::ModelRunner model(file, options);
  write_answer('\n' + inspection::summarize_memory(model.plan(), model.options()));
  write_answer('\n' + inspection::summarize_layers(model.plan()));
}

}  // namespace norma::cli

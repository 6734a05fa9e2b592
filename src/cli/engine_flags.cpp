#include "cli/engine_flags.h"

namespace norma::cli {

EngineFlags::EngineFlags(Flags& flags) {
  add_model_options(flags, options_.model);
  flags.choice("--speculate", options_.speculate, {{"auto", true}, {"off", false}},
               "Check guessed tokens along with each new one. The text is the same either way");
  flags.option("-md,--model-draft", draft_file_,
               "A small model with the same vocabulary, to make the guesses");
}

engine::EngineOptions EngineFlags::options() const {
  engine::EngineOptions options = options_;
  options.task = engine::Task::Generate;
  if (!draft_file_.empty()) options.draft_model = std::make_shared<gguf::File>(draft_file_);
  return options;
}

std::string describe(const engine::Engine& engine) {
  const plan::BackendOptions& chosen = engine.model().options();
  const gguf::Metadata& metadata = engine.model().file().metadata();
  const auto architecture = metadata.get<std::string_view>("general.architecture");
  const int trained = metadata.get(fmt::format("{}.context_length", architecture), chosen.context);
  return fmt::format(
      "{} thread{}, a context of {} tokens{}", chosen.threads, chosen.threads == 1 ? "" : "s", chosen.context,
      chosen.context > trained ? fmt::format(", though the model was trained for {}", trained) : "");
}

}  // namespace norma::cli

#include "cli/engine_flags.h"

namespace norma::cli {

EngineFlags::EngineFlags(Flags& flags) { add_model_options(flags, options_.model); }

engine::EngineOptions EngineFlags::options() const { return options_; }

std::string describe(const engine::Engine& engine) {
  const plan::BackendOptions& chosen = engine.model().options();
  return fmt::format("{} thread{}, a context of {} tokens", chosen.threads, chosen.threads == 1 ? "" : "s",
                     chosen.context);
}

}  // namespace norma::cli

#include "cli/flags/router_flags.h"

#include "base/os/machine.h"
#include "base/printable.h"
#include "cli/io/console.h"

namespace norma::cli {

RouterFlags::RouterFlags(Flags& flags) {
  flags.heading("Several models, when none is named");
  flags.option("--models-dir", folders_, "A folder of models, besides those in the caches and Ollama's");
  flags.option("--models-preset", preset_file_, "An INI file, with a section of flags for each model");
  flags.option("--models-max", most_loaded_, "Models that may be loaded at once; 0 for no limit");
  flags.option("--models-memory", mebibytes_, "MiB for all of them; 0 for nine tenths of what is free");
  flags.option("--sleep-idle-seconds", idle_seconds_, "How long an idle model stays; -1 for ever");
  flags.flag("--models-autoload", loads_on_demand_, "Load a model when a request names it, as by default");
  flags.flag("--no-models-autoload", loads_on_demand_, "Load only through /models/load", false);
}

server::RouterSettings RouterFlags::settings() const {
  if (most_loaded_ < 0) fail("--models-max is {}, but must be 0 or more", most_loaded_);
  if (mebibytes_ < 0) fail("--models-memory is {}, but must be 0 or more", mebibytes_);
  for (const std::string& folder : folders_) {
    if (std::error_code missing; !std::filesystem::is_directory(folder, missing))
      fail("--models-dir is '{}', which is not a folder", printable(folder));
  }
  return {.folders = {folders_.begin(), folders_.end()},
          .memory = mebibytes_ > 0 ? uint64_t(mebibytes_) << 20 : os::usable_memory() / 10 * 9,
          .most_loaded = most_loaded_ > 0 ? most_loaded_ : SIZE_MAX,
          .keep_alive = idle_seconds_ < 0 ? std::nullopt : std::optional(Seconds(idle_seconds_.get())),
          .loads_on_demand = loads_on_demand_};
}

void RouterFlags::check_unused() const {
  if (!folders_.empty() || !preset_file_.empty())
    fail("{} is for several models, so leave out -m and -hf, and name none",
         folders_.empty() ? "--models-preset" : "--models-dir");
  if (idle_seconds_.is_given() && idle_seconds_ >= 0)
    report_notice("--sleep-idle-seconds has no effect: the model that -m or -hf names stays loaded");
}

}  // namespace norma::cli

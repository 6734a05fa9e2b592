#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/io/console.h"
#include "hub/cache.h"
#include "hub/catalog.h"

namespace norma::cli {

void list_command(Flags& flags) {
  flags.parse();

  const hub::Settings settings = hub::Settings::from_environment();
  std::vector<hub::CachedModel> models = hub::list(settings);
  for (const hub::LocalModel& other : hub::catalog(settings)) {
    if (other.origin != hub::Origin::Cache)
      models.push_back({other.name, other.path, hub::bytes_of_model(other.path), true});
  }
  if (models.empty()) report(fmt::format("There are no models in {}", settings.cache.string()));

  size_t width = 0;
  for (const hub::CachedModel& model : models) width = std::max(width, model.name.size());
  for (const hub::CachedModel& model : models) {
    const bool is_tower = hub::mentions_part(model.path.filename().string(), "mmproj");
    write_answer(fmt::format(
        "{:<{}} {:9.1f} MB  {}{}\n", model.name, width, static_cast<double>(model.bytes) / 1e6,
        model.is_complete ? model.path.string() : "(unfinished)", is_tower ? " (image tower)" : ""));
  }
}

}  // namespace norma::cli

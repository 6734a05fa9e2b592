#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/io/console.h"
#include "hub/derived.h"

namespace norma::cli {
namespace {

/// Null for "owner/repo", which means all of its models and not just the default.
const hub::LocalModel* listed_model(const hub::Catalog& models, const std::string& name) {
  if (name.find('/') == name.npos) return hub::find_model(models, name);
  const auto listed = std::ranges::find_if(models, [&](const auto& each) { return each.is_called(name); });
  return listed == models.end() ? nullptr : &*listed;
}

}  // namespace

void rm_command(Flags& flags) {
  std::string model;
  flags.option("MODEL", model, "A name from 'norma list', or owner/repo for all of a repository's models");
  flags.required();
  flags.parse();

  hub::Settings settings = hub::Settings::from_environment();
  settings.on_progress = progress_bar();
  const hub::Catalog models = hub::catalog(settings);
  const hub::LocalModel* listed = listed_model(models, model);
  const auto bytes = static_cast<double>(listed != nullptr ? hub::remove(settings, models, *listed)
                                                           : hub::remove(settings, model));
  report(fmt::format("Removed {} ({:.1f} MB)", listed != nullptr ? listed->name : model, bytes / 1e6));
}

}  // namespace norma::cli

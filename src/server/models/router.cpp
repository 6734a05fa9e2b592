#include "server/models/router.h"

#include <algorithm>

#include "base/number.h"
#include "base/printable.h"
#include "hub/derived.h"
#include "server/models/time_written.h"
#include "server/refusal.h"

namespace norma::server {
namespace {

/// The name under which a model is loaded. Derived models share their base's.
const std::string& loaded_name(const hub::LocalModel& entry) {
  return entry.origin == hub::Origin::Derived ? entry.base : entry.name;
}

/// A view of a model that keeps it in use.
std::shared_ptr<ServedModel> seen_as(const hub::LocalModel& entry,
                                     const std::shared_ptr<ServedModel>& model) {
  if (!model) return nullptr;
  struct View {
    std::shared_ptr<ServedModel> use;
    ServedModel model;
  };
  const auto view = std::make_shared<View>(View{model, model->as(entry.name, entry.recipe)});
  return {view, &view->model};
}

/// Flags that were given for all models must not stop one that they do not suit.
void relax_common_flags(ModelSettings& settings, const ModelOptions& common) {
  ModelOptions& options = settings.options;
  settings.has_common_context = options.context == common.context;
  if (options.task == common.task && !options.pooling) options.task.reset();
  if (options.draft_model == common.draft_model) options.requires_draft_model = false;
}

/// With no entry and no time.
Listing preview_of(const ModelSettings& settings) {
  Listing listing{};
  if (settings.path.empty()) return listing;
  try {
    listing.info = preview(settings.path, settings.suited_options());
    listing.width = width_of(Metadata(settings.path), listing.info);
  } catch (const Error& error) {
    std::error_code missing;
    const uintmax_t bytes = file_size(settings.path, missing);
    listing.info.weight_bytes = missing ? 0 : static_cast<int64_t>(bytes);
    listing.status.failure = error.what();
  }
  return listing;
}

/// As Go writes a duration, but for the sign.
std::optional<double> seconds_in(std::string_view text) {
  constexpr Named<double> units[] = {{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3},
                                     {"s", 1},     {"m", 60},    {"h", 3600}};
  if (const auto plain = number_in<double>(text); plain || text.empty()) return plain;
  double seconds = 0;
  while (!text.empty()) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
    text.remove_prefix(digits.size());
    const std::string_view word = text.substr(0, text.find_first_of("0123456789."));
    text.remove_prefix(word.size());
    const auto count = number_in<double>(digits);
    const auto* unit = std::ranges::find(units, word, &Named<double>::first);
    if (!count || unit == std::end(units)) return std::nullopt;
    seconds += *count * unit->second;
  }
  return seconds;
}

}  // namespace

ModelPool::Stay read_keep_alive(const Field& keep_alive) {
  const std::string text = keep_alive.is_string() ? keep_alive.string() : keep_alive.json().text();
  const bool is_negative = text.starts_with('-');
  const std::optional<double> seconds = seconds_in(std::string_view(text).substr(is_negative ? 1 : 0));
  if (!(seconds >= 0)) keep_alive.refuse("it should be a number of seconds, or a time such as '5m'");
  return is_negative && *seconds > 0 ? std::nullopt : ModelPool::Stay(*seconds);
}

Router::Router(RouterSettings settings, std::function<void(std::string_view)> log)
    : settings_(std::move(settings)),
      log_(std::move(log)),
      runtime_(shared_runtime(settings_.memory)),
      downloads_(settings_.hub, news_,
                 {settings_.common.options.reads_images ? hub::Tower::WithModel : hub::Tower::None,
                  settings_.common.options.speculate}),
      pool_({settings_.memory, settings_.most_loaded, settings_.keep_alive}, log_, news_) {
  const hub::Catalog models = scan();
  for (const Preset& preset : settings_.presets) {
    try {
      if (hub::find_model(models, preset.name) == nullptr)
        fail("it has no 'model' or 'hf-repo', and no model has that name");
      if (preset.loads_at_start) load(preset.name, {});
    } catch (const Error& error) {
      log_(fmt::format("The preset '{}': {}", preset.name, error.what()));
    }
  }
}

hub::Catalog Router::scan() {
  hub::Catalog given;
  for (const auto& [name, settings, repository, loads_at_start] : settings_.presets) {
    if (settings.path.empty() && repository.empty()) continue;
    given.push_back({name, hub::Origin::Preset, settings.path, repository});
    if (!settings.alias.empty()) given.back().aliases = {settings.alias};
  }
  for (const std::filesystem::path& folder : settings_.folders)
    std::ranges::move(hub::models_in_folder(folder), std::back_inserter(given));
  hub::Catalog models = hub::catalog(settings_.hub, std::move(given));
  const std::scoped_lock lock(mutex_);
  scanned_ = std::chrono::steady_clock::now();
  return catalog_ = std::move(models);
}

/// Spares a busy model's requests a search of the disk each.
std::optional<hub::LocalModel> Router::loaded_entry(const std::string& name) const try {
  constexpr std::chrono::seconds trusted_for(1);
  const std::scoped_lock lock(mutex_);
  if (std::chrono::steady_clock::now() > scanned_ + trusted_for) return std::nullopt;
  const hub::LocalModel* known = hub::find_model(catalog_, name);
  if (known == nullptr || pool_.status(loaded_name(*known)).stage != ModelStatus::Stage::Loaded)
    return std::nullopt;
  return *known;
} catch (const Error&) {
  return std::nullopt;
}

hub::LocalModel Router::entry_for(const std::string& name) {
  if (std::optional<hub::LocalModel> known = loaded_entry(name)) return *known;
  const hub::Catalog models = scan();
  if (name.empty() && models.size() == 1) return models[0];
  const hub::LocalModel* entry =
      name.empty() ? nullptr : blaming("model", [&] { return hub::find_model(models, name); });
  if (entry != nullptr) return *entry;
  const std::string choices = models.empty() ? "there are no models yet: pull one, or give --models-dir"
                                             : "the models are " + hub::names_in(models);
  if (name.empty()) throw Refusal(400, "'model' is missing; " + choices, "model");
  throw Refusal(404, fmt::format("model '{}' not found; {}", printable(name), choices), "model");
}

/// A preset's repository is downloaded when it is first needed.
hub::LocalModel Router::loadable_entry(const std::string& name, const std::stop_token& stop) {
  hub::LocalModel entry = entry_for(name);
  if (entry.path.empty() && entry.origin == hub::Origin::Preset) {
    downloads_.fetch(entry.base, {}, stop);
    entry = entry_for(name);
  }
  if (entry.path.empty())
    throw Refusal(404, fmt::format("'{}' is made from '{}', which is gone", entry.name, entry.base), "model");
  return entry;
}

ModelSettings Router::settings_for(const hub::LocalModel& entry) const {
  hub::LocalModel loaded = entry;
  if (entry.origin == hub::Origin::Derived) {
    const std::scoped_lock lock(mutex_);
    if (const hub::LocalModel* base = hub::find_model(catalog_, entry.base)) loaded = *base;
  }
  const auto preset = std::ranges::find_if(settings_.presets, [&](const Preset& each) {
    const bool is_a_model = !each.settings.path.empty() || !each.repository.empty();
    return is_a_model ? loaded.is_called(each.name) : loaded.answers_to(each.name);
  });
  ModelSettings settings = preset == settings_.presets.end() ? settings_.common : preset->settings;
  relax_common_flags(settings, settings_.common.options);
  settings.path = entry.path;
  settings.alias = loaded_name(entry);
  settings.options.runtime = runtime_;
  entry.add_companions(settings.options);
  return settings;
}

std::shared_ptr<ServedModel> Router::use(const Demand& demand, const std::stop_token& stop) {
  const auto& [name, keep_alive, awaits_answer] = demand;
  if (!settings_.loads_on_demand) {
    if (std::shared_ptr<ServedModel> model = if_loaded(name)) return model;
    throw Refusal(400, fmt::format("'{}' is not loaded; POST it to /models/load", printable(name)), "model");
  }
  const std::optional<ModelPool::Stay> stay =
      keep_alive ? std::make_optional(read_keep_alive(keep_alive)) : std::nullopt;
  const hub::LocalModel entry = loadable_entry(name, stop);
  ModelSettings settings = settings_for(entry);
  settings.options.repack_gradually = awaits_answer;
  return seen_as(entry, pool_.use(settings, entry.name, stay, stop));
}

std::shared_ptr<ServedModel> Router::if_loaded(const std::string& name) {
  const hub::LocalModel entry = entry_for(name);
  return seen_as(entry, pool_.if_loaded(loaded_name(entry)));
}

void Router::load(const std::string& name, const std::stop_token& stop) {
  const hub::LocalModel entry = loadable_entry(name, stop);
  pool_.use(settings_for(entry), entry.name, std::make_optional(ModelPool::Stay()), stop);
}

void Router::unload(const std::string& name) {
  if (!downloads_.stop(name)) pool_.unload(loaded_name(entry_for(name)));
}

Listing Router::listing_of(const hub::LocalModel& entry) {
  const auto written = time_written(entry.path);
  const std::pair key(loaded_name(entry), entry.path);
  std::unique_lock lock(mutex_);
  if (!previews_.contains(key) || previews_.at(key).written != written ||
      previews_.at(key).tower != entry.tower) {
    lock.unlock();
    Listing fresh = preview_of(settings_for(entry));
    if (written) fresh.modified = std::chrono::floor<std::chrono::seconds>(*written).count();
    lock.lock();
    previews_.insert_or_assign(key, Preview{written, entry.tower, std::move(fresh)});
  }
  Listing listing = previews_.at(key).listing;
  listing.entry = entry;
  ModelStatus status = pool_.status(key.first);
  if (status.stage != ModelStatus::Stage::Unloaded || !status.failure.empty())
    listing.status = std::move(status);
  return listing;
}

std::vector<Listing> Router::list() {
  std::vector<Listing> listings;
  for (const hub::LocalModel& entry : scan()) listings.push_back(listing_of(entry));
  std::ranges::move(downloads_.list(), std::back_inserter(listings));
  return listings;
}

Listing Router::find(const std::string& name) { return listing_of(entry_for(name)); }

std::optional<hub::LocalModel> Router::local_model(const std::string& name) {
  const hub::Catalog models = scan();
  const hub::LocalModel* entry = hub::find_model(models, name);
  return entry != nullptr && !entry->path.empty() ? std::optional(*entry) : std::nullopt;
}

std::string Router::description() {
  const size_t count = scan().size();
  return fmt::format("{} model{} (up to {} MiB loaded)", count, count == 1 ? "" : "s",
                     mebibytes(settings_.memory));
}

void Router::derive(const std::string& name, const hub::LocalModel& from, const hub::Recipe& recipe) {
  hub::derive(settings_.hub, scan(), name, from, recipe);
  scan();
  news_.post("*", "models_reload");
}

void Router::remove(const std::string& name) {
  if (name.empty()) throw Refusal(400, "'model' is missing", "model");
  const hub::LocalModel entry = entry_for(name);
  hub::remove(settings_.hub, scan(), entry);
  pool_.unload(entry.name);
  scan();
  news_.post(entry.name, "model_remove");
}

}  // namespace norma::server

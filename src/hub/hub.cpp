#include "hub/hub.h"

#include <algorithm>

#include "base/printable.h"
#include "convert/convert.h"
#include "convert/safetensors.h"
#include "convert/tower.h"
#include "hub/cache.h"
#include "hub/choice.h"
#include "hub/names.h"
#include "hub/remote.h"

namespace norma::hub {
namespace {

/// Gives the file system's exceptions the form of an Error.
template <class Work>
auto using_cache(Work work) {
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    fail("cannot use the cache at '{}': {}", error.path1().string(), error.code().message());
  }
}

std::string choose_file(const ModelName& name, const Paths& files) {
  const Paths matches = files_tagged(files, name.tag);
  if (matches.size() > 1) {
    fail("'{}' could be several files: add one of these after a colon: {}", name.to_string(),
         list_tags(files, matches));
  }
  if (!matches.empty()) return matches.front();
  fail("'{}' has no '{}': the choices are {}", name.repository, name.tag,
       list_tags(files, name.names_file() ? files : possible_models(files)));
}

/// Only the hub knows what a name without a tag means, so it is asked once and its answer is kept.
std::optional<std::string> find_cached(const LocalRepo& local, const ModelName& name) {
  const std::string tag = name.tag.empty() ? local.default_file().value_or("") : name.tag;
  const Paths matches = tag.empty() ? Paths{} : files_tagged(local.files(), tag);
  if (matches.size() != 1) return std::nullopt;

  const std::string& file = matches.front();
  const Contents contents = local.contents(file);
  const bool is_model =
      !names_companion(file) &&
      (contents == Contents::Model || (contents == Contents::Unknown && companion_hints(file) == 0));
  return is_model || (name.names_file() && contents != Contents::Damaged) ? std::optional(file)
                                                                          : std::nullopt;
}

/// The file that a name without a tag meant, if that is damaged. It must not give way to another
/// quantization.
std::optional<std::string> damaged_default(const LocalRepo& local, const ModelName& name) {
  auto file = name.tag.empty() ? local.default_file() : std::nullopt;
  if (!file || names_companion(*file) || std::ranges::count(local.files(), *file) == 0) return std::nullopt;
  return local.contents(*file) == Contents::Damaged ? file : std::nullopt;
}

bool has_sound_copy(const LocalRepo& local, const std::string& file) {
  return std::ranges::count(local.files(), file) > 0 && local.contents(file) != Contents::Damaged;
}

/// Shards are published only once all have passed against one listing, so that two versions never mix. What
/// is left of a damaged file is kept, as the start of its download.
void download_gguf(const Remote& remote, const LocalRepo& local, const std::string& file) {
  if (has_sound_copy(local, file)) return;
  const Paths shards = shards_of(file);
  for (const std::string& shard : shards) local.withdraw(shard);
  for (const std::string& shard : shards) remote.download(shard, local.downloads());
  for (const std::string& shard : shards) local.publish(local.downloads() / shard, shard);
}

/// An interrupted run may have left files that the repository no longer has, and conversion would read them.
void remove_unlisted(const std::filesystem::path& folder, const Paths& listed) {
  if (!exists(folder)) return;
  std::vector<std::filesystem::path> unlisted;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (!entry.is_directory() &&
        !std::ranges::count(listed, entry.path().lexically_relative(folder).string()))
      unlisted.push_back(entry);
  }
  for (const auto& path : unlisted) std::filesystem::remove(path);
}

/// The weights come last, and only if all else can be converted.
void download_checkpoint(const Remote& remote, const std::filesystem::path& folder,
                         const std::string& repository) {
  const Paths listed = remote.paths();
  remove_unlisted(folder, listed);
  for (const std::string& path : listed) {
    if (convert::is_settings_file(path)) remote.download(path, folder);
  }
  std::set<std::string> weights{"model.safetensors"};
  try {
    convert::check_settings(folder);
    if (!std::ranges::count(listed, "model.safetensors")) weights = convert::indexed_shards(folder);
    for (const std::string& path : weights) {
      if (!std::ranges::count(listed, path))
        fail("'{}' has no '{}', which its index names", repository, printable(path));
    }
  } catch (const Error&) {
    remove_all(folder);
    throw;
  }
  for (const std::string& path : weights) remote.download(path, folder);
}

std::optional<std::string> cached_tower(const LocalRepo& local, const std::string& model) {
  const auto file = tower_for(local.files(), model);
  return file && has_sound_copy(local, *file) ? file : std::nullopt;
}

std::optional<std::string> cached_head(const LocalRepo& local, const std::string& model) {
  const auto file = draft_head_for(local.files(), model);
  return file && has_sound_copy(local, *file) ? file : std::nullopt;
}

/// It comes before its model, so that a download that is interrupted in either goes on at the next run.
void try_to_download_head(const Settings& settings, const Remote& remote, const LocalRepo& local,
                          const std::string& model) try {
  if (const auto head = draft_head_for(whole_gguf_files(remote.paths()), model))
    download_gguf(remote, local, *head);
} catch (const Error& error) {
  if (settings.on_progress) settings.on_progress({fmt::format("No draft head: {}", error.what()), 0, 0});
}

bool offers_tower(const Remote& remote, const LocalRepo& local) {
  const std::filesystem::path config = remote.download("config.json", local.downloads());
  const bool has_tower = convert::has_tower(local.downloads());
  std::filesystem::remove(config);
  return has_tower;
}

/// Unless the tower is needed, a model whose tower cannot be converted still reads text.
void convert_its_tower(const LocalRepo& local, const convert::Options& options, Tower tower) try {
  if (!convert::has_tower(local.checkpoint())) return;
  const std::string file = fmt::format("mmproj-{}.gguf", options.name);
  convert::convert_tower(local.checkpoint(), local.checkpoint() / file, {.effort = options.effort});
  local.publish(local.checkpoint() / file, file);
} catch (const Error&) {
  if (tower == Tower::Needed) throw;
}

std::string convert_remote(const Settings& settings, const Remote& remote, const LocalRepo& local,
                           const ModelName& name, Tower tower) {
  const convert::Options options{name.tag.empty() ? convert::Mix::Q8_0 : convert::mix_named(name.tag),
                                 std::filesystem::path(name.repository).filename().string(),
                                 {.on_progress = settings.on_progress}};
  std::string file = fmt::format("{}-{}.gguf", options.name, name_of(*options.mix));
  const bool has_model = has_sound_copy(local, file);
  const bool lacks_tower = tower != Tower::None && !cached_tower(local, file);
  if (has_model && (!lacks_tower || tower != Tower::Needed || !offers_tower(remote, local))) return file;
  download_checkpoint(remote, local.checkpoint(), name.repository);
  if (lacks_tower) convert_its_tower(local, options, tower);
  if (!has_model) {
    convert::convert_checkpoint(local.checkpoint(), local.checkpoint() / file, options);
    local.publish(local.checkpoint() / file, file);
  }
  remove_all(local.checkpoint());
  return file;
}

void check_has_checkpoint(const ModelName& name, const Paths& paths) {
  const auto has = [&](const char* path) { return std::ranges::count(paths, path) > 0; };
  if (!has("config.json") || !(has("model.safetensors") || has("model.safetensors.index.json"))) {
    const Paths companions = whole_gguf_files(paths);
    if (companions.empty())
      fail("'{}' has neither a GGUF model nor a checkpoint in safetensors", name.repository);
    fail("'{}' has no model, only files that accompany one, such as draft heads and projectors: {}",
         name.repository, list_tags({}, companions));
  }
  if (name.names_file()) fail("'{}' has no '{}', only a checkpoint to convert", name.repository, name.tag);
}

std::string fetch_model(const Settings& settings, const LocalRepo& local, const ModelName& name,
                        Companions wanted) {
  const Remote remote(settings, name);
  Paths files = whole_gguf_files(remote.paths());
  if (const auto damaged = damaged_default(local, name); damaged && std::ranges::count(files, *damaged) > 0) {
    const auto lock = local.lock();
    download_gguf(remote, local, *damaged);
    if (const auto mended = find_cached(local, name)) return *mended;
  }
  if (!name.names_file())
    files = without_small_suspects(files, [&](const auto& file) { return remote.size_of(file); });

  while (true) {
    const bool converts = possible_models(files).empty() && files_tagged(files, name.tag).empty();
    if (converts) check_has_checkpoint(name, remote.paths());
    std::string file = converts ? "" : choose_file(name, files);

    const auto lock = local.lock();
    if (converts) {
      file = convert_remote(settings, remote, local, name, wanted.tower);
    } else {
      if (wanted.draft_head) try_to_download_head(settings, remote, local, file);
      download_gguf(remote, local, file);
      // Names can mislead, and a file's header has the last word.
      if (!name.names_file() && local.contents(file) == Contents::Companion) {
        std::erase(files, file);
        continue;
      }
      const auto its_tower = tower_for(whole_gguf_files(remote.paths()), file);
      if (its_tower && wanted.tower != Tower::None) download_gguf(remote, local, *its_tower);
    }
    if (name.tag.empty()) local.set_default_file(file);
    return file;
  }
}

std::string choose_offline(const LocalRepo& local, const ModelName& name) {
  const auto damaged = damaged_default(local, name);
  Paths files = damaged ? Paths{*damaged} : local.files();
  std::erase_if(files, [&](const std::string& file) {
    return !name.names_file() && local.contents(file) == Contents::Companion;
  });
  if (files_tagged(files, name.tag).empty()) {
    fail("'{}' is not in the cache, and offline it cannot be downloaded", name.to_string());
  }
  std::string file = choose_file(name, files);
  if (local.contents(file) == Contents::Damaged) {
    fail("'{}' is cut short or damaged, and offline it cannot be mended", (local.folder() / file).string());
  }
  return file;
}

uint64_t remove_from(const LocalRepo& local, const ModelName& name) {
  const auto lock = local.lock();
  const uint64_t before = bytes_under(local.folder());
  if (name.tag.empty()) {
    local.clear();
  } else if (name.tag == "unfinished") {
    std::filesystem::remove_all(local.downloads());
    std::filesystem::remove_all(local.checkpoint());
  } else {
    if (files_tagged(local.files(), name.tag).empty()) fail("'{}' is not in the cache", name.to_string());
    const std::string file = choose_file(name, local.files());
    local.remove(file);
    const auto tower = tower_for(local.files(), file);
    if (!names_companion(file) && possible_models(local.files()).empty()) {
      if (tower) local.remove(*tower);
      while (const auto head = draft_head_for(local.files(), file)) local.remove(*head);
    }
  }
  return before - bytes_under(local.folder());
}

}  // namespace

std::filesystem::path resolve(const Settings& settings, std::string_view model, std::string_view file) {
  return resolve(settings, model, file, {}).model;
}

ModelFiles resolve(const Settings& settings, std::string_view model, std::string_view file,
                   Companions wanted) {
  return using_cache([&] {
    const Tower tower = wanted.tower;
    ModelName name = ModelName::parse(settings.endpoint, model, file);
    if (name.tag == "latest") name.tag.clear();  // Ollama's clients add that to a name without a tag.
    const LocalRepo local(settings, name.snapshot());
    std::optional<std::string> found = find_cached(local, name);
    // A tower that was there and is damaged is mended.
    const bool lacks_tower = found && tower != Tower::None && !cached_tower(local, *found) &&
                             (tower == Tower::Needed || tower_for(local.files(), *found));
    if (!found && settings.offline) found = choose_offline(local, name);
    if (!found || (lacks_tower && !settings.offline))
      found = fetch_model(settings, local, name, {lacks_tower ? Tower::Needed : tower, wanted.draft_head});
    const auto its_tower = tower == Tower::None ? std::nullopt : cached_tower(local, *found);
    const auto its_head = wanted.draft_head ? cached_head(local, *found) : std::nullopt;
    return ModelFiles{local.folder() / *found, path_in(local.folder(), its_tower),
                      path_in(local.folder(), its_head)};
  });
}

std::vector<CachedModel> list(const Settings& settings) {
  return using_cache([&] {
    std::vector<CachedModel> models;
    for (const std::string& snapshot : cached_snapshots(settings)) {
      const LocalRepo local(settings, snapshot);
      const Paths files = local.files();
      for (const std::string& file : files) {
        models.push_back({snapshot + ":" + tag_for(files, file), local.folder() / file,
                          bytes_of_model(local.folder() / file), local.contents(file) != Contents::Damaged});
      }
      const uint64_t unfinished = bytes_under(local.downloads()) + bytes_under(local.checkpoint());
      if (unfinished > 0) models.push_back({snapshot + ":unfinished", local.folder(), unfinished, false});
    }
    return models;
  });
}

uint64_t remove(const Settings& settings, std::string_view model) {
  return using_cache([&] {
    const ModelName name = ModelName::parse(settings.endpoint, model);
    const bool means_all = name.revision.empty() && name.tag.empty();
    Paths snapshots = cached_snapshots(settings);
    std::erase_if(snapshots, [&](const std::string& snapshot) {
      return snapshot != name.snapshot() && !(means_all && snapshot.starts_with(name.repository + "@"));
    });
    if (snapshots.empty()) fail("'{}' is not in the cache", name.to_string());
    uint64_t freed = 0;
    for (const std::string& snapshot : snapshots) freed += remove_from(LocalRepo(settings, snapshot), name);
    return freed;
  });
}

}  // namespace norma::hub

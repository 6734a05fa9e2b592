#include "hub/catalog.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "base/ascii.h"
#include "base/error.h"
#include "base/printable.h"
#include "gguf/shard.h"
#include "hub/cache.h"
#include "hub/choice.h"
#include "hub/derived.h"
#include "hub/ollama_store.h"

namespace norma::hub {
namespace {

namespace fs = std::filesystem;

std::string comparable(std::string_view name) {
  std::string plain = in_lower_case(name);
  for (const std::string_view prefix :
       {"https://", "hf://", "hf.co/", "huggingface.co/", "registry.ollama.ai/", "library/"}) {
    if (plain.starts_with(prefix)) plain.erase(0, prefix.size());
  }
  if (plain.ends_with(":latest")) plain.resize(plain.rfind(':'));
  return plain;
}

/// A file's name without its extension, or its number among shards.
std::string stem_of(const std::string& file) {
  const auto shard = gguf::ShardName::parse(file);
  return (shard ? fs::path(shard->stem).filename() : fs::path(file).stem()).string();
}

/// A file's name without a companion's word, a quantization, case and punctuation. A companion that is named
/// after a model has the same.
std::string core_of(const std::string& file) {
  std::string core = in_lower_case(stem_of(file));
  for (const std::string& part :
       {std::string("mmproj"), draft_head_word(file), in_lower_case(quantization_of(file))}) {
    if (const size_t at = core.rfind(part); at != core.npos) core.erase(at, part.size());
  }
  std::erase_if(core, [](char c) { return c == '-' || c == '_' || c == '.'; });
  return core;
}

/// A repository's name may lose its owner and then its "-GGUF". With no tag, it means `default_file`.
void add_repository(Catalog& models, const std::string& repository, const fs::path& folder, Origin origin,
                    const std::optional<std::string>& default_file = {}) {
  const Paths files = whole_gguf_files(visible_files(folder));
  const Paths untagged = files_tagged(files, default_file.value_or(""));
  Paths spellings = {repository, fs::path(repository).filename().string()};
  if (in_lower_case(repository).ends_with("-gguf"))
    spellings.push_back(spellings.back().substr(0, spellings.back().rfind('-')));

  for (const std::string& file : possible_models(files)) {
    const std::string tag = tag_for(files, file);
    LocalModel model{.name = fmt::format("{}:{}", repository, tag), .origin = origin, .path = folder / file};
    model.aliases = {stem_of(file), fs::path(file).filename().string(),
                     fmt::format("{}:{}", repository, file)};
    model.tower = path_in(folder, tower_for(files, file));
    model.draft_head = path_in(folder, draft_head_for(files, file));
    for (const std::string& spelling : spellings) {
      model.aliases.push_back(fmt::format("{}:{}", spelling, tag));
      if (untagged.empty() || std::ranges::count(untagged, file) > 0) model.aliases.push_back(spelling);
    }
    models.push_back(std::move(model));
  }
}

void add_own_cache(Catalog& models, const Settings& settings) {
  for (const std::string& snapshot : cached_snapshots(settings)) {
    const LocalRepo local(settings, snapshot);
    if (std::error_code gone; is_directory(local.folder(), gone))
      add_repository(models, snapshot, local.folder(), Origin::Cache, local.default_file());
  }
}

/// Each repository is a folder "models--OWNER--REPO", with a snapshot for each commit.
void add_huggingface_cache(Catalog& models, const fs::path& cache) {
  constexpr std::string_view prefix = "models--";
  for (const std::string& entry : visible_names(cache)) {
    const size_t dashes = entry.find("--", prefix.size());
    if (!entry.starts_with(prefix) || dashes == entry.npos) continue;
    const std::string repository = std::string(entry).replace(dashes, 2, "/").substr(prefix.size());
    std::string main;
    std::ifstream(cache / entry / "refs/main") >> main;
    Paths commits = visible_names(cache / entry / "snapshots");
    if (const auto latest = std::ranges::find(commits, main); latest != commits.end())
      std::iter_swap(commits.begin(), latest);
    for (const std::string& commit : commits)
      add_repository(models, repository, cache / entry / "snapshots" / commit, Origin::HuggingFace);
  }
}

/// An alias that norma's cache has is not contested by another program's copy.
Catalog best_matches(const Catalog& models, std::string_view name) {
  Catalog matches;
  for (const LocalModel& model : models) {
    if (model.answers_to(name) && (matches.empty() || matches[0].origin == model.origin))
      matches.push_back(model);
  }
  return matches;
}

void follow_base(LocalModel& model, const Catalog& models) {
  const auto found = std::ranges::find_if(models, [&](const LocalModel& other) {
    if (&other == &model || other.path.empty() || other.origin == Origin::Derived) return false;
    return model.origin == Origin::Derived ? other.is_called(model.base) : other.answers_to(model.base);
  });
  if (found == models.end()) return;
  model.path = found->path;
  model.adapters = found->adapters;
  model.tower = found->tower;
  model.draft_head = found->draft_head;
}

}  // namespace

void LocalModel::add_companions(ModelOptions& options) const {
  for (const fs::path& adapter : adapters) options.adapters.push_back({adapter});
  if (!draft_head.empty() && options.draft_model.empty() && options.speculate) {
    options.draft_model = draft_head;
    options.requires_draft_model = false;
  }
  if (tower.empty() || !options.mmproj.empty()) return;
  options.mmproj = tower;
  options.requires_mmproj = false;
}

bool LocalModel::is_called(std::string_view asked) const { return comparable(name) == comparable(asked); }

bool LocalModel::answers_to(std::string_view asked) const {
  return is_called(asked) || std::ranges::count(aliases, comparable(asked), comparable) > 0;
}

Catalog catalog(const Settings& settings, Catalog given) {
  Catalog models = std::move(given);
  add_own_cache(models, settings);
  add_huggingface_cache(models, settings.huggingface_cache);
  add_ollama_store(models, settings.ollama_store);
  add_derived_models(models, settings);
  // Presets come first, as a derived model may rest on one.
  for (LocalModel& model : models) {
    if (!model.base.empty()) follow_base(model, models);
  }
  std::set<std::string> taken;
  std::erase_if(models,
                [&](const LocalModel& model) { return !taken.insert(comparable(model.name)).second; });
  return models;
}

Catalog models_in_folder(const fs::path& folder) {
  Catalog models;
  const auto add_files = [&](const fs::path& place, const std::string& name_if_alone) {
    const Paths all = whole_gguf_files(visible_names(place));
    const Paths files = possible_models(all);
    Paths companions;
    std::ranges::set_difference(all, files, std::back_inserter(companions));
    std::map<std::string, Paths> companions_by_core;
    for (const std::string& file : companions) companions_by_core[core_of(file)].push_back(file);

    for (const std::string& file : files) {
      const bool is_alone = files.size() == 1 && !name_if_alone.empty();
      const Paths& named_after = companions_by_core[core_of(file)];
      const auto companion = [&](auto choose) {
        const std::optional<std::string> named = choose(named_after, file);
        return path_in(place, named || name_if_alone.empty() ? named : choose(companions, file));
      };
      models.push_back({.name = is_alone ? name_if_alone : stem_of(file),
                        .origin = Origin::Folder,
                        .path = place / file,
                        .aliases = {stem_of(file), file},
                        .tower = companion(tower_for),
                        .draft_head = companion(draft_head_for)});
    }
  };
  add_files(folder, "");
  for (const std::string& entry : visible_names(folder)) add_files(folder / entry, entry);
  return models;
}

const LocalModel* find_model(const Catalog& models, std::string_view name) {
  const auto called = [&](std::string_view full) {
    const auto found = std::ranges::find_if(models, [&](const auto& model) { return model.is_called(full); });
    return found == models.end() ? nullptr : &*found;
  };
  if (const LocalModel* model = called(name)) return model;
  const Catalog matches = best_matches(models, name);
  if (matches.size() > 1) fail("'{}' could be several models: {}", printable(name), names_in(matches));
  return matches.empty() ? nullptr : called(matches[0].name);
}

std::string names_in(const Catalog& models) {
  constexpr size_t most_named = 40;
  std::string names;
  for (size_t i = 0; i < std::min(models.size(), most_named); ++i)
    names.append(i == 0 ? "" : ", ").append(models[i].name);
  return models.size() > most_named ? fmt::format("{} and {} more", names, models.size() - most_named)
                                    : names;
}

}  // namespace norma::hub

#pragma once

// All the models that a user has on this machine, and what they are called. Listing them opens no GGUF file.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "hub/hub.h"
#include "norma/model_options.h"

namespace norma::hub {

enum class Origin {
  Preset,
  Folder,
  Derived,  // From another, by Ollama's `create` or `cp`.
  Cache,    // norma's own.
  HuggingFace,
  Ollama,
};

/// The defaults that Ollama keeps beside a model's weights.
struct Recipe {
  std::string system = {};
  std::string parameters = {};  // Empty, or a JSON object of Ollama's options.
};

struct LocalModel {
  std::string name;
  Origin origin;
  std::filesystem::path path = {};  // Empty if `base` is not there.
  std::string base = {};            // The model whose file it uses, if that is not its own.
  std::vector<std::string> aliases = {};
  Recipe recipe = {};
  std::vector<std::filesystem::path> adapters = {};

  // Each is empty unless one lies beside it.
  std::filesystem::path tower = {};  // For images.
  std::filesystem::path draft_head = {};

  /// Adds its adapters, and its tower and draft head unless the options name their own or do not speculate.
  void add_companions(ModelOptions& options) const;

  /// In either case, and with or without a registry's host or ":latest".
  bool is_called(std::string_view asked) const;
  /// That, or by an alias.
  bool answers_to(std::string_view asked) const;
};

using Catalog = std::vector<LocalModel>;

/// `given`, and then what is in the caches and in Ollama's store. Of models with one name, the first stays.
Catalog catalog(const Settings& settings, Catalog given = {});

/// Each GGUF model in the folder or in a subfolder. One that has a subfolder to itself takes its name.
/// A tower or a draft head goes with the models of its subfolder, or else with those that it is named after.
Catalog models_in_folder(const std::filesystem::path& folder);

/// Null if none answers to the name. An Error if several do, and it is not the full name of one.
const LocalModel* find_model(const Catalog& models, std::string_view name);

/// For a message: the first few dozen, with commas between.
std::string names_in(const Catalog& models);

}  // namespace norma::hub

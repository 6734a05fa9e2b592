#pragma once

#include <filesystem>
#include <string>

#include "cli/flags/flags.h"
#include "hub/catalog.h"
#include "norma/model.h"

namespace norma::cli {

/// The first argument and the flags that name a model, and those that override its metadata. A command that
/// has them also takes llama.cpp's.
class ModelSource {
 public:
  enum class Use { Running, Tokenizing };

  explicit ModelSource(Flags& flags, Use use = Use::Running);

  /// Forgets a model that came from elsewhere, if the flags name one in the other way.
  void prefer_given(const Flags& flags);

  bool is_empty() const { return file_.empty() && repository_.empty() && name_.empty(); }
  bool is_named() const { return !name_.empty(); }  ///< By the first argument.
  const std::string& file() const { return file_; }
  /// With any file as its tag.
  std::string repository() const;

  /// With what it has beside its weights. Downloads it if need be.
  hub::LocalModel model(hub::Companions wanted) const;
  std::filesystem::path path() const;

  /// Any other model, with the same token and the same leave to download.
  std::filesystem::path from_hub(std::string_view repository, std::string_view file) const;
  hub::Settings hub_settings() const;
  const Overrides& overrides() const { return overrides_; }

  /// Takes the path(), and applies the overrides.
  Model load(const std::filesystem::path& path, ModelOptions options) const;

 private:
  hub::LocalModel named_model(hub::Companions wanted) const;
  hub::LocalModel downloaded(const std::string& name, hub::Companions wanted) const;

  std::string name_;
  std::string file_;
  std::string repository_;
  std::string repository_file_;
  std::string token_;
  bool offline_ = false;
  Overrides overrides_;
};

/// The flags that say how a model runs.
void add_model_options(Flags& flags, ModelOptions& options);

/// Those, and the flags that say how it guesses tokens.
class GeneratorFlags {
 public:
  explicit GeneratorFlags(Flags& flags);

  /// Without the draft model.
  ModelOptions model_options() const { return options_; }

  /// For changes that are not the flags'.
  ModelOptions& options() { return options_; }

  /// Whether one that is published beside the model would be used.
  bool wants_draft_head() const {
    return options_.speculate && draft_file_.empty() && draft_repository_.empty();
  }

  /// Empty if there is none. Downloads it if need be.
  std::filesystem::path draft_path(const ModelSource& source) const;

 private:
  ModelOptions options_;
  std::string draft_file_;
  std::string draft_repository_;
};

}  // namespace norma::cli

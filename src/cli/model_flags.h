#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "cli/flags.h"
#include "engine/model.h"
#include "norma/model.h"

namespace norma::cli {

/// The flags that name a model, and override its metadata.
class ModelSource {
 public:
  enum class Use { Running, Tokenizing };

  explicit ModelSource(Flags& flags, Use use = Use::Running);

  /// Forgets a model that came from elsewhere, if the flags name one in the other way.
  void prefer_given(const Flags& flags);

  /// Downloads the model if need be.
  std::filesystem::path path() const;
  const Overrides& overrides() const { return overrides_; }

  // These two take the path(), and apply the overrides.
  std::shared_ptr<const gguf::File> open(const std::filesystem::path& path) const;
  Model load(const std::filesystem::path& path, ModelOptions options) const;

 private:
  std::string file_;
  std::string repository_;
  std::string repository_file_;
  bool offline_ = false;
  Overrides overrides_;
};

/// The flags that say how a model runs. `Options` are the library's, or for a tool the engine's.
template <class Options>
void add_model_options(Flags& flags, Options& options);

/// Those, and the flags that say how it guesses tokens.
struct GeneratorFlags {
  explicit GeneratorFlags(Flags& flags);

  ModelOptions options;
};

std::string_view name_of(plan::CacheType type);

}  // namespace norma::cli

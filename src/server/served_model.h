#pragma once

#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/catalog.h"
#include "norma/model.h"
#include "server/completion_request.h"

namespace norma::server {

struct ModelSettings {
  std::filesystem::path path;
  std::string alias;  ///< By default, the file's name without its extension.
  ModelOptions options;
  CompletionRequest defaults;    ///< For what a request leaves out.
  bool truncates_texts = false;  ///< For embedding and reranking, unless a request says.
  hub::Recipe recipe = {};       ///< For a model that is served alone.
  /// The options' context is meant for many models, so one whose own is shorter keeps that.
  bool has_common_context = false;

  /// Those with which to load it. An Error if the file cannot be read.
  ModelOptions suited_options() const;
};

/// A loaded model, and what the dialects need to know of it. Any thread may use it.
class ServedModel : public Model {
 public:
  explicit ServedModel(ModelSettings settings, const Callbacks& callbacks = {});

  /// The same model under another name, with a recipe over its defaults.
  ServedModel as(std::string name, const hub::Recipe& recipe) const;

  const std::string& name() const { return settings_.alias; }
  const std::filesystem::path& path() const { return settings_.path; }
  /// The name, and the sizes that were chosen.
  std::string description() const;
  std::time_t loaded_at() const { return loaded_at_; }

  int context() const { return info().context; }
  int sequences() const { return info().sequences; }
  int vocabulary_size() const { return info().vocabulary_size; }
  bool has_vocabulary() const { return info().has_vocabulary; }
  Task task() const { return info().task; }
  const std::vector<Adapter>& adapters() const { return settings_.options.adapters; }
  bool truncates_texts() const { return settings_.truncates_texts; }

  /// Empty if there is no vocabulary or no such token.
  std::string_view token_bytes(std::optional<Token> token) const;

  /// With control tokens. Empty if there is no vocabulary.
  std::string spelled(std::span<const Token> tokens) const;

  const CompletionRequest& defaults() const { return settings_.defaults; }

 private:
  ModelSettings settings_;
  std::time_t loaded_at_ = std::time(nullptr);
};

uint64_t random_seed();

}  // namespace norma::server

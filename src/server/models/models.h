#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "json/field.h"
#include "server/served_model.h"

namespace norma::server {

class Router;

/// Where a model stands.
struct ModelStatus {
  enum class Stage { Unloaded, Downloading, Loading, Loaded };

  Stage stage = Stage::Unloaded;
  uint64_t done = 0;  ///< Bytes of a download or a load, as is the next.
  uint64_t total = 0;
  std::optional<std::time_t> expires = {};
  std::string used_as = {};  ///< Of the names that share its weights, the one that was asked for last.
  std::string failure = {};  ///< Why it cannot be loaded, or could not last time.

  /// In llama-server's words.
  std::string_view word() const;
};

/// What is known of a model without loading it.
struct Listing {
  hub::LocalModel entry;
  ModelInfo info = {};  ///< If the file cannot be used, it has only the size.
  Json width = {};      ///< Of its hidden states.
  std::time_t modified = 0;
  ModelStatus status = {};
};

/// What a request wants of its model.
struct Demand {
  std::string name;
  Field keep_alive;    ///< Ollama's.
  bool awaits_answer;  ///< Or else it asks only that the model be made ready.
};

/// What a server serves. Any thread may use it. A name that it does not know is a Refusal.
class Models {
 public:
  virtual ~Models() = default;

  /// Waits until the model is loaded, which it stays while the result lives.
  virtual std::shared_ptr<ServedModel> use(const Demand& demand, const std::stop_token& stop) = 0;
  /// Null unless it is loaded. This does not count as a use.
  virtual std::shared_ptr<ServedModel> if_loaded(const std::string& name) = 0;

  virtual std::vector<Listing> list() = 0;
  virtual Listing find(const std::string& name) = 0;

  /// Null if the server was started with one model.
  virtual Router* router() { return nullptr; }

  /// For the log.
  virtual std::string description() = 0;
  /// A Refusal if no request can succeed.
  virtual void check_health() const {}
};

/// Loads one model for good. Every name means it.
std::unique_ptr<Models> sole_model(ModelSettings settings);

/// Null if the file does not say.
Json width_of(const Metadata& metadata, const ModelInfo& info);

}  // namespace norma::server

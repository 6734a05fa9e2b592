#pragma once

#include <map>
#include <mutex>

#include "server/models/downloads.h"
#include "server/models/pool.h"
#include "server/models/router_settings.h"

namespace norma::server {

/// Serves all of a user's models. A request can name only one that is in their catalog, and never a path.
class Router final : public Models {
 public:
  Router(RouterSettings settings, std::function<void(std::string_view)> log);

  std::shared_ptr<ServedModel> use(const Demand& demand, const std::stop_token& stop) override;
  std::shared_ptr<ServedModel> if_loaded(const std::string& name) override;
  std::vector<Listing> list() override;
  Listing find(const std::string& name) override;
  Router* router() override { return this; }
  std::string description() override;

  /// Nothing if there is none, or if its file is not there yet.
  std::optional<hub::LocalModel> local_model(const std::string& name);

  /// Waits until the model is loaded, which it stays until it is unloaded or its room is needed.
  void load(const std::string& name, const std::stop_token& stop);
  void unload(const std::string& name);

  // These change norma's cache.
  void derive(const std::string& name, const hub::LocalModel& from, const hub::Recipe& recipe);
  void remove(const std::string& name);
  Downloads& downloads() { return downloads_; }

  ModelNews& news() { return news_; }

 private:
  /// A Listing, for as long as its files stay the same.
  struct Preview {
    std::optional<std::chrono::nanoseconds> written;
    std::filesystem::path tower;
    Listing listing;
  };

  hub::Catalog scan();
  std::optional<hub::LocalModel> loaded_entry(const std::string& name) const;
  hub::LocalModel entry_for(const std::string& name);
  hub::LocalModel loadable_entry(const std::string& name, const std::stop_token& stop);
  ModelSettings settings_for(const hub::LocalModel& entry) const;
  Listing listing_of(const hub::LocalModel& entry);

  RouterSettings settings_;
  std::function<void(std::string_view)> log_;
  std::shared_ptr<engine::Runtime> runtime_;
  ModelNews news_;
  Downloads downloads_;
  ModelPool pool_;

  mutable std::mutex mutex_;  ///< For the rest.
  hub::Catalog catalog_;      ///< As it last was.
  std::chrono::steady_clock::time_point scanned_;
  std::map<std::pair<std::string, std::filesystem::path>, Preview> previews_;
};

/// Ollama's `keep_alive`, which must be there: seconds, or a time such as "1h30m". Below 0, it has no end.
ModelPool::Stay read_keep_alive(const Field& keep_alive);

}  // namespace norma::server

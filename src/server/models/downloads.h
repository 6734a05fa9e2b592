#pragma once

#include <future>
#include <list>
#include <mutex>

#include "hub/hub.h"
#include "server/models/models.h"
#include "server/models/news.h"

namespace norma::server {

/// The models that are on their way from the hub. One that is stopped carries on from there next time.
class Downloads {
 public:
  /// The settings and the news must outlive it.
  Downloads(const hub::Settings& hub, ModelNews& news, hub::Companions wanted)
      : hub_(hub), news_(news), wanted_(wanted) {}
  /// Stops those in the background.
  ~Downloads();

  /// Returns once the model is in norma's cache. `on_progress` is told at most ten times a second.
  void fetch(const std::string& name, const ProgressCallback& on_progress, const std::stop_token& stop);
  /// The same in the background, with the outcome only in the news.
  void start(const std::string& name);

  /// False if there is none of that name.
  bool stop(const std::string& name);

  std::vector<Listing> list() const;

 private:
  struct Download {
    std::string name;
    ModelStatus status = {ModelStatus::Stage::Downloading};
    bool is_stopped = false;
  };

  std::list<Download>::iterator enter(const std::string& name);
  void run(std::list<Download>::iterator download, const ProgressCallback& on_progress,
           const std::stop_token& stop);

  const hub::Settings& hub_;
  ModelNews& news_;
  hub::Companions wanted_;
  mutable std::mutex mutex_;
  std::list<Download> downloads_;
  std::stop_source end_;
  std::list<std::future<void>> background_;
};

}  // namespace norma::server

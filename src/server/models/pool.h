#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "server/models/models.h"
#include "server/models/news.h"

namespace norma::server {

/// The models that are loaded. A thread of its own loads them in the order asked for, and unloads those that
/// have been idle for long or whose room is needed. None is unloaded while it is in use, but one that must go
/// takes no new users, so every wait ends.
///
/// A model is known by the alias in its settings.
class ModelPool {
 public:
  /// How long a model stays once it is idle. With none, it stays until its room is needed.
  using Stay = std::optional<Seconds>;

  struct Limits {
    uint64_t memory;
    size_t models;
    Stay stay;
  };

  /// The log and the news must outlive it, and it must outlive every use.
  ModelPool(Limits limits, const std::function<void(std::string_view)>& log, ModelNews& news);

  /// Waits until the model is loaded, which it stays while the result lives. A failure to load is a Refusal.
  /// A `stay` holds until it is unloaded, or given another.
  std::shared_ptr<ServedModel> use(const ModelSettings& settings, const std::string& used_as,
                                   std::optional<Stay> stay, const std::stop_token& stop);

  /// Null unless it is loaded. Its time runs on.
  std::shared_ptr<ServedModel> if_loaded(const std::string& name);

  /// It goes once those who are using it have finished.
  void unload(const std::string& name);

  ModelStatus status(const std::string& name) const;

 private:
  using Clock = std::chrono::steady_clock;
  enum class Purpose { Use, Look };
  struct Place;
  using Places = std::list<std::shared_ptr<Place>>;

  std::shared_ptr<Place> open_place(const std::string& name) const;
  std::shared_ptr<ServedModel> lend(const std::shared_ptr<Place>& place, ServedModel* model, Purpose purpose);
  void wake_all();

  // On the pool's thread.
  void manage(const std::stop_token& stop);
  bool take_a_step(std::unique_lock<std::mutex>& lock, const std::stop_token& stop);
  bool make_room(uint64_t bytes);
  void admit(Place& place, std::unique_lock<std::mutex>& lock, const std::stop_token& stop);
  std::unique_ptr<ServedModel> load(Place& place, const std::stop_token& stop);
  void remove(Places::iterator place, std::unique_lock<std::mutex>& lock);
  void announce(const std::string& name, Object data);

  Limits limits_;
  const std::function<void(std::string_view)>& log_;
  ModelNews& news_;

  mutable std::mutex mutex_;
  std::condition_variable_any change_;
  bool has_changed_ = false;  ///< Since the pool's thread last looked.
  Places places_;             ///< In the order asked for.
  std::map<std::string, std::string> failures_;
  std::jthread thread_;
};

}  // namespace norma::server

#include "server/models/pool.h"

#include <algorithm>

#include "base/number.h"
#include "base/os/memory.h"
#include "base/os/threads.h"
#include "server/models/time_written.h"
#include "server/refusal.h"

namespace norma::server {
namespace {

/// Does the work without the lock, which is held again afterwards whatever happens.
auto unlocked(std::unique_lock<std::mutex>& lock, auto work) {
  lock.unlock();
  const auto relock = [](std::unique_lock<std::mutex>* held) { held->lock(); };
  const std::unique_ptr<std::unique_lock<std::mutex>, decltype(relock)> guard(&lock, relock);
  return work();
}

}  // namespace

/// A model that is loaded, or is waited for.
struct ModelPool::Place {
  ModelSettings settings;
  /// It shows another file that has been given the path, which the model itself would not notice.
  std::optional<std::chrono::nanoseconds> written = time_written(settings.path);
  std::optional<uint64_t> bytes = {};  // What it needs, once that is known.
  std::unique_ptr<ServedModel> model = {};
  std::optional<std::string> failure = {};
  Progress progress = {};

  int users = 0;  // With those who wait for it.
  bool is_leaving = false;
  std::string used_as = {};
  Clock::time_point last_used = {};
  Stay stay = {};

  const std::string& name() const { return settings.alias; }

  Clock::time_point expiry() const {
    constexpr std::chrono::hours longest(24 * 365 * 10);
    return last_used +
           std::chrono::duration_cast<Clock::duration>(std::min<Seconds>(stay.value_or(longest), longest));
  }

  bool can_go() const { return users == 0 && (!model || is_leaving || expiry() <= Clock::now()); }

  bool has_files_of(const ModelSettings& wanted) const {
    try {
      if (model) model->check_files();
      return settings.path == wanted.path && settings.options.mmproj == wanted.options.mmproj &&
             written == time_written(wanted.path);
    } catch (const Error&) {
      return false;
    }
  }
};

ModelPool::ModelPool(Limits limits, const std::function<void(std::string_view)>& log, ModelNews& news)
    : limits_(limits),
      log_(log),
      news_(news),
      thread_([this](const std::stop_token& stop) { os::with_deep_stack([&] { manage(stop); }); }) {}

std::shared_ptr<ModelPool::Place> ModelPool::open_place(const std::string& name) const {
  const auto found = std::ranges::find_if(
      places_, [&](const auto& place) { return place->name() == name && !place->is_leaving; });
  return found == places_.end() ? nullptr : *found;
}

/// Takes over one of the place's users. Call it without the lock.
std::shared_ptr<ServedModel> ModelPool::lend(const std::shared_ptr<Place>& place, ServedModel* model,
                                             Purpose purpose) {
  return {model, [this, place, purpose](ServedModel*) {
            const std::scoped_lock lock(mutex_);
            --place->users;
            if (purpose == Purpose::Use) place->last_used = Clock::now();
            wake_all();
          }};
}

void ModelPool::wake_all() {
  has_changed_ = true;
  change_.notify_all();
}

std::shared_ptr<ServedModel> ModelPool::use(const ModelSettings& settings, const std::string& used_as,
                                            std::optional<Stay> stay, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Place> place = open_place(settings.alias);
  if (place && (!place->has_files_of(settings))) std::exchange(place, nullptr)->is_leaving = true;
  if (!place)
    place = places_.emplace_back(std::make_shared<Place>(Place{.settings = settings, .stay = limits_.stay}));
  place->used_as = used_as;
  place->last_used = Clock::now();
  if (stay) place->stay = *stay;
  ++place->users;
  wake_all();
  change_.wait(lock, stop, [&] { return place->model || place->failure; });
  ServedModel* model = place->model.get();
  const std::optional<std::string> failure = place->failure;
  lock.unlock();

  std::shared_ptr<ServedModel> lent = lend(place, model, Purpose::Use);
  if (failure) throw Refusal(500, fmt::format("cannot load '{}': {}", settings.alias, *failure));
  if (model == nullptr) throw Interrupted();
  return lent;
}

std::shared_ptr<ServedModel> ModelPool::if_loaded(const std::string& name) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Place> place = open_place(name);
  if (!place || !place->model) return nullptr;
  ++place->users;
  lock.unlock();
  return lend(place, place->model.get(), Purpose::Look);
}

void ModelPool::unload(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (const std::shared_ptr<Place> place = open_place(name)) place->is_leaving = true;
  wake_all();
}

ModelStatus ModelPool::status(const std::string& name) const {
  using enum ModelStatus::Stage;
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Place> place = open_place(name);
  if (!place || place->can_go()) return {.failure = failures_.contains(name) ? failures_.at(name) : ""};
  if (!place->model) return {.stage = Loading, .done = place->progress.done, .total = place->progress.total};
  ModelStatus status{.stage = Loaded, .used_as = place->used_as};
  if (place->stay) {
    const Seconds left = place->expiry() - (place->users > 0 ? place->last_used : Clock::now());
    status.expires = std::time(nullptr) + static_cast<std::time_t>(left.count());
  }
  return status;
}

void ModelPool::manage(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    has_changed_ = false;
    Clock::time_point wake = Clock::now() + std::chrono::hours(1);
    try {
      if (take_a_step(lock, stop)) continue;
    } catch (const std::bad_alloc&) {
      wake = Clock::now() + std::chrono::seconds(1);
    }
    for (const auto& place : places_) {
      if (place->users == 0) wake = std::min(wake, place->expiry());
    }
    change_.wait_until(lock, stop, wake, [this] { return has_changed_; });
  }
}

/// False if there is nothing to do but wait.
bool ModelPool::take_a_step(std::unique_lock<std::mutex>& lock, const std::stop_token& stop) {
  if (const auto gone = std::ranges::find_if(places_, &Place::can_go); gone != places_.end()) {
    remove(gone, lock);
    return true;
  }
  const auto next =
      std::ranges::find_if(places_, [](const auto& place) { return !place->model && !place->failure; });
  if (next == places_.end()) return false;
  if ((*next)->bytes && !make_room(*(*next)->bytes)) return std::ranges::any_of(places_, &Place::can_go);
  admit(**next, lock, stop);
  return true;
}

/// True if one more model fits now. Otherwise it tells enough of the others to leave: the idle first, and
/// among those the one that was used longest ago. A model that is too large even alone takes all the room.
bool ModelPool::make_room(uint64_t bytes) {
  std::vector<Place*> loaded;
  for (const auto& place : places_) {
    if (place->model) loaded.push_back(place.get());
  }
  // If the idle are enough, it need not wait for one that is busy, even though that is leaving.
  std::ranges::sort(loaded, {}, [](const Place* place) {
    return std::tuple(place->users > 0, !place->is_leaving, place->last_used);
  });
  for (const Place* place : loaded) bytes += *place->bytes;
  size_t leaving = 0;
  for (; leaving < loaded.size() && (bytes > limits_.memory || loaded.size() - leaving >= limits_.models);
       ++leaving) {
    loaded[leaving]->is_leaving = true;
    bytes -= *loaded[leaving]->bytes;
  }
  return leaving == 0;
}

/// Sizes the model, or loads it once that is done.
void ModelPool::admit(Place& place, std::unique_lock<std::mutex>& lock, const std::stop_token& stop) {
  try {
    if (!place.bytes) {
      place.bytes = unlocked(
          lock, [&] { return preview(place.settings.path, place.settings.suited_options()).memory_bytes; });
      return;
    }
    place.model = unlocked(lock, [&] { return load(place, stop); });
    place.last_used = Clock::now();
    failures_.erase(place.name());
    announce(place.name(), {{"status", "loaded"}});
  } catch (const Interrupted&) {
    announce(place.name(), {{"status", "unloaded"}});
  } catch (const std::exception&) {
    place.failure = failures_[place.name()] = current_refusal().what();
    place.is_leaving = true;
    announce(place.name(), {{"status", "unloaded"}, {"failed", true}});
  }
  change_.notify_all();
}

std::unique_ptr<ServedModel> ModelPool::load(Place& place, const std::stop_token& stop) {
  const Clock::time_point start = Clock::now();
  int64_t shown = -1;
  const auto on_progress = [&](const Progress& progress) {
    const auto percent = static_cast<int64_t>(100 * progress.done / std::max<uint64_t>(progress.total, 1));
    if (std::exchange(shown, percent) == percent) return;
    const Object share = {
        {"stages", Array{"text_model"}}, {"current", "text_model"}, {"value", percent / 100.0}};
    announce(place.name(), {{"status", "loading"}, {"progress", share}});
    const std::scoped_lock lock(mutex_);
    place.progress = progress;
  };
  // A load that nobody waits for any more goes on for a client that tries again, unless it is in the way.
  const auto is_cancelled = [&] {
    const std::scoped_lock lock(mutex_);
    const auto is_awaited = [](const auto& other) { return !other->model && other->users > 0; };
    return stop.stop_requested() || (place.users == 0 && std::ranges::any_of(places_, is_awaited));
  };
  auto model = std::make_unique<ServedModel>(
      place.settings, Callbacks{.on_progress = on_progress, .is_cancelled = is_cancelled});
  log_(fmt::format("Loaded {} in {:.2f} s, with {} of {} MiB", model->description(),
                   Seconds(Clock::now() - start).count(), mebibytes(*place.bytes),
                   mebibytes(limits_.memory)));
  return model;
}

void ModelPool::remove(Places::iterator place, std::unique_lock<std::mutex>& lock) {
  const std::string name = (*place)->name();
  std::unique_ptr<ServedModel> model = std::move((*place)->model);
  places_.erase(place);
  if (!model) return;
  unlocked(lock, [&] {
    model.reset();
    os::give_back_freed_memory();
    log_("Unloaded " + name);
    announce(name, {{"status", "unloaded"}});
  });
}

void ModelPool::announce(const std::string& name, Object data) {
  news_.post(name, "model_status", std::move(data));
}

}  // namespace norma::server

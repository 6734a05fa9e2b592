#include "server/models/downloads.h"

#include "hub/names.h"
#include "server/refusal.h"

namespace norma::server {

Downloads::~Downloads() { end_.request_stop(); }

std::list<Downloads::Download>::iterator Downloads::enter(const std::string& name) {
  constexpr size_t most_at_once = 8;
  hub::ModelName::parse(hub_.endpoint, name);
  const std::scoped_lock lock(mutex_);
  if (downloads_.size() >= most_at_once)
    throw Refusal(429, fmt::format("{} models are being downloaded already", most_at_once));
  return downloads_.insert(downloads_.end(), {name});
}

void Downloads::run(std::list<Download>::iterator download, const ProgressCallback& on_progress,
                    const std::stop_token& stop) {
  const std::string name = download->name;
  const auto end = [&](std::string_view event, Object data) {
    const std::scoped_lock lock(mutex_);
    downloads_.erase(download);
    news_.post(name, event, std::move(data));
  };
  hub::Settings settings = hub_;
  std::chrono::steady_clock::time_point next_report;
  settings.on_progress = [&](const Progress& progress) {
    {
      const std::scoped_lock lock(mutex_);
      if (download->is_stopped || stop.stop_requested()) throw Interrupted();
      download->status.done = progress.done;
      download->status.total = progress.total;
    }
    const auto now = std::chrono::steady_clock::now();
    if (now < next_report && progress.done < progress.total) return;
    next_report = now + std::chrono::milliseconds(100);
    news_.post(name, "download_progress",
               {{progress.task, Object{{"done", progress.done}, {"total", progress.total}}}});
    if (on_progress) on_progress(progress);
  };
  try {
    hub::resolve(settings, name, {}, wanted_);
  } catch (const Interrupted&) {
    end("download_failed", {{"stopped", true}});
    throw;
  } catch (const std::exception& error) {
    end("download_failed", {{"error", error.what()}});
    throw;
  }
  end("download_finished", {});
}

void Downloads::fetch(const std::string& name, const ProgressCallback& on_progress,
                      const std::stop_token& stop) {
  run(enter(name), on_progress, stop);
}

void Downloads::start(const std::string& name) {
  const auto download = enter(name);
  const std::scoped_lock lock(mutex_);
  background_.remove_if(
      [](const std::future<void>& each) { return each.wait_for(Seconds(0)) == std::future_status::ready; });
  background_.push_back(std::async(std::launch::async, [=, this] { run(download, {}, end_.get_token()); }));
}

bool Downloads::stop(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  bool is_found = false;
  for (Download& download : downloads_) {
    if (download.name == name) is_found = download.is_stopped = true;
  }
  return is_found;
}

std::vector<Listing> Downloads::list() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Listing> listings;
  for (const Download& download : downloads_)
    listings.push_back({.entry = {download.name, hub::Origin::Cache}, .status = download.status});
  return listings;
}

}  // namespace norma::server

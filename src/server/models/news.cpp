#include "server/models/news.h"

namespace norma::server {

void ModelNews::post(std::string_view model, std::string_view event, Object data) {
  constexpr size_t most_kept = 1024;
  const std::scoped_lock lock(mutex_);
  latest_.emplace_back(Object{{"model", model}, {"event", event}, {"data", std::move(data)}});
  ++end_;
  if (latest_.size() > most_kept) latest_.pop_front();
  arrival_.notify_all();
}

uint64_t ModelNews::end() const {
  const std::scoped_lock lock(mutex_);
  return end_;
}

std::optional<Array> ModelNews::read(uint64_t& next, Seconds patience, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  arrival_.wait_for(lock, stop, patience, [&] { return is_closed_ || next < end_; });
  if (is_closed_ || stop.stop_requested()) return std::nullopt;
  const auto unread = static_cast<ptrdiff_t>(std::min<uint64_t>(end_ - next, latest_.size()));
  next = end_;
  return Array(latest_.end() - unread, latest_.end());
}

void ModelNews::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  arrival_.notify_all();
}

}  // namespace norma::server

#include "api/request_list.h"

namespace norma {

void RequestList::top_up() {
  for (; submitted_ < count_ && tickets_.size() < most_at_once_; ++submitted_) {
    const auto listener = [inbox = inbox_, request = submitted_,
                           is_quiet = sleeps_through_tokens_](Event event) {
      const bool wakes = !is_quiet || is_last(event);
      std::unique_lock lock(inbox->mutex);
      try {
        inbox->letters.push_back({request, std::move(event)});
      } catch (const std::bad_alloc&) {
        inbox->has_lost_letter = true;
      }
      lock.unlock();
      if (wakes) inbox->arrival.notify_one();
    };
    try {
      tickets_.emplace(submitted_, submit_(submitted_, listener));
    } catch (const QueueFull&) {
      if (tickets_.empty()) throw;
      return;
    }
  }
}

void RequestList::receive(Seconds patience, const std::function<void(size_t, Event&)>& use) {
  std::unique_lock lock(inbox_->mutex);
  inbox_->arrival.wait_for(lock, patience, [this] {
    return inbox_->is_interrupted || inbox_->has_lost_letter || !inbox_->letters.empty();
  });
  if (inbox_->is_interrupted) throw Interrupted();
  if (inbox_->has_lost_letter) throw std::bad_alloc();
  std::vector<Letter> letters = std::exchange(inbox_->letters, {});
  lock.unlock();

  for (auto& [request, event] : letters) {
    if (!tickets_.contains(request)) continue;
    if (is_last(event)) drop(request);
    use(request, event);
  }
}

std::function<void()> RequestList::interrupter() const {
  return [inbox = inbox_] {
    const std::scoped_lock lock(inbox->mutex);
    inbox->is_interrupted = true;
    inbox->arrival.notify_one();
  };
}

}  // namespace norma

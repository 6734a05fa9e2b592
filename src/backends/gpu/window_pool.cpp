#include "backends/gpu/window_pool.h"

#include <algorithm>

namespace norma::gpu {

WindowPool::WindowPool(Arena& arena, const plan::Plan& plan, const plan::BackendOptions& options) {
  for (plan::NodeId id = 0; id < plan.size(); ++id) {
    if (std::holds_alternative<plan::StoreKv>(plan.nodes[id].op))
      window_ = std::max(window_, window_of(plan, id));
  }
  if (window_ == 0) return;
  slots_.resize(std::min(options.pages, pages_in_windows(window_, options)));
  slot_of_page_.assign(options.pages, -1);
  table_size_ =
      static_cast<size_t>(std::min(options.batch_size, options.sequences)) * plan::pages_for(options.context);
  table_ = arena.allocate<int>(table_size_, "buffers");
}

size_t WindowPool::page_bytes() const {
  size_t bytes = 0;
  for (const std::span<std::byte> part : parts_) bytes += part.size();
  return bytes;
}

int WindowPool::slot_for(Stream& stream, int page) {
  if (slot_of_page_[page] < 0) {
    const auto slot =
        static_cast<int>(std::ranges::min_element(slots_, {}, &Slot::last_use) - slots_.begin());
    const auto move = [&](Direction direction, std::byte* host) {
      for (const std::span<std::byte> part : parts_) {
        std::byte* device = part.data() + slot * part.size();
        direction == Direction::ToHost ? stream.copy(direction, host, device, part.size())
                                       : stream.copy(direction, device, host, part.size());
        host += part.size();
      }
      stream.wait();
    };
    if (const int evicted = slots_[slot].page; evicted >= 0) {
      move(Direction::ToHost, on_host_.try_emplace(evicted, page_bytes()).first->second.data());
      slot_of_page_[evicted] = -1;
    }
    if (const auto waiting = on_host_.extract(page)) move(Direction::ToDevice, waiting.mapped().data());
    slots_[slot].page = page;
    slot_of_page_[page] = slot;
  }
  slots_[slot_of_page_[page]].last_use = ++uses_;
  return slot_of_page_[page];
}

void WindowPool::prepare(Stream& stream, std::span<const plan::Span> batch) {
  if (window_ == 0) return;
  const auto first_page = [this](const plan::Span& span) {
    return plan::Window{window_}.first_key(span.position) / plan::page_size;
  };
  // Those that have a slot come first, so that none loses it to another of the same batch.
  for (const plan::Span& span : batch) {
    for (int page = first_page(span); span.size() > 0 && page < plan::pages_for(span.end()); ++page) {
      if (slot_of_page_[span.pages[page]] >= 0) slot_for(stream, span.pages[page]);
    }
  }
  const std::span<int> table = staged_.resized<int>(stream, table_size_);
  size_t count = 0;
  for (const plan::Span& span : batch) {
    for (int page = 0; span.size() > 0 && page < plan::pages_for(span.end()) && count < table.size(); ++page)
      table[count++] = page < first_page(span) ? 0 : slot_for(stream, span.pages[page]);
  }
  if (count > 0) stream.copy(Direction::ToDevice, table_, table.data(), sizeof(int) * count);
}

void WindowPool::copy_page(Stream& stream, int from, int to) {
  if (window_ == 0) return;
  const int source = slot_for(stream, from);
  const int target = slot_for(stream, to);
  for (const std::span<std::byte> part : parts_)
    stream.copy(Direction::WithinDevice, part.data() + target * part.size(),
                part.data() + source * part.size(), part.size());
}

void WindowPool::release_page(int page) {
  if (window_ == 0) return;
  on_host_.erase(page);
  if (slot_of_page_[page] >= 0) slots_[slot_of_page_[page]] = {};
  slot_of_page_[page] = -1;
}

}  // namespace norma::gpu

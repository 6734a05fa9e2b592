#pragma once

#include <map>

#include "backends/gpu/memory.h"
#include "backends/gpu/views.h"
#include "plan/footprint.h"

namespace norma::gpu {

/// The device's room for caches that are read only through windows: enough slots for the pages that any one
/// batch sees. Pages that other sequences and cached prefixes still hold wait in the host's memory when it is
/// full.
class WindowPool {
 public:
  WindowPool(Arena& arena, const plan::Plan& plan, const plan::BackendOptions& options);

  /// The widest, or 0 if the plan has no such cache.
  int window() const { return window_; }
  int slots() const { return static_cast<int>(slots_.size()); }

  /// Of the keys or the values of one cache, with `bytes` for each slot.
  void add_part(std::byte* data, size_t bytes) { parts_.emplace_back(data, bytes); }
  size_t page_bytes() const;

  /// For such a cache: the same, with slots in the place of pages.
  BatchView view(BatchView of_pages) const { return {of_pages.rows, of_pages.runs, table_}; }

  /// Before a batch is uploaded: gives a slot to each page that it sees.
  void prepare(Stream& stream, std::span<const plan::Span> batch);

  void copy_page(Stream& stream, int from, int to);
  void release_page(int page);

 private:
  struct Slot {
    int page = -1;
    uint64_t last_use = 0;
  };

  /// Takes the place of the page that has gone unused longest, if need be.
  int slot_for(Stream& stream, int page);

  int window_ = 0;
  std::vector<std::span<std::byte>> parts_;  // The first slot of each.
  std::vector<Slot> slots_;
  std::vector<int> slot_of_page_;  // -1 for none.
  std::map<int, std::vector<std::byte>> on_host_;
  uint64_t uses_ = 0;
  size_t table_size_ = 0;
  int* table_ = nullptr;  // Laid out as BatchView::pages.
  PinnedBuffer staged_;
};

}  // namespace norma::gpu

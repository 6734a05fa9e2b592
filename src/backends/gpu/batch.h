#pragma once

#include <array>
#include <optional>

#include "backends/gpu/memory.h"
#include "backends/gpu/ngram_source.h"
#include "backends/gpu/views.h"
#include "plan/batch.h"

namespace norma::gpu {

/// All that launches may know of a batch. Batches of one shape can therefore share a recording.
struct Shape {
  struct Rows {
    int count = 0;
    int longest = 0;  // Of a span.

    auto operator<=>(const Rows&) const = default;
  };

  std::array<Rows, 2> rows;
  int spans = 0;
  int pages = 0;  // At least as many as any sequence has.
  bool best_only = false;

  const Rows& of(plan::Rows which) const { return rows[static_cast<int>(which)]; }
  auto operator<=>(const Shape&) const = default;
};

/// Puts on the device what a step starts from: positions, pages, and the rows of sources.
class Batch {
 public:
  /// With no KV cache, as in an encoder, spans need no pages. They get consecutive ones: at most
  /// encoder_pages().
  Batch(Arena& arena, const plan::Plan& plan, const plan::BackendOptions& options);

  static int encoder_pages(const plan::BackendOptions& options);
  static int page_bound(int positions);

  BatchView view(plan::Rows which) const;

  /// For a plan that attends in windows: each row has its window's first key as its position, and its last.
  BatchView view_of_windows(plan::Rows which) const;

  /// The axes of each of all the rows, if the plan has a Rope that reads them.
  const int* coordinates() const;

  /// An Input, or a lookup, whose table so takes no room on the device. The node outlives the batch.
  void add_source(const plan::Node& node, Place place);

  Shape upload(Stream& stream, std::span<const plan::Span> spans);

  /// Appends the part of a sequence's recurrent state that is on the host.
  void save_state(int sequence, plan::Floats& state) const;
  void restore_state(int sequence, std::span<const float> state);

 private:
  struct Source {
    const plan::Node* node;
    Place place;
    PinnedBuffer rows;
    std::optional<NgramSource> ngrams;
  };

  size_t rows_offset(int which) const { return sizeof(Row) * capacity_ * which; }
  size_t windows_offset(int which) const { return rows_offset(has_windows_ ? 2 + which : 2); }
  size_t runs_offset(int which) const { return windows_offset(2) + sizeof(Run) * most_spans_ * which; }
  size_t axes_offset() const { return runs_offset(2); }
  size_t pages_offset() const {
    return axes_offset() + (has_axes_ ? sizeof(int) * axes_in_row * capacity_ : 0);
  }
  size_t bytes() const { return pages_offset() + sizeof(int) * most_spans_ * plan::pages_for(context_); }

  void upload(Stream& stream, Source& source) const;

  const gguf::File* file_;
  int sequences_;
  int capacity_;
  int most_spans_;
  int context_;
  int threads_;
  bool has_own_pages_;
  bool has_axes_;
  bool has_windows_;
  plan::Batch batch_;
  std::byte* tables_;
  PinnedBuffer staged_;
  std::vector<Source> sources_;
};

}  // namespace norma::gpu

#pragma once

#include <array>

#include "backends/cuda/memory.h"
#include "plan/plan.h"

namespace norma::cuda {

/// All that launches may know of a batch. Batches of one shape can therefore share a graph.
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

/// Puts on the device what a step starts from: positions, pages, and the rows of embeddings.
class Batch {
 public:
  /// An encoder's spans have no pages, so they are given consecutive ones: at most encoder_pages().
  Batch(Arena& arena, const plan::BackendOptions& options, bool is_encoder);

  static int encoder_pages(const plan::BackendOptions& options);
  static int page_bound(int positions);

  BatchView view(plan::Rows which) const;

  /// The host looks the rows up, so that the table takes no room on the device. `op` outlives the batch.
  void add_embedding(const plan::Embed& op, plan::Rows which, Place place);

  Shape upload(Runtime& runtime, std::span<const plan::Span> spans);

 private:
  struct Embedding {
    const plan::Embed* op;
    plan::Rows which;
    Place place;
    PinnedBuffer rows;
  };

  size_t rows_offset(int which) const { return sizeof(Row) * capacity_ * which; }
  size_t runs_offset(int which) const { return rows_offset(2) + sizeof(Run) * most_spans_ * which; }
  size_t pages_offset() const { return runs_offset(2); }
  size_t bytes() const { return pages_offset() + sizeof(int) * most_spans_ * plan::pages_for(context_); }

  void upload(Runtime& runtime, std::span<const plan::Span> spans, int count, Embedding& embedding) const;

  int capacity_;
  int most_spans_;
  int context_;
  int threads_;
  bool is_encoder_;
  std::byte* tables_;
  PinnedBuffer staged_;
  std::vector<Embedding> embeddings_;
};

}  // namespace norma::cuda

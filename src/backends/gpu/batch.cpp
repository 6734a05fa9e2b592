#include "backends/gpu/batch.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/ordered_work.h"
#include "quant/dequantize.h"

namespace norma::gpu {
namespace {

void fill_source_row(const plan::Op& op, const plan::Row& row, std::span<float> out) {
  if (const auto* embed = std::get_if<plan::Embed>(&op)) {
    quant::dequantize(embed->table.type, embed->table.row(row.looked_up(*embed)), out);
  } else {
    std::ranges::copy(row.given(std::get<plan::Input>(op), out.size()), out.begin());
  }
}

bool turns_by_axes(const plan::Node& node) {
  const auto* rope = std::get_if<plan::Rope>(&node.op);
  return rope != nullptr && !rope->axes.empty();
}

bool attends_in_windows(const plan::Node& node) {
  const auto* attention = std::get_if<plan::FullAttention>(&node.op);
  return attention != nullptr && attention->is_in_windows;
}

}  // namespace

Batch::Batch(Arena& arena, const plan::Plan& plan, const plan::BackendOptions& options)
    : file_(plan.file.get()),
      sequences_(options.sequences),
      capacity_(options.batch_size),
      most_spans_(std::min(options.batch_size, options.sequences)),
      context_(options.context),
      threads_(options.threads),
      has_own_pages_(
          std::ranges::none_of(plan.nodes, [](const plan::Node& node) { return node.traits().is_cache; })),
      has_axes_(std::ranges::any_of(plan.nodes, turns_by_axes)),
      has_windows_(std::ranges::any_of(plan.nodes, attends_in_windows)),
      batch_(plan, options.batch_size),
      tables_(arena.allocate<std::byte>(bytes(), "buffers")) {}

int Batch::encoder_pages(const plan::BackendOptions& options) {
  return options.batch_size / plan::page_size + 2 * std::min(options.batch_size, options.sequences);
}

int Batch::page_bound(int positions) {
  return static_cast<int>(std::bit_ceil<unsigned>(plan::pages_for(positions)));
}

BatchView Batch::view(plan::Rows which) const {
  if (tables_ == nullptr) return {};
  return {reinterpret_cast<const Row*>(tables_ + rows_offset(static_cast<int>(which))),
          reinterpret_cast<const Run*>(tables_ + runs_offset(static_cast<int>(which))),
          reinterpret_cast<const int*>(tables_ + pages_offset())};
}

BatchView Batch::view_of_windows(plan::Rows which) const {
  if (tables_ == nullptr) return {};
  BatchView windows = view(which);
  windows.rows = reinterpret_cast<const Row*>(tables_ + windows_offset(static_cast<int>(which)));
  return windows;
}

const int* Batch::coordinates() const {
  return tables_ == nullptr ? nullptr : reinterpret_cast<const int*>(tables_ + axes_offset());
}

void Batch::add_source(const plan::Node& node, Place place) {
  Source& source = sources_.emplace_back(Source{&node, place});
  if (const auto* ngrams = std::get_if<plan::EmbedNgrams>(&node.op))
    source.ngrams.emplace(*ngrams, file_, sequences_);
}

void Batch::save_state(int sequence, plan::Floats& state) const {
  for (const Source& source : sources_) {
    if (!source.ngrams) continue;
    const plan::Floats& own = source.ngrams->state(sequence);
    state.insert(state.end(), own.begin(), own.end());
  }
}

void Batch::restore_state(int sequence, std::span<const float> state) {
  for (Source& source : sources_) {
    if (!source.ngrams) continue;
    plan::Floats& own = source.ngrams->state(sequence);
    std::ranges::copy(state.first(own.size()), own.begin());
    state = state.subspan(own.size());
  }
}

Shape Batch::upload(Stream& stream, std::span<const plan::Span> spans) {
  batch_.assign(spans);
  std::byte* staged = staged_.resized<std::byte>(stream, bytes()).data();
  auto* pages = reinterpret_cast<int*>(staged + pages_offset());
  int page_count = 0;
  int own_pages = 0;
  Shape shape{.best_only = true};
  for (const plan::Span& span : spans) {
    if (span.size() == 0) continue;
    if (shape.spans == most_spans_) fail("a batch has more spans than the {} sequences", most_spans_);
    for (int which = 0; which < 2; ++which) {
      Shape::Rows& so_far = shape.rows[which];
      Run run{so_far.count, 0, span.sequence, span.length};
      auto* rows = reinterpret_cast<Row*>(staged + rows_offset(which)) + run.first;
      auto* windows = reinterpret_cast<Row*>(staged + windows_offset(which));
      for (const plan::Row& row : batch_.rows(static_cast<plan::Rows>(which)).subspan(run.first)) {
        if (row.span != &span) break;
        if (has_windows_) {
          const plan::Coordinates window = row.coordinates();
          windows[run.first + run.count] = {window.first, row.among_all, page_count, window.last};
        }
        rows[run.count++] = {row.position, row.among_all, page_count, row.last_key};
      }
      reinterpret_cast<Run*>(staged + runs_offset(which))[shape.spans] = run;
      so_far = {so_far.count + run.count, std::max(so_far.longest, run.count)};
    }
    for (int page = 0; page < plan::pages_for(span.end()); ++page, ++page_count) {
      const bool is_in_span = page >= span.position / plan::page_size;
      pages[page_count] = !has_own_pages_ ? span.pages[page] : is_in_span ? own_pages++ : 0;
    }
    ++shape.spans;
    shape.pages = std::max(shape.pages, page_bound(span.end()));
    if (span.wanted > 0 && (span.best == 0 || span.best > best_on_device)) shape.best_only = false;
  }
  if (has_axes_) {
    auto* axes = reinterpret_cast<int*>(staged + axes_offset());
    for (const plan::Row& row : batch_.rows(plan::Rows::All))
      axes = std::ranges::copy(row.coordinates().axes, axes).out;
  }
  stream.copy(Direction::ToDevice, tables_, staged, pages_offset() + sizeof(int) * page_count);
  for (Source& source : sources_) upload(stream, source);
  return shape;
}

/// The device waits for this, so a long prompt is shared among threads and copied piece by piece.
void Batch::upload(Stream& stream, Source& source) const {
  constexpr int piece_values = 1 << 18;
  constexpr int most_threads = 4;
  const std::span<const plan::Row> rows = batch_.rows(source.node->rows);
  if (rows.empty()) return;
  if (source.ngrams) source.ngrams->advance(rows);
  const size_t width = source.node->width;
  const std::span<float> values = source.rows.resized<float>(stream, rows.size() * width);
  const size_t in_piece = parts_in(piece_values, source.node->width);
  const int pieces = parts_in(std::ssize(rows), static_cast<int>(in_piece));
  const auto end_of = [&](int64_t piece) { return std::min<size_t>(rows.size(), (piece + 1) * in_piece); };

  const auto fill = [&](int64_t piece, int /*thread*/) {
    for (size_t i = piece * in_piece; i < end_of(piece); ++i) {
      const std::span<float> out = values.subspan(i * width, width);
      source.ngrams ? source.ngrams->fill(i, out) : fill_source_row(source.node->op, rows[i], out);
    }
  };
  const auto copy = [&](int64_t piece, int /*thread*/) {
    const size_t first = piece * in_piece;
    stream.copy(Direction::ToDevice, source.place.row(static_cast<int>(first)), &values[first * width],
                (end_of(piece) - first) * width * sizeof(float));
  };
  work_in_order(pieces, std::min({threads_, most_threads, pieces}), fill, copy);
}

}  // namespace norma::gpu

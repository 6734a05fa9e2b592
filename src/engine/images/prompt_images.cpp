#include "engine/images/prompt_images.h"

#include <algorithm>

#include "engine/images/image_encoder.h"

namespace norma::engine {
namespace {

/// So many tokens of an image spell all of its key.
constexpr int tokens_in_key = std::tuple_size_v<Digest>;

}  // namespace

PromptImages::PromptImages(ImageEncoder& encoder, std::span<const chat::PromptImage> images, ptrdiff_t tokens,
                           const Scope& scope, bool are_seen_whole)
    : encoder_(&encoder), are_seen_whole_(are_seen_whole) {
  const auto refuse = [] { fail("the prompt's images are not where its tokens have room for them"); };
  int end = 0;
  int lag = 0;
  for (const auto& [image, starts] : images) {
    const std::shared_ptr<Encoding> encoding = encoder.encoding_of(image, scope);
    if (starts.size() != encoding->layout.runs.size()) refuse();
    for (int i = 0, first_row = 0; i < std::ssize(starts); ++i) {
      const image::Size grid = encoding->layout.runs[i].grid;
      const auto count = static_cast<int>(grid.area());
      if (starts[i] < end || starts[i] > tokens - count) refuse();
      end = starts[i] + count;
      lag += count - std::max(grid.width, grid.height);
      runs_.push_back({starts[i], end, grid.width, first_row, lag, encoding});
      first_row += count;
    }
  }
}

std::span<const PromptImages::Run> PromptImages::runs_among(int first, int end) const {
  const auto from = std::ranges::upper_bound(runs_, first, {}, &Run::end);
  return {from, std::ranges::lower_bound(from, runs_.end(), end, {}, &Run::start)};
}

std::vector<Token> PromptImages::keyed(std::span<const Token> tokens, int position) const {
  std::vector<Token> keys(tokens.begin(), tokens.end());
  const int end = position + static_cast<int>(keys.size());
  for (const Run& run : runs_among(position, end)) {
    for (int at = std::max(position, run.start); at < std::min(end, run.end); ++at)
      keys[at - position] =
          static_cast<Token>(run.encoding->key[(run.first_row + at - run.start) % tokens_in_key] | 1U << 31);
  }
  return keys;
}

std::vector<Digest> PromptImages::keys_among(int first, int end) const {
  std::vector<Digest> keys;
  for (const Run& run : runs_among(first, end)) keys.push_back(run.encoding->key);
  return keys;
}

int PromptImages::resumable(int length) const {
  for (const Run& run : runs_among(length, length)) {
    if (are_seen_whole_ || run.first_row + length - run.start < tokens_in_key) return run.start;
  }
  return length;
}

bool PromptImages::are_encoded(int first, int end) const {
  bool are_done = true;
  for (const Run& run : runs_among(first, end)) {
    if (!run.encoding->is_done) {
      encoder_->ask_for(run.encoding);
      are_done = false;
    } else if (run.encoding->failure) {
      std::rethrow_exception(run.encoding->failure);
    }
  }
  return are_done;
}

int PromptImages::whole_at(int position) const {
  const std::span<const Run> here = runs_among(position, position + 1);
  return are_seen_whole_ && !here.empty() ? here.front().end - position : 0;
}

int PromptImages::next_whole_after(int position) const {
  const auto next = std::ranges::upper_bound(runs_, position, {}, &Run::start);
  return are_seen_whole_ && next != runs_.end() ? next->start : INT_MAX;
}

void PromptImages::write_rows(const plan::Span& span, int width, float* rows, float* is_text) const {
  for (const Run& run : runs_among(span.position, span.end())) {
    const ptrdiff_t first = std::max(span.position, run.start);
    const ptrdiff_t count = std::min(span.end(), run.end) - first;
    std::copy_n(&run.encoding->rows[(run.first_row + first - run.start) * width], count * width,
                rows + (first - span.position) * width);
    std::fill_n(is_text + (first - span.position), count, 0);
  }
}

/// As in M-RoPE: an image has one time, its lines and columns count from there, and text goes on after its
/// longer side.
std::vector<plan::Coordinates> PromptImages::coordinates(const plan::Span& span) const {
  std::vector<plan::Coordinates> all;
  for (int index = 0; !runs_.empty() && index < span.size(); ++index) {
    const int at = span.position_of(index);
    const auto run = std::ranges::upper_bound(runs_, at, {}, &Run::end);
    const int lag = run == runs_.begin() ? 0 : std::prev(run)->lag;
    if (run == runs_.end() || at < run->start) {
      all.push_back({{at - lag, at - lag, at - lag}, at, at});
      continue;
    }
    const int time = run->start - lag;
    const int row = at - run->start;
    all.push_back({{time, time + row / run->columns, time + row % run->columns},
                   run->start,
                   are_seen_whole_ ? run->end - 1 : at});
  }
  return all;
}

void ImageInputs::give(plan::Span& span, const PromptImages& images) {
  if (width_ == 0) return;
  const int count = span.size();
  Given& given = given_[span.sequence];
  given = {std::vector<float>(size_t{1} * count * width_), std::vector<float>(count, 1),
           images.coordinates(span)};
  images.write_rows(span, width_, given.rows.data(), given.is_text.data());
  given.inputs = {{{given.rows.data(), count}, {given.is_text.data(), count}}};
  span.inputs = given.inputs;
  span.coordinates = given.coordinates;
}

}  // namespace norma::engine

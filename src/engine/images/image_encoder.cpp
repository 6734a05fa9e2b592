#include "engine/images/image_encoder.h"

#include <algorithm>

#include "engine/loading/fit.h"
#include "gguf/fingerprint.h"

namespace norma::engine {
namespace {

/// Weights grow a little as they are packed, and a view needs room for its activations.
uint64_t memory_for(const models::Tower& tower) {
  uint64_t bytes = 0;
  for (const gguf::Tensor& tensor : tower.file().tensors()) bytes += tensor.data.size();
  return bytes / 2 * 3;
}

uint64_t bytes_for_kept_rows(const LoadOptions& options) {
  return std::min<uint64_t>(cache_bytes_for(options) / 8, 256 << 20);
}

}  // namespace

uint64_t memory_for_images(const LoadOptions& options) {
  return options.tower ? memory_for(*options.tower) + bytes_for_kept_rows(options) : 0;
}

ImageEncoder::ImageEncoder(LoadOptions options)
    : tower_(options.tower),
      options_(std::move(options)),
      fingerprint_(gguf::fingerprint_of(tower_->file())),
      promised_memory_(options_.runtime->promise(memory_for(*tower_))) {
  // Those that the caller gave last only as long as the model's own load.
  options_.on_notice = {};
  options_.on_loaded = {};
  options_.between_turns = [this] {
    if (stop_.stop_requested() || current_.expired()) throw Interrupted();
  };
}

chat::ImageFormat ImageEncoder::format(const text::Tokenizer& tokenizer) const {
  const models::Processor& processor = tower_->processor();
  const auto runs_for = [&processor](const Image& image) {
    const models::Layout layout = processor.layout(image.parts().size);
    std::vector<chat::ImageFormat::Run> runs;
    runs.reserve(layout.runs.size() + 1);
    for (const auto& [markup, grid] : layout.runs) runs.push_back({markup, static_cast<int>(grid.area())});
    runs.push_back({layout.closing, 0});
    return runs;
  };
  // Files of Gemma 3 leave its placeholder out, as nothing reads its embedding.
  return {processor.mark, tokenizer.vocabulary().find_special(processor.placeholder).value_or(0), runs_for};
}

std::shared_ptr<Encoding> ImageEncoder::encoding_of(const Image& image, const Scope& scope) {
  models::Layout layout = tower_->processor().layout(image.parts().size);
  std::string facts = fmt::format("{} {}x{}", fingerprint_, image.width(), image.height());
  for (const uint32_t word : image.parts().digest) facts += fmt::format(" {}", word);
  for (const image::Size size : layout.sizes) facts += fmt::format(" {}x{}", size.width, size.height);
  const Digest key = digest_of(facts);

  std::unique_lock lock(mutex_);
  if (auto encoding = known(key, scope)) return encoding;
  lock.unlock();
  decoded(image);  // Its pixels would be too large to keep while it waits.
  lock.lock();
  if (auto encoding = known(key, scope)) return encoding;
  const std::shared_ptr<Encoding> encoding(new Encoding{image, scope, std::move(layout), key});
  known_.push_back(encoding);
  return encoding;
}

std::shared_ptr<Encoding> ImageEncoder::known(const Digest& key, const Scope& scope) {
  known_.remove_if([](const std::weak_ptr<Encoding>& entry) { return entry.expired(); });
  for (const std::weak_ptr<Encoding>& entry : known_) {
    std::shared_ptr<Encoding> encoding = entry.lock();
    if (!encoding || encoding->key != key || encoding->scope != scope ||
        (encoding->is_done && encoding->failure))
      continue;
    if (const auto kept = std::ranges::find(kept_, encoding); kept != kept_.end())
      kept_.splice(kept_.begin(), kept_, kept);
    return encoding;
  }
  return nullptr;
}

void ImageEncoder::ask_for(const std::shared_ptr<Encoding>& encoding) {
  if (encoding->is_queued) return;
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
  queue_.push_back(encoding);
  encoding->is_queued = true;
  arrival_.notify_one();
}

void ImageEncoder::work(const std::stop_token& stop) {
  stop_ = stop;
  std::unique_lock lock(mutex_);
  while (arrival_.wait(lock, stop, [this] { return !queue_.empty(); }) && !stop.stop_requested()) {
    current_ = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    try {
      encode_next();
    } catch (const std::exception&) {
      if (const std::shared_ptr<Encoding> encoding = current_.lock())
        encoding->failure = std::current_exception();
    }
    if (const std::shared_ptr<Encoding> encoding = current_.lock()) encoding->is_done = true;
    lock.lock();
  }
}

/// It does not hold the Encoding as it works, so that the work stops once no request does.
void ImageEncoder::encode_next() {
  std::shared_ptr<Encoding> encoding = current_.lock();
  if (!encoding) return;
  const Image image = encoding->image;
  const models::Layout layout = encoding->layout;
  encoding.reset();

  if (!runner_) {
    promised_memory_.reset();
    runner_.emplace(tower_->processor(), tower_->plans(), options_);
  }
  plan::Floats rows = runner_->encode(decoded(image), layout);
  if (encoding = current_.lock(); !encoding) return;
  encoding->rows = std::move(rows);
  if (encoding->scope.is_shared()) keep(encoding);
}

void ImageEncoder::keep(const std::shared_ptr<Encoding>& encoding) {
  const std::scoped_lock lock(mutex_);
  kept_.push_front(encoding);
  const uint64_t most_bytes = bytes_for_kept_rows(options_);
  uint64_t bytes = 0;
  int count = 0;
  kept_.remove_if([&](const std::shared_ptr<Encoding>& kept) {
    bytes += kept->rows.size() * sizeof(float) + kept->image.parts().bytes.size();
    return bytes > most_bytes || ++count > options_.cached_prefixes;
  });
}

image::Pixels ImageEncoder::decoded(const Image& image) {
  const std::scoped_lock lock(decoding_mutex_);
  return image.parts().decode();
}

}  // namespace norma::engine

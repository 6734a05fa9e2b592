#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "chat/templates/chat_template.h"
#include "engine/images/tower_runner.h"
#include "engine/kv_cache/scope.h"
#include "image/image.h"

namespace norma::engine {

/// An image on its way through a tower.
struct Encoding {
  Image image;
  Scope scope;
  models::Layout layout;
  Digest key;  // Of the image, and of all else that decides its rows.

  std::atomic<bool> is_queued = false;
  std::atomic<bool> is_done = false;  // Then one of the next two is set, and stays as it is.
  plan::Floats rows = {};
  std::exception_ptr failure = {};
};

/// About the most that an ImageEncoder takes, or 0 if the options have no tower.
uint64_t memory_for_images(const LoadOptions& options);

/// Runs a tower on a thread of its own, which takes turns with the model's on their devices. The thread
/// starts and the weights are loaded when the first image comes. Any thread may use it.
class ImageEncoder {
 public:
  /// `options` are those of the tower's model, and have its runtime.
  explicit ImageEncoder(LoadOptions options);

  chat::ImageFormat format(const text::Tokenizer& tokenizer) const;

  /// Requests of one scope share an image's Encoding, and the latest are kept for later ones. An Error if the
  /// image is damaged.
  std::shared_ptr<Encoding> encoding_of(const Image& image, const Scope& scope);

  /// Has it done soon, unless nobody holds it by then.
  void ask_for(const std::shared_ptr<Encoding>& encoding);

 private:
  std::shared_ptr<Encoding> known(const Digest& key, const Scope& scope);
  void work(const std::stop_token& stop);
  void encode_next();
  void keep(const std::shared_ptr<Encoding>& encoding);
  image::Pixels decoded(const Image& image);

  std::shared_ptr<const models::Tower> tower_;
  LoadOptions options_;
  uint64_t fingerprint_;
  std::mutex decoding_mutex_;  // A small file may hold a gigabyte of pixels, so they are decoded in turn.

  // These are the thread's.
  std::shared_ptr<void> promised_memory_;
  std::optional<TowerRunner> runner_;
  std::weak_ptr<Encoding> current_;
  std::stop_token stop_;

  std::mutex mutex_;  // For the rest.
  std::condition_variable_any arrival_;
  std::list<std::weak_ptr<Encoding>> known_;
  std::list<std::shared_ptr<Encoding>> kept_;  // The latest first.
  std::deque<std::weak_ptr<Encoding>> queue_;
  std::jthread thread_;
};

}  // namespace norma::engine

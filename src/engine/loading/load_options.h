#pragma once

#include <functional>
#include <memory>

#include "norma/model_options.h"
#include "plan/adapter.h"
#include "plan/backend.h"

namespace norma::models {
class Tower;
}  // namespace norma::models

namespace norma::engine {

/// The library's options, and what only the engine and the tools set. Without `mmap`, a ModelRunner takes the
/// file's data for itself, and no other may be made from it.
struct LoadOptions : ModelOptions {
  LoadOptions(ModelOptions options = ModelOptions()) : ModelOptions(std::move(options)) {}

  /// Of the KV cache, for all sequences together. 0 unless its size was given.
  int pages() const { return plan::pages_for(cache_tokens); }

  void notify(std::string_view notice) const {
    if (on_notice) on_notice(notice);
  }

  /// For the `prefix_store`: all of the files and options that can change a result.
  std::string identity;
  bool leaves_room_for_draft = false;
  uint64_t drafter_bytes = 0;     ///< Of its weights, for which the main GPU keeps room.
  bool holds_file_later = false;  ///< The caller loads more from it, and then calls ModelRunner::hold_file().

  /// Null if the model reads no images. It is open, so the options that choose it are not read.
  std::shared_ptr<const models::Tower> tower;

  // As in plan::BackendOptions.
  plan::Profile* profile = nullptr;
  std::function<void(uint64_t bytes)> on_loaded;
  std::function<void()> between_turns;
  std::shared_ptr<plan::PackedWeights> packed_weights;
};

}  // namespace norma::engine

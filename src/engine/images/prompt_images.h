#pragma once

// What a prompt's images mean for the scheduler. Nothing here touches a tensor.

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/digest.h"
#include "engine/kv_cache/scope.h"
#include "norma/chat.h"
#include "plan/backend.h"

namespace norma::engine {

class ImageEncoder;
struct Encoding;

/// Where the images of a prompt are. For a prompt with none, every function leaves things as they were.
class PromptImages {
 public:
  PromptImages() = default;

  /// An Error if an image is damaged, or is not where the prompt's `tokens` have room for it. With
  /// `are_seen_whole`, each image's tokens see one another.
  PromptImages(ImageEncoder& encoder, std::span<const chat::PromptImage> images, ptrdiff_t tokens,
               const Scope& scope, bool are_seen_whole);

  /// Tokens from `position` on, as the prefix cache knows them: in place of each placeholder is a negative
  /// number from its image's key. So two prompts are alike only as far as their images are.
  std::vector<Token> keyed(std::span<const Token> tokens, int position = 0) const;

  /// The whole keys of the images that have rows among these positions.
  std::vector<Digest> keys_among(int first, int end) const;

  /// The most tokens, up to `length`, that can be taken from another sequence whose keyed tokens are alike.
  int resumable(int length) const;

  /// Whether the rows among these positions are there. It asks for any that are not, and throws if one
  /// failed.
  bool are_encoded(int first, int end) const;

  /// How many tokens from `position` on must be in one span, or else 0.
  int whole_at(int position) const;

  /// The first later position at which such tokens start, or INT_MAX.
  int next_whole_after(int position) const;

  /// Writes the rows of plan::port::image and plan::port::is_text that a span's images stand for.
  void write_rows(const plan::Span& span, int width, float* rows, float* is_text) const;

  /// Empty if positions say it all.
  std::vector<plan::Coordinates> coordinates(const plan::Span& span) const;

 private:
  struct Run {
    int start;
    int end;
    int columns;
    int first_row;  // Among its image's.
    int lag;        // By how much the text after it is behind its position, on every axis.
    std::shared_ptr<Encoding> encoding;
  };

  std::span<const Run> runs_among(int first, int end) const;

  ImageEncoder* encoder_ = nullptr;
  bool are_seen_whole_ = false;
  std::vector<Run> runs_;
};

/// The inputs of a batch, for a model that takes images.
class ImageInputs {
 public:
  /// With a width of 0, the model takes none.
  explicit ImageInputs(int width) : width_(width) {}

  /// What it gives a span lasts until the next call for the same sequence.
  void give(plan::Span& span, const PromptImages& images);

 private:
  struct Given {
    std::vector<float> rows;
    std::vector<float> is_text;
    std::vector<plan::Coordinates> coordinates;
    std::array<plan::InputRows, 2> inputs;
  };

  int width_;
  std::map<int, Given> given_;  // By sequence.
};

}  // namespace norma::engine

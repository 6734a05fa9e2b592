#pragma once

// llama.cpp's file of a base model's predictions. After "_logits_" come three int32 (the chunks' size, the
// vocabulary's size and the number of chunks), the tokens, and a record for each scored token.

#include <filesystem>
#include <span>
#include <vector>

#include "base/mapped_file.h"
#include "base/output_file.h"
#include "measure/chunks.h"

namespace norma::measure {

/// The first half of a chunk is only context. Each position after it but the last predicts a scored token.
inline int scored_per_chunk(int size) { return size - 1 - size / 2; }

/// A record keeps log-probabilities down to this much below the largest.
constexpr float recorded_range = 16;

class PredictionWriter {
 public:
  PredictionWriter(const std::filesystem::path& path, const Chunks& chunks, int vocabulary_size);

  void append(std::span<const float> log_probabilities);
  void commit() { file_.commit(); }

 private:
  OutputFile file_;
  std::vector<uint16_t> record_;
};

class Predictions {
 public:
  explicit Predictions(const std::filesystem::path& path);

  const Chunks& chunks() const { return chunks_; }
  int vocabulary_size() const { return vocabulary_size_; }

  /// The log-probabilities for a scored token, counting through all chunks.
  void read(int64_t index, std::span<float> log_probabilities) const;

 private:
  MappedFile file_;
  Chunks chunks_;
  int vocabulary_size_;
  std::span<const std::byte> records_;
};

}  // namespace norma::measure

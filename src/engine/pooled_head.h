#pragma once

#include <vector>

#include "gguf/file.h"

namespace norma::engine {

/// The small layers that read a text's vector once it is pooled, which no plan can, as its rows are tokens.
class PooledHead {
 public:
  /// No layers: vectors of this width stay as they are.
  explicit PooledHead(int width) : width_(width) {}

  /// The Dense modules of sentence-transformers that the file has, if any.
  static PooledHead of_dense_modules(const gguf::File& file, int width);

  /// A decoder's score: its logit for "yes" less that for "no".
  static PooledHead of_yes_or_no(const gguf::File& file, int width);

  int width() const { return width_; }

  /// Takes and gives vectors end to end.
  std::vector<float> apply(std::vector<float> rows) const;

 private:
  struct Layer {
    std::vector<float> weights;  // A row for each input.
    std::vector<float> bias;
    bool has_tanh = false;
  };

  void add(const gguf::File& file, const std::string& name);

  std::vector<Layer> layers_;
  int width_;
};

}  // namespace norma::engine

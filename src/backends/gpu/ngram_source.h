#pragma once

#include <span>
#include <vector>

#include "plan/batch.h"

namespace norma::gpu {

/// Makes an EmbedNgrams' rows on the host, where its table and its sequences' last tokens are.
class NgramSource {
 public:
  /// The op and the file, which may be null, outlive it.
  NgramSource(const plan::EmbedNgrams& op, const gguf::File* file, int sequences)
      : op_(&op), file_(file), states_(sequences, plan::Floats(op.heads.size() * remembered())) {}

  /// Takes the sequences through all of a batch's rows.
  void advance(std::span<const plan::Row> rows);

  /// For one of those rows. Several threads may call it.
  void fill(size_t index, std::span<float> out) const;

  const plan::Floats& state(int sequence) const { return states_[sequence]; }
  plan::Floats& state(int sequence) { return states_[sequence]; }

 private:
  size_t remembered() const { return op_->multipliers.size() - 1; }

  const plan::EmbedNgrams* op_;
  const gguf::File* file_;
  std::vector<plan::Floats> states_;
  std::vector<int> table_rows_;  // By row of the batch, and by head.
};

}  // namespace norma::gpu

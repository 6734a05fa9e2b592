#pragma once

// EmbedNgrams on the host, which is where its table stays whichever device runs the plan.

#include "plan/batch.h"

namespace norma::plan {

/// The row of the table that a head reads for a token. `earlier` is that head's memory of the sequence's last
/// `head.length - 1` tokens, which it brings up to date.
int next_ngram_row(const EmbedNgrams& op, const EmbedNgrams::Head& head, const Row& row, float* earlier);

/// `spare` has room for a row as it is stored. With no `file`, the table is simply in memory.
void read_ngram_row(const Matrix& table, const gguf::File* file, int index, std::byte* spare, float* out);

}  // namespace norma::plan

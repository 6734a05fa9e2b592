#pragma once

// Embeddings of the last few tokens, which a layer recalls into its residual streams.

#include "blocks/linear.h"

namespace norma::blocks {

/// The hashes of the "ple." keys, with no boundary yet. The layers that recall share one table, and the keys
/// list each one's hashes in turn.
plan::EmbedNgrams ngram_hashes(Builder b, int turn = 0);

/// How far each stream takes what is recalled, from 0 to 1, given its query times its key.
Value recall_gates(Value products, int streams);

}  // namespace norma::blocks

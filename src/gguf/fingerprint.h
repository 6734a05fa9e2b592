#pragma once

#include "gguf/file.h"

namespace norma::gguf {

/// Tells files apart by the first bytes of each tensor, as hashing all of one would take minutes.
uint64_t fingerprint_of(const File& file);

}  // namespace norma::gguf

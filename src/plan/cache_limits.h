#pragma once

// Apart from footprint.h, as kernels may include no header that throws.

namespace norma::plan {

/// The largest head that may be cached in 4 bits.
constexpr int max_nibble_head = 1024;

}  // namespace norma::plan

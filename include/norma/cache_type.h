#pragma once

namespace norma {

/// How keys or values are cached: in 16, 32, about 8 or about 4 bits. The names are llama.cpp's, and the
/// encoding is each back end's own.
enum class CacheType { F16, F32, Q8_0, Q4_0 };

}  // namespace norma

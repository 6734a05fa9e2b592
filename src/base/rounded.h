#pragma once

// C libraries differ in the last bit of expf() and its kin. Worked out in double and then rounded, the result
// is the same with all of them, but for about one argument in a billion.

#include <cmath>

namespace norma::rounded {

inline float exp(float x) { return static_cast<float>(std::exp(double{x})); }
inline float log(float x) { return static_cast<float>(std::log(double{x})); }
inline float log1p(float x) { return static_cast<float>(std::log1p(double{x})); }
inline float pow(float x, float y) { return static_cast<float>(std::pow(double{x}, double{y})); }

}  // namespace norma::rounded

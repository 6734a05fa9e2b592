#pragma once

namespace norma::cuda {

/// Throws an Error. It is in a file of its own since nvcc cannot compile fmt 9.
[[noreturn]] void fail_to(const char* action, const char* reason);

}  // namespace norma::cuda

#pragma once

#include <string_view>

namespace norma::os {

/// A function of a module that comes with the program: beside it, or in ../lib/norma. The module stays
/// loaded. An Error says why it cannot be, as when a library that it needs is missing. Only Linux has this.
void* module_function(std::string_view module, const char* name);

}  // namespace norma::os

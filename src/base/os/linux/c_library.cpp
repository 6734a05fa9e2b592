#include "base/os/c_library.h"

#include <cstring>

namespace norma::os {

size_t find_bytes(std::string_view text, std::string_view wanted) {
  const void* found = ::memmem(text.data(), text.size(), wanted.data(), wanted.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

}  // namespace norma::os

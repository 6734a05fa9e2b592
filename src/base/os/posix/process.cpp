#include "base/os/process.h"

#include <unistd.h>

#include <cstdlib>

namespace norma::os {

int process_id() { return ::getpid(); }

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace norma::os

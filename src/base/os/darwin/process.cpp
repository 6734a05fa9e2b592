#include "base/os/process.h"

#include <crt_externs.h>
#include <mach-o/dyld.h>
#include <pthread.h>
#include <pthread/qos.h>

namespace norma::os {

std::vector<std::string> start_command(int count, char** words) {
  // Threads inherit this class, which keeps them on the performance cores while any is free.
  ::pthread_set_qos_class_self_np(QOS_CLASS_USER_INITIATED, 0);
  return {words + 1, words + count};
}

std::filesystem::path program_file() {
  uint32_t size = 0;
  ::_NSGetExecutablePath(nullptr, &size);
  std::vector<char> path(size);
  ::_NSGetExecutablePath(path.data(), &size);
  return path.data();
}

std::vector<std::string> environment() {
  std::vector<std::string> entries;
  for (char** entry = *::_NSGetEnviron(); *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

}  // namespace norma::os

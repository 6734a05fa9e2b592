#include "base/os/file.h"
#include "base/os/process.h"

namespace norma::os {

std::string program_stamp() {
  const File program(program_file(), File::Mode::read);
  const std::optional<File::Status> status = program.status();
  if (!status) program.fail_to("read");
  return std::to_string(status->size) + " " + std::to_string(status->changed);
}

}  // namespace norma::os

// macOS has none.

#include "base/os/file.h"

namespace norma::os {

bool allows_unnamed_files(const std::filesystem::path& /*folder*/) { return false; }
std::filesystem::path File::private_path() const { return {}; }
bool File::link_as(const std::filesystem::path& /*path*/) const { return false; }

}  // namespace norma::os

#pragma once

#include <string>
#include <string_view>

namespace norma {

/// Text from a file or a server, fit for a one-line message: control characters are escaped, and text of
/// more than `limit` bytes is cut short with "...".
std::string printable(std::string_view text, size_t limit = 100);

}  // namespace norma

#pragma once

#include <string>
#include <string_view>

namespace norma {

/// A text file's contents with no byte-order mark, and with LF for CRLF. If it has no LF, CR ends its lines.
std::string as_typed(std::string_view saved);

}  // namespace norma

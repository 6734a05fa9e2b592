#include "base/printable.h"

#include <fmt/core.h>

namespace norma {

std::string printable(std::string_view text, size_t limit) {
  const bool too_long = text.size() > limit;
  while (too_long && limit > 0 && (text[limit] & 0xC0) == 0x80) --limit;  // Keeps characters whole.

  std::string line;
  for (const unsigned char c : text.substr(0, limit)) {
    if (c == '\n') {
      line += "\\n";
    } else if (c < 0x20 || c == 0x7F) {
      line += fmt::format("\\x{:02x}", c);
    } else {
      line += static_cast<char>(c);
    }
  }
  return too_long ? line + "..." : line;
}

}  // namespace norma

#include "base/saved_text.h"

#include <algorithm>

namespace norma {

std::string as_typed(std::string_view saved) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (saved.starts_with(byte_order_mark)) saved.remove_prefix(byte_order_mark.size());
  std::string text;
  for (; !saved.empty(); saved.remove_prefix(1)) {
    if (!saved.starts_with("\r\n")) text += saved.front();
  }
  if (text.find('\n') == text.npos) std::ranges::replace(text, '\r', '\n');
  return text;
}

}  // namespace norma

#include "base/json_floats.h"

#include <charconv>

namespace norma {

std::string json_array_of(std::span<const float> values) {
  std::string text = "[";
  for (const float value : values) {
    char digits[24];
    if (text.size() > 1) text += ',';
    text.append(digits, std::to_chars(digits, std::end(digits), value).ptr);
  }
  text += ']';
  return text;
}

}  // namespace norma

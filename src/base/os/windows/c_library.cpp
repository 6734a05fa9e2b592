#include "base/os/c_library.h"

#include <algorithm>

#include "base/error.h"

namespace norma::os {
namespace {

/// Of one conversion. Windows' strftime() has only those of C89.
std::string converted(char letter, const std::tm& time) {
  const int year = 1900 + time.tm_year;
  switch (letter) {
    case 'C':
      return fmt::format("{:02}", year / 100);
    case 'D':
      return format_time("%m/%d/%y", time);
    case 'e':
      return fmt::format("{:2}", time.tm_mday);
    case 'F':
      return format_time("%Y-%m-%d", time);
    case 'h':
      return converted('b', time);
    case 'n':
      return "\n";
    case 'r':
      return format_time("%I:%M:%S %p", time);
    case 'R':
      return format_time("%H:%M", time);
    case 't':
      return "\t";
    case 'T':
      return format_time("%H:%M:%S", time);
    case 'u':
      return std::to_string((time.tm_wday + 6) % 7 + 1);
    default:
      const char format[] = {'%', letter, '\0'};
      if (std::string_view("aAbBcdHIjmMpSUwWxXyYzZ%").find(letter) == std::string_view::npos) return format;
      char text[128];
      return {text, std::strftime(text, sizeof text, format, &time)};
  }
}

}  // namespace

std::tm local_time(std::time_t time) {
  std::tm parts{};
  ::localtime_s(&parts, &time);
  return parts;
}

std::tm utc_time(std::time_t time) {
  std::tm parts{};
  ::gmtime_s(&parts, &time);
  return parts;
}

std::string format_time(const std::string& format, const std::tm& time) {
  std::string text;
  for (size_t i = 0; i < format.size(); ++i) {
    if (format[i] != '%' || i + 1 == format.size()) {
      text += format[i];
    } else if (format[++i] == '-' && i + 1 < format.size()) {
      const std::string padded = converted(format[++i], time);
      if (!padded.empty()) text += padded.substr(std::min(padded.find_first_not_of("0 "), padded.size() - 1));
    } else {
      text += converted(format[i], time);
    }
  }
  return text;
}

}  // namespace norma::os

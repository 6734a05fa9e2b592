#include "base/os/c_library.h"

namespace norma::os {

std::tm local_time(std::time_t time) {
  std::tm parts{};
  ::localtime_r(&time, &parts);
  return parts;
}

std::tm utc_time(std::time_t time) {
  std::tm parts{};
  ::gmtime_r(&time, &parts);
  return parts;
}

std::string format_time(const std::string& format, const std::tm& time) {
  std::string text(1024 + 4 * format.size(), '\0');
  text.resize(std::strftime(text.data(), text.size(), format.c_str(), &time));
  return text;
}

}  // namespace norma::os

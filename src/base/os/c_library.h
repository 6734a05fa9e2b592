#pragma once

// What each system's C library has in a form of its own.

#include <cstddef>
#include <ctime>
#include <string>
#include <string_view>

namespace norma::os {

/// Unlike std::localtime() and std::gmtime(), these may be called on any thread.
std::tm local_time(std::time_t time);
std::tm utc_time(std::time_t time);

/// std::strftime(), with the conversions of C99 and the likes of "%-d". Empty if the text would be very long.
std::string format_time(const std::string& format, const std::tm& time);

/// Like text.find(wanted), but in linear time.
size_t find_bytes(std::string_view text, std::string_view wanted);

}  // namespace norma::os

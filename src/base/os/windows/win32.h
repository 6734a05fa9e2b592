#pragma once

// Windows' API, and the conversions between its habits and norma's.

#include <windows.h>

#include <string>
#include <string_view>

namespace norma::os {

/// What is not valid becomes U+FFFD.
std::wstring to_utf16(std::string_view text);
std::string to_utf8(std::wstring_view text);

/// Of a descriptor of the C library.
HANDLE handle_of(int descriptor);

/// Of an open file. Empty on failure.
std::wstring path_of(HANDLE file);

/// Sets errno from GetLastError().
void set_errno();

/// For functions that fill a buffer, or else return how large it must be. Empty on failure.
std::wstring text_from(auto fill) {
  for (std::wstring text(MAX_PATH, L'\0');;) {
    const size_t size = fill(text.data(), static_cast<DWORD>(text.size()));
    const bool has_fitted = size < text.size();
    text.resize(has_fitted ? size : 2 * size);
    if (has_fitted) return text;
  }
}

}  // namespace norma::os

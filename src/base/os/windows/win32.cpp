#include "base/os/windows/win32.h"

#include <io.h>

#include <cerrno>
#include <system_error>

namespace norma::os {

std::wstring to_utf16(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  wide.resize(::MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string to_utf8(std::wstring_view text) {
  std::string bytes(3 * text.size(), '\0');
  const int size = static_cast<int>(text.size());
  bytes.resize(
      ::WideCharToMultiByte(CP_UTF8, 0, text.data(), size, bytes.data(), 3 * size, nullptr, nullptr));
  return bytes;
}

HANDLE handle_of(int descriptor) { return reinterpret_cast<HANDLE>(::_get_osfhandle(descriptor)); }

std::wstring path_of(HANDLE file) {
  return text_from([&](wchar_t* text, DWORD size) {
    return ::GetFinalPathNameByHandleW(file, text, size, VOLUME_NAME_DOS);
  });
}

void set_errno() {
  const DWORD code = ::GetLastError();
  const std::error_condition condition =
      std::system_category().default_error_condition(static_cast<int>(code));
  errno = code == ERROR_OPERATION_ABORTED                      ? EINTR
          : code == ERROR_NO_DATA || code == ERROR_BROKEN_PIPE ? EPIPE
          : condition.category() == std::generic_category()    ? condition.value()
                                                               : EIO;
}

}  // namespace norma::os

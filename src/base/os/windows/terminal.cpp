// A console takes and gives UTF-16, whatever its code page. Files and pipes are bytes.

#include "base/os/terminal.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <string>

#include "base/os/windows/win32.h"

namespace norma::os {
namespace {

constexpr wchar_t control_d = 4;
constexpr wchar_t control_z = 26;

/// What the console has given, and no caller has had room for. There is one console.
std::string unread_of_console;

/// A line, which the console lets the user edit. Empty at the end of input.
std::optional<std::string> read_console(HANDLE console) {
  std::wstring line;
  do {  // A pair of surrogates may come in two parts.
    wchar_t part[8192];
    DWORD count = 0;
    CONSOLE_READCONSOLE_CONTROL control{.nLength = sizeof control, .dwCtrlWakeupMask = 1 << control_d};
    if (!::ReadConsoleW(console, part, std::size(part), &count, &control)) {
      set_errno();
      return std::nullopt;
    }
    if (count == 0) {  // Ctrl-C.
      errno = EINTR;
      return std::nullopt;
    }
    line.append(part, count);
  } while (IS_HIGH_SURROGATE(line.back()));
  if (line.front() == control_z) return "";
  return to_utf8(line.substr(0, line.find(control_d)));
}

/// A console's queue also has the releases of keys, and news of its window.
bool has_typing(HANDLE console) {
  INPUT_RECORD events[64];
  DWORD count = 0;
  if (!unread_of_console.empty() || !::PeekConsoleInputW(console, events, std::size(events), &count))
    return true;
  return std::any_of(events, events + count, [](const INPUT_RECORD& event) {
    return event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown &&
           event.Event.KeyEvent.uChar.UnicodeChar != 0;
  });
}

bool is_ready(int descriptor) {
  const HANDLE handle = handle_of(descriptor);
  if (is_terminal(descriptor)) return has_typing(handle);
  DWORD waiting = 0;  // Peeking fails at a pipe's end, and on what is no pipe.
  return !::PeekNamedPipe(handle, nullptr, 0, nullptr, &waiting, nullptr) || waiting > 0;
}

}  // namespace

std::filesystem::path path_of_standard_input() {
  const HANDLE input = handle_of(standard_input);
  if (::GetFileType(input) != FILE_TYPE_DISK) return {};
  return path_of(input);
}

std::string_view null_device() { return "NUL"; }

bool names_standard_input(std::string_view path) {
  return path == "/dev/stdin";
}  // As in scripts for Git Bash.

bool is_terminal(int descriptor) {
  DWORD mode = 0;
  return ::GetConsoleMode(handle_of(descriptor), &mode) != 0;
}

bool is_readable(int descriptor) { return ::GetFileType(handle_of(descriptor)) != FILE_TYPE_UNKNOWN; }

/// Nothing signals that an anonymous pipe has bytes.
bool is_ready_within(int descriptor, int milliseconds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
  while (!is_ready(descriptor)) {
    if (milliseconds >= 0 && std::chrono::steady_clock::now() >= end) return false;
    ::Sleep(1);
  }
  return true;
}

std::optional<size_t> read_some(int descriptor, std::span<char> to) {
  if (is_terminal(descriptor)) {
    if (unread_of_console.empty()) {
      const std::optional<std::string> line = read_console(handle_of(descriptor));
      if (!line) return std::nullopt;
      unread_of_console = *line;
    }
    const size_t count = unread_of_console.copy(to.data(), to.size());
    unread_of_console.erase(0, count);
    return count;
  }
  DWORD count = 0;
  if (::ReadFile(handle_of(descriptor), to.data(), static_cast<DWORD>(to.size()), &count, nullptr))
    return count;
  if (::GetLastError() == ERROR_BROKEN_PIPE || ::GetLastError() == ERROR_HANDLE_EOF) return 0;
  set_errno();
  return std::nullopt;
}

bool write_all(int descriptor, std::string_view text) {
  const auto write_with = [&](auto write, auto units) {
    for (DWORD count = 0; !units.empty(); units.remove_prefix(count)) {
      const auto size = static_cast<DWORD>(std::min<size_t>(units.size(), 1 << 30));
      if (!write(handle_of(descriptor), units.data(), size, &count, nullptr)) {
        set_errno();
        return false;
      }
    }
    return true;
  };
  if (is_terminal(descriptor)) return write_with(::WriteConsoleW, std::wstring_view(to_utf16(text)));
  return write_with(::WriteFile, text);
}

}  // namespace norma::os

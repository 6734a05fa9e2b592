#include "base/os/process.h"

#include <fcntl.h>
#include <io.h>

#include <cwchar>

#include "base/os/terminal.h"
#include "base/os/windows/win32.h"

// It needs windows.h.
#include <shellapi.h>

namespace norma::os {

/// What main() got has lost the characters that the system's code page lacks.
std::vector<std::string> start_command(int count, char** /*words*/) {
  for (const int stream : {standard_input, standard_output, standard_error}) {
    ::_setmode(stream, _O_BINARY);
    DWORD mode = 0;
    if (stream != standard_input && ::GetConsoleMode(handle_of(stream), &mode))
      ::SetConsoleMode(handle_of(stream),
                       mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  wchar_t** words = ::CommandLineToArgvW(::GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int i = 1; words != nullptr && i < count; ++i) arguments.push_back(to_utf8(words[i]));
  ::LocalFree(words);
  return arguments;
}

int process_id() { return static_cast<int>(::GetCurrentProcessId()); }

std::filesystem::path program_file() {
  return text_from([](wchar_t* text, DWORD size) { return ::GetModuleFileNameW(nullptr, text, size); });
}

std::string variable(const char* name) {
  const std::wstring wide = to_utf16(name);
  return to_utf8(text_from(
      [&](wchar_t* text, DWORD size) { return ::GetEnvironmentVariableW(wide.c_str(), text, size); }));
}

std::vector<std::string> environment() {
  wchar_t* block = ::GetEnvironmentStringsW();
  std::vector<std::string> entries;
  for (const wchar_t* entry = block; entry != nullptr && *entry != 0; entry += std::wcslen(entry) + 1)
    entries.push_back(to_utf8(entry));
  ::FreeEnvironmentStringsW(block);
  return entries;
}

}  // namespace norma::os

// For builds without libedit, which leave the editing to the terminal. Windows' console also keeps a history.

#include <cerrno>

#include "base/os/terminal.h"
#include "cli/io/console.h"
#include "cli/io/line_editor.h"

namespace norma::cli {
namespace {

/// Only the lines of a paste follow each other so soon.
constexpr int paste_milliseconds = 20;

/// Whether more of the message follows the line that it ends with. A backslash that says so is dropped.
bool continues(std::string& message) {
  if (os::is_ready_within(os::standard_input, paste_milliseconds)) return true;
  if (!message.ends_with("\\\n")) return false;
  message.erase(message.size() - 2, 1);
  return true;
}

}  // namespace

struct LineEditor::State {};

LineEditor::LineEditor() = default;
LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read() {
  write_aside("> ");
  std::string message;
  while (true) {
    char bytes[4096];
    const std::optional<size_t> count = os::read_some(os::standard_input, bytes);
    if (count.value_or(0) == 0) {
      const bool was_interrupted = !count && errno == EINTR;
      write_aside("\n");
      return was_interrupted ? std::optional("") : std::nullopt;
    }
    for (const char byte : std::string_view(bytes, *count)) {
      if (byte != '\r') message += byte;
    }
    if (message.ends_with('\n') && !continues(message)) break;
  }
  message.erase(message.find_last_not_of('\n') + 1);
  return message;
}

}  // namespace norma::cli

#include "cli/io/input.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <system_error>

#include "base/error.h"
#include "base/os/file.h"
#include "base/os/paths.h"
#include "base/os/terminal.h"
#include "base/printable.h"
#include "base/saved_text.h"
#include "cli/io/console.h"
#include "text/utf8.h"

namespace norma::cli {
namespace {

constexpr size_t most_setting_bytes = 64 << 20;

std::string name_of_input(const std::string& path) {
  return path == "-" ? "the input" : fmt::format("'{}'", printable(path));
}

std::string without_last_breaks(std::string text) {
  text.erase(text.find_last_not_of('\n') + 1);
  return text;
}

/// After a read has failed, returns once it is worth another try. The parent may have made a pipe
/// non-blocking.
void await_or_fail(int descriptor, const std::string& path) {
  if (errno != EAGAIN && errno != EINTR)
    fail("cannot read {}: {}", name_of_input(path), std::generic_category().message(errno));
  os::is_ready_within(descriptor, -1);
}

/// Says once why nothing is happening, as a parent may leave a pipe open and never write to it.
class WaitNotice {
 public:
  void before_reading(int descriptor, const std::string& path) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(due_ - Clock::now());
    if (is_given_ || os::is_ready_within(descriptor, std::max(static_cast<int>(left.count()), 0))) return;
    is_given_ = true;
    report(path != "-" ? fmt::format("norma: waiting for the end of {}", name_of_input(path))
           : os::is_terminal(descriptor)
               ? "norma: waiting for the end of standard input, which Ctrl-D gives"
               : fmt::format("norma: waiting for the end of standard input; if there is none, add <{}",
                             os::null_device()));
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point due_ = Clock::now() + std::chrono::seconds(1);
  bool is_given_ = false;
};

int next_input_byte() {
  int byte = 0;
  while ((byte = std::getchar()) == EOF && std::ferror(stdin) != 0 && input_is_readable()) {
    await_or_fail(os::standard_input, "-");
    std::clearerr(stdin);
  }
  return byte;
}

}  // namespace

std::string read_input(const std::string& path, size_t most_bytes) {
  std::optional<os::File> file;
  // Opened anew, a file that the shell has redirected would be there to read a second time.
  if (path != "-" && !os::names_standard_input(path)) file.emplace(path, os::File::Mode::read);
  const auto check_size = [&](size_t bytes) {
    if (bytes > most_bytes) fail("{} is longer than {} MiB", name_of_input(path), most_bytes >> 20);
  };
  if (const auto status = file ? file->status() : std::nullopt) check_size(status->size);
  std::string text;
  char buffer[1 << 16];
  const int descriptor = file ? file->descriptor() : os::standard_input;
  for (WaitNotice notice;;) {
    notice.before_reading(descriptor, path);
    const std::optional<size_t> count = os::read_some(descriptor, buffer);
    if (count == 0) return text;
    if (!count) {
      await_or_fail(descriptor, path);
    } else {
      text.append(buffer, *count);
      check_size(text.size());
    }
  }
}

bool input_is_readable() { return os::is_readable(os::standard_input); }

std::string read_text(const std::string& path, size_t most_bytes) {
  return checked_utf8(as_typed(read_input(path, most_bytes)), name_of_input(path));
}

std::string read_setting(const std::string& path) { return read_text(path, most_setting_bytes); }
std::string read_prompt(const std::string& path) { return without_last_breaks(read_setting(path)); }

std::optional<std::string> read_line() {
  std::string line;
  for (int byte = 0; !line.ends_with('\n') && (byte = next_input_byte()) != EOF;) {
    line += static_cast<char>(byte);
    if (line.size() > most_setting_bytes)
      fail("a line of the input is longer than {} MiB", most_setting_bytes >> 20);
  }
  if (line.empty()) return std::nullopt;
  return without_last_breaks(checked_utf8(as_typed(line), "the input"));
}

std::string checked_utf8(std::string text, std::string_view source) {
  const size_t valid = std::min(text::valid_utf8_prefix(text), text.find('\0'));
  if (valid < text.size()) fail("{} is not UTF-8 text, from byte {}", source, valid);
  return text;
}

std::string typed_path(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  if (text.size() >= 2 && (text.front() == '\'' || text.front() == '"') && text.back() == text.front())
    return std::string(text.substr(1, text.size() - 2));
  constexpr bool has_escapes = std::filesystem::path::preferred_separator != '\\';
  std::string path = text.starts_with("~/") ? os::home_folder().string() : "";
  for (size_t i = text.starts_with("~/") ? 1 : 0; i < text.size(); ++i) {
    if (has_escapes && text[i] == '\\' && i + 1 < text.size()) ++i;
    path += text[i];
  }
  return path;
}

std::string unescaped(std::string_view text) {
  constexpr std::string_view letters = "nrt\\'\"";
  constexpr std::string_view meanings = "\n\r\t\\'\"";
  std::string plain;
  while (!text.empty()) {
    size_t length = 1;
    auto byte = static_cast<unsigned char>(text[0]);
    if (byte == '\\' && text.size() > 1 && letters.find(text[1]) != std::string_view::npos) {
      byte = meanings[letters.find(text[1])];
      length = 2;
    } else if (unsigned char code = 0;
               text.starts_with("\\x") && text.size() >= 4 &&
               std::from_chars(&text[2], text.data() + 4, code, 16).ptr == text.data() + 4) {
      byte = code;
      length = 4;
    }
    plain += static_cast<char>(byte);
    text.remove_prefix(length);
  }
  return plain;
}

}  // namespace norma::cli

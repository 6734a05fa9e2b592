#include "cli/io/console.h"

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/os/terminal.h"
#include "base/printable.h"

namespace norma::cli {
namespace {

bool is_watched() { return os::is_terminal(os::standard_error); }
std::string_view clear_line() { return is_watched() ? "\r\033[K" : ""; }

class ProgressBar {
 public:
  void operator()(const Progress& progress) {
    if (progress.total == 0) return report(printable(progress.task));
    const auto percent = static_cast<int>(100 * progress.done / progress.total);
    const int stage = is_watched() ? percent : percent / 10;
    if (progress.task == task_ && stage == stage_) return;
    task_ = progress.task;
    stage_ = stage;
    const double megabytes = static_cast<double>(progress.total) / 1e6;
    write_aside(fmt::format("{}{} [{:<20}] {:3}%{}{}", clear_line(), printable(task_, 40),
                            std::string(percent / 5, '#'), percent,
                            megabytes < 0.1 ? "" : fmt::format(" of {:.1f} MB", megabytes),
                            is_watched() && percent < 100 ? "" : "\n"));
  }

 private:
  std::string task_;
  int stage_ = -1;
};

}  // namespace

void write_answer(std::string_view text) {
  if (!os::write_all(os::standard_output, text)) {
    fail("cannot write the answer: {}", std::generic_category().message(errno));
  }
}

void write_aside(std::string_view text) { os::write_all(os::standard_error, text); }

void report(std::string_view line) { write_aside(fmt::format("{}{}\n", clear_line(), line)); }

void report_notice(std::string_view notice) { report(fmt::format("norma: {}", notice)); }

ProgressCallback progress_bar() { return ProgressBar{}; }

}  // namespace norma::cli

#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace norma::os {

/// A command calls this first, with what main() got. It readies the standard streams, and returns the
/// arguments that follow the program's name.
std::vector<std::string> start_command(int count, char** words);

int process_id();

/// Where the file of the program that is running can be opened.
std::filesystem::path program_file();

/// Differs between builds of the program that is running.
std::string program_stamp();

/// The value of an environment variable, or "". Like all text that comes through here, it is UTF-8.
std::string variable(const char* name);

/// Each is "NAME=value".
std::vector<std::string> environment();

/// The file of a shared library, if this process has loaded it.
std::optional<std::filesystem::path> loaded_library(const char* name);

/// From now on, this process is killed when its parent ends.
void end_with_parent();

/// A program that is run from memory, with a pipe for its standard output.
class Child {
 public:
  /// `program` is the bytes of its file. Throws a std::system_error if it cannot start.
  Child(std::string name, std::string_view program);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// Kills it, and waits up to ten seconds for its end, which a driver that is stuck may never allow.
  ~Child();

  bool has_ended();

  /// That ended it, or 0.
  int signal() const;

  /// Nothing if the child ends first, or takes longer.
  std::optional<std::string> next_line(std::chrono::milliseconds patience);

 private:
  /// A descriptor, which is closed on destruction.
  struct Owned {
    int number = -1;

    Owned() = default;
    Owned(const Owned&) = delete;
    Owned& operator=(const Owned&) = delete;
    ~Owned();
  };

  bool read_more();

  Owned output_;
  std::string unread_;
  int id_ = 0;
  int status_ = 0;
  bool has_ended_ = false;
};

}  // namespace norma::os

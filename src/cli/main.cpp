#include "base/os/process.h"
#include "cli/commands/commands.h"

int main(int count, char** words) {
  std::vector<std::string> texts = norma::os::start_command(count, words);
  std::vector<char*> arguments;
  arguments.reserve(texts.size());
  for (std::string& text : texts) arguments.push_back(text.data());
  return norma::cli::run_command(arguments);
}

// fuzzer FILE...: runs a target on each file, and prints "accepted" or why it was refused.

#include <cstdio>
#include <span>

#include "base/mapped_file.h"
#include "base/printable.h"
#include "fuzz/targets.h"

int main(int count, char** arguments) try {
  const norma::fuzz::Target target = norma::fuzz::chosen_target();
  for (const char* path : std::span(arguments, count).subspan(1)) {
    try {
      target(norma::MappedFile(path).text());
      std::puts("accepted");
    } catch (const norma::Error& error) {
      std::puts(norma::printable(error.what(), 1000).c_str());
    }
  }
} catch (const std::exception& fault) {
  std::fprintf(stderr, "fault: %s\n", fault.what());
  return 1;
}

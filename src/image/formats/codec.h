#pragma once

#include <csetjmp>
#include <string_view>

#include "base/error.h"
#include "image/orientation.h"

namespace norma::image {

struct Header {
  Size size;  // As stored.
  Orientation orientation = {};
};

/// Reads one format through its library. An Error says what is wrong with the file, but does not name it.
struct Codec {
  Header (*read_header)(std::string_view file);

  /// Only for a file whose size has been checked.
  Pixels (*decode)(std::string_view file);
};

extern const Codec jpeg_codec;
extern const Codec png_codec;
extern const Codec webp_codec;
extern const Codec gif_codec;

/// For a C library whose handler of errors may not return, and through which no exception may pass.
class Escape {
 public:
  /// A jump leaves `calls` without unwinding, so it may own nothing.
  void guard(auto calls) {
    if (setjmp(target_) != 0) fail("{}", message_);  // NOLINT(cert-err52-cpp)
    calls();
  }

  [[noreturn]] void jump(std::string_view message) {
    message_[message.copy(message_, sizeof message_ - 1)] = '\0';
    std::longjmp(target_, 1);  // NOLINT(cert-err52-cpp)
  }

 private:
  std::jmp_buf target_ = {};
  char message_[256] = {};
};

}  // namespace norma::image

#include "gguf/fingerprint.h"

#include <algorithm>

namespace norma::gguf {

uint64_t fingerprint_of(const File& file) {
  constexpr size_t bytes_of_each = 64;
  std::string sample(file.tensors().size() * bytes_of_each, '\0');
  auto* next = reinterpret_cast<std::byte*>(sample.data());
  for (const Tensor& tensor : file.tensors()) {
    file.read(tensor.data.first(std::min(tensor.data.size(), bytes_of_each)), next);
    next += bytes_of_each;
  }
  return std::hash<std::string>()(sample);
}

}  // namespace norma::gguf

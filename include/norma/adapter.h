#pragma once

#include <filesystem>

namespace norma {

/// A LoRA adapter in GGUF.
struct Adapter {
  std::filesystem::path path;
  float scale = 1;
};

}  // namespace norma

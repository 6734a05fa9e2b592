#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/progress.h"
#include "gguf/tensor.h"

namespace norma::convert {

struct Options {
  /// Of the matrices: F32, F16, BF16 or Q8_0.
  gguf::TensorType type = gguf::TensorType::Q8_0;
  /// The model's name. By default, the folder's.
  std::string name = {};
  ProgressCallback on_progress = {};
};

/// Writes a Hugging Face checkpoint as a GGUF file. What cannot be converted exactly is an Error that names
/// it, and leaves `output` as it was.
void convert_checkpoint(const std::filesystem::path& folder, const std::filesystem::path& output,
                        const Options& options = {});

/// Throws the Error that the checkpoint's config.json would cause. It needs no other file.
void check_configuration(const std::filesystem::path& folder);

/// The type called "f32", "f16", "bf16" or "q8_0", in either case. Another name is an Error.
gguf::TensorType output_type_named(std::string_view name);

/// Whether conversion would read the file with this path within a checkpoint's folder.
bool is_checkpoint_file(std::string_view path);

}  // namespace norma::convert

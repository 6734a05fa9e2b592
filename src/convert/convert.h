#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "convert/encoding.h"
#include "convert/mix.h"

namespace norma::convert {

struct Options {
  /// By default, BF16 for a checkpoint in BF16, and otherwise F16.
  std::optional<Mix> mix = {};
  /// The model's name. By default, the folder's.
  std::string name = {};
  Effort effort = {};
};

/// Writes a Hugging Face checkpoint as a GGUF file. What cannot be converted exactly is an Error that names
/// it, and leaves `output` as it was.
void convert_checkpoint(const std::filesystem::path& folder, const std::filesystem::path& output,
                        const Options& options = {});

/// Throws any Error that the checkpoint's settings or tokenizer would cause. It needs no weights.
void check_settings(const std::filesystem::path& folder);

/// Whether conversion would read the file with this path in a checkpoint's folder, the model's weights aside.
bool is_settings_file(std::string_view path);

}  // namespace norma::convert

#pragma once

#include "convert/convert.h"

namespace norma::convert {

/// Whether a checkpoint has an image tower of a kind that can be converted.
bool has_tower(const std::filesystem::path& folder);

/// Writes that tower as the file that llama.cpp calls an mmproj, in F32, F16, BF16 or Q8_0.
void convert_tower(const std::filesystem::path& folder, const std::filesystem::path& output,
                   const Options& options = {});

}  // namespace norma::convert

#include "convert/sources.h"

#include <algorithm>

#include "convert/convert.h"

namespace norma::convert {

namespace fs = std::filesystem;

void check_output_is_no_input(const fs::path& folder, const fs::path& output) {
  const auto check = [&](const fs::path& below) {
    std::error_code ignored;  // A file that cannot be reached is not the same as another.
    for (const fs::directory_entry& entry : fs::directory_iterator(folder / below, ignored)) {
      const fs::path name = below / entry.path().filename();
      const bool is_input = is_settings_file(name.string()) || name.extension() == ".safetensors";
      if (is_input && fs::equivalent(entry, output, ignored))
        fail("cannot write '{}': it is part of the checkpoint", output.string());
    }
  };
  check("");
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable))
    check(entry.path().filename());
}

Mix natural_mix(const std::vector<SourceTensor>& sources) {
  const auto is_bf16_matrix = [](const SourceTensor& s) { return s.shape.size() > 1 && s.dtype == "BF16"; };
  return std::ranges::any_of(sources, is_bf16_matrix) ? Mix::BF16 : Mix::F16;
}

}  // namespace norma::convert

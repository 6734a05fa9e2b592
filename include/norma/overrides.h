#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

namespace norma {

/// Values by their full keys, such as "tokenizer.ggml.add_bos_token".
using KeyOverrides = std::map<std::string, std::variant<int64_t, float, bool, std::string>>;

enum class RopeScaling { None, Linear, Yarn };

/// What is read in place of a file's metadata. One that could have no effect on the model is an Error.
struct Overrides {
  KeyOverrides keys = {};

  // As llama.cpp's flags of these names, with 0 for the file's own. Unlike keys, the scale and the base do
  // not reach sliding-window layers that have a RoPE of their own.
  std::optional<RopeScaling> rope_scaling = {};
  float rope_scale = 0;
  float rope_freq_base = 0;
  int yarn_orig_ctx = 0;
};

}  // namespace norma

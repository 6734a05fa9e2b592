#pragma once

// Which type each tensor of a model is stored in.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "gguf/tensor.h"

namespace norma::convert {

/// A choice of types for a whole model, numbered as in "general.file_type".
enum class Mix : uint32_t {
  F32 = 0,
  F16 = 1,
  Q4_0 = 2,
  Q4_1 = 3,
  Q8_0 = 7,
  Q5_0 = 8,
  Q5_1 = 9,
  Q2_K = 10,
  Q3_K_S = 11,
  Q3_K_M = 12,
  Q3_K_L = 13,
  Q4_K_S = 14,
  Q4_K_M = 15,
  Q5_K_S = 16,
  Q5_K_M = 17,
  Q6_K = 18,
  Q2_K_S = 21,
  IQ4_NL = 25,
  IQ4_XS = 30,
  BF16 = 32,
};

/// Ignores case. "Q4_K" is Q4_K_M, and so on. Another name is an Error that lists the choices.
Mix mix_named(std::string_view name);

std::string_view name_of(Mix mix);

/// The type of most matrices.
gguf::TensorType main_type(Mix mix);

/// Ignores case. A name that is not of a type with an encoder is an Error.
gguf::TensorType encodable_type_named(std::string_view name);

struct Recipe {
  struct Override {
    std::string pattern;  // A regular expression, searched for in a matrix's name.
    gguf::TensorType type;
  };

  Mix mix;
  bool pure = false;  // No matrix gets more bits than the main type.
  bool keeps_output = false;
  bool has_importance = false;
  std::optional<gguf::TensorType> output_type = {};
  std::optional<gguf::TensorType> embedding_type = {};
  std::vector<Override> overrides = {};  // The first that matches counts.
};

inline bool is_quantized(gguf::TensorType type) { return gguf::info(type).block_values > 1; }

/// Vectors, norms, routers and the like are small and sensitive, and are never quantized.
bool is_quantizable(const gguf::Tensor& tensor);

/// Sets each matrix's type as llama-quantize would, so that a mix's name means the same size. An override
/// that matches no matrix is an Error.
void choose_types(std::span<gguf::Tensor> tensors, const gguf::Metadata& model, const Recipe& recipe);

/// Sets the keys that say how a file is quantized.
void label_with(gguf::Metadata& metadata, Mix mix);

}  // namespace norma::convert

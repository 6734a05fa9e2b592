#pragma once

#include <filesystem>

#include "plan/plan.h"

namespace norma::plan {

/// A LoRA adapter in GGUF.
struct Adapter {
  std::filesystem::path path;
  float scale = 1;
};

/// The plan in which each product W x that the adapter has factors for is W x + scale * alpha / rank * B A x.
/// The model's weights stay as they are. A tensor of the adapter that fits nothing is an Error that names it.
Plan adapted(Plan plan, const Adapter& adapter);

}  // namespace norma::plan

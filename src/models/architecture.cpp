#include "models/architecture.h"

#include <array>

#include "base/error.h"
#include "models/heads/draft_head.h"
#include "plan/passes.h"

namespace norma::models {

#define NORMA_ARCHITECTURE(id) extern const Architecture id;
#include "models/registry.inc"
#undef NORMA_ARCHITECTURE

std::span<const Architecture* const> architectures() {
  static constexpr std::array all{
#define NORMA_ARCHITECTURE(id) &(id),
#include "models/registry.inc"  // NOLINT(readability-duplicate-include)
#undef NORMA_ARCHITECTURE
  };
  return all;
}

const Architecture& architecture_named(std::string_view name) {
  for (const Architecture* architecture : architectures()) {
    if (architecture->name == name) return *architecture;
  }
  fail("unknown architecture '{}'; those that run are listed under \"Architectures\" in docs/models.md",
       name);
}

plan::Plan describe(std::shared_ptr<const gguf::File> file, int context, std::string_view output,
                    int image_width) {
  if (is_draft_head(*file))
    fail("the file is a draft head, and no model; give it with -md, beside its model");
  const auto name = file->metadata().get<std::string_view>("general.architecture");
  if (name == "clip")
    fail("the file is an image tower, and no model; give it with --mmproj, beside its model");
  const auto& architecture = architecture_named(name);
  if (file->metadata().contains("prism.hadamard.version")) {
    fail("the model has key 'prism.hadamard.version'; weights in a Hadamard basis are not supported");
  }
  return with_output(plan::Builder::record(std::move(file), context, architecture.describe, image_width),
                     output);
}

}  // namespace norma::models

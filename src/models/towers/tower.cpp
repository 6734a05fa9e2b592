#include "models/towers/tower.h"

#include <algorithm>
#include <cmath>

#include "base/printable.h"
#include "models/towers/kind.h"
#include "models/towers/parts.h"
#include "plan/passes.h"

namespace norma::models {

#define NORMA_TOWER(id) extern const TowerKind id;
#include "models/towers/registry.inc"
#undef NORMA_TOWER

std::span<const TowerKind* const> tower_kinds() {
  static constexpr std::array all{
#define NORMA_TOWER(id) &(id),
#include "models/towers/registry.inc"  // NOLINT(readability-duplicate-include)
#undef NORMA_TOWER
  };
  return all;
}

namespace {

const TowerKind& tower_kind_in(const gguf::Metadata& metadata) {
  const auto architecture = metadata.get<std::string_view>("general.architecture");
  if (architecture != "clip")
    fail("it is no image tower, but a model of architecture '{}'", printable(architecture));
  const auto type =
      metadata.get("clip.vision.projector_type", metadata.get<std::string_view>("clip.projector_type", ""));
  for (const TowerKind* kind : tower_kinds()) {
    if (kind->type == type) return *kind;
  }
  throw Tower::Unsupported(fmt::format("towers of type '{}' are not supported", printable(type)));
}

/// Leaves out a tower for sound. Older files swap the names of an FFN's two matrices, and misstate its width.
gguf::File in_standard_form(const gguf::File& stored) {
  gguf::Metadata metadata = stored.metadata();
  std::vector<gguf::Tensor> tensors(stored.tensors().begin(), stored.tensors().end());
  std::erase_if(
      tensors, [](const gguf::Tensor& t) { return t.name.starts_with("a.") || t.name.starts_with("mm.a."); });

  if (const gguf::Tensor* up = stored.find("v.blk.0.ffn_up.weight"); up != nullptr && up->shape.size() == 2) {
    const bool is_swapped = up->shape[0] != metadata.get<int>("clip.vision.embedding_length");
    metadata.set("clip.vision.feed_forward_length", up->shape[is_swapped ? 0 : 1]);
    for (gguf::Tensor& tensor : tensors) {
      if (is_swapped && !replace_part(tensor.name, ".ffn_up.", ".ffn_down."))
        replace_part(tensor.name, ".ffn_down.", ".ffn_up.");
    }
  }
  return stored.with(std::move(metadata), std::move(tensors), nullptr);
}

std::array<float, 3> for_each_colour(const gguf::Metadata& metadata, std::string_view key, float least) {
  const auto values = metadata.get<std::vector<float>>(key);
  if (values.size() < 3 ||
      !std::ranges::all_of(values, [=](float v) { return std::isfinite(v) && v >= least; }))
    fail("key '{}' must hold a number of at least {} for each colour", key, least);
  return {values[0], values[1], values[2]};
}

Processor processor_of(const TowerKind& kind, const gguf::Metadata& metadata, TokenLimits limits) {
  Processor processor = kind.processor({metadata, limits});
  processor.mean = for_each_colour(metadata, "clip.vision.image_mean", 0);
  processor.deviation = for_each_colour(metadata, "clip.vision.image_std", 1e-6f);
  const int64_t patches = int64_t{processor.most_tokens} * processor.merge * processor.merge;
  if (constexpr int most = 1 << 17;
      patches > most || patches * processor.patch * processor.patch > most << 10)
    fail("an image of {} tokens would be too large to encode; --image-max-tokens lowers that",
         processor.most_tokens);
  return processor;
}

}  // namespace

bool replace_part(std::string& name, std::string_view from, std::string_view to) {
  const size_t at = name.find(from);
  if (at != name.npos) name.replace(at, from.size(), to);
  return at != name.npos;
}

Tower::Tower(const gguf::File& stored, TokenLimits limits)
    : kind_(tower_kind_in(stored.metadata())),
      file_(std::make_shared<gguf::File>(in_standard_form(stored))),
      processor_(processor_of(kind_, file_->metadata(), limits)),
      width_(plans().projector.output_width()) {}

std::string_view Tower::type() const { return kind_.type; }

TowerPlans Tower::plans() const {
  std::optional<LearnedPositions> positions;
  plan::Plan both = while_unchanged(*file_, [&] {
    return plan::Builder::record_tower(file_, "clip.vision", [&](plan::Builder b) {
      return kind_.describe(Patches(b, processor_, positions));
    });
  });
  const std::vector<plan::Output> features(both.outputs.begin() + 1, both.outputs.end());
  TowerPlans plans{with_outputs(both, features), with_output(both, plan::port::result), std::move(positions)};
  plans.projector.context = processor_.most_tokens;
  plans.encoder.context = processor_.most_tokens * processor_.merge * processor_.merge;
  return plans;
}

}  // namespace norma::models

#pragma once

#include <filesystem>
#include <span>

#include "models/checkpoint.h"
#include "models/towers/tower.h"
#include "plan/builder.h"

namespace norma::models {

class Patches;

/// What a processor is made from. Keys are given without "clip.vision.".
struct TowerSettings {
  const gguf::Metadata& metadata;
  TokenLimits limits;

  /// A number from 1 to `most`. With no fallback, the file must have it.
  int size(std::string_view key, int most, std::optional<int> fallback = {}) const;

  int patch() const { return size("patch_size", 256); }

  /// In patches, the side of the square that is all a tower can take. Groups must fill it.
  int fixed_side(int merge) const;
};

/// What a tower's Mapping, which reads "vision_config", does not see.
struct TowerSources {
  Field config;
  Field processor;  // The image processor's settings.
  std::filesystem::path folder;
};

struct TowerCheckpoint {
  void (*map)(Mapping&, const TowerSources&);
  std::array<std::string_view, 6> classes;

  /// The modules that hold its tensors. Rules name a tensor from there on.
  std::array<std::string_view, 4> modules;

  /// The two frames' kernels become one, as llama.cpp wants them for this type.
  bool sums_frames = false;
};

struct TowerKind {
  std::string_view type;  // As in "clip.projector_type".
  Processor (*processor)(const TowerSettings&);

  /// Records the tower from pixels to rows.
  plan::Value (*describe)(const Patches&);

  TowerCheckpoint checkpoint;
};

std::span<const TowerKind* const> tower_kinds();

/// Changes the first `from` in a tensor's name, and says whether there was one.
bool replace_part(std::string& name, std::string_view from, std::string_view to);

}  // namespace norma::models

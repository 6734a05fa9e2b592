#pragma once

// Models from the Hugging Face hub, and the cache that keeps them.
//
// A model is named "owner/repo", "owner/repo:Q4_K_M" or "owner/repo:path/to/file.gguf".

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "norma/basics.h"

namespace norma::hub {

struct Settings {
  std::filesystem::path cache;
  std::string endpoint = "https://huggingface.co";
  std::string token = {};  // Sent to the endpoint alone.
  bool offline = false;
  ProgressCallback on_progress = {};

  /// Reads NORMA_CACHE (or else XDG_CACHE_HOME or HOME), HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE.
  static Settings from_environment();
};

/// The path of a model's GGUF file, or of its first shard. A cached model needs no network. Any other is
/// downloaded, and converted if the repository has only safetensors. `file`, if given, names the file.
std::filesystem::path resolve(const Settings& settings, std::string_view model, std::string_view file = {});

struct CachedModel {
  std::string name;
  std::filesystem::path path;
  uint64_t bytes;
  bool is_complete;  // Or else it is what a repository's unfinished downloads have left.
};

/// In order of repository.
std::vector<CachedModel> list(const Settings& settings);

/// Deletes a model, or all that is cached of "owner/repo". Returns how many bytes that freed.
uint64_t remove(const Settings& settings, std::string_view model);

}  // namespace norma::hub

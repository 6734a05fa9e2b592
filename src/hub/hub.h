#pragma once

// Models from the Hugging Face hub, and the cache that keeps them.
//
// A model is named "owner/repo", "owner/repo:Q4_K_M" or "owner/repo:path/to/file.gguf". The repository
// may have "@revision" after it. An address on the hub's site is a name too.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "norma/basics.h"

namespace norma::hub {

/// The authorities to trust. If neither is given, they are the system's.
struct Certificates {
  std::filesystem::path file = {};
  std::filesystem::path folder = {};
};

struct Settings {
  std::filesystem::path cache;
  std::string endpoint = "https://huggingface.co";
  std::string token = {};  // Sent to the endpoint alone.
  std::string token_source =
      {};  // For messages: the variable or file that gave the token, or that withheld it.
  Certificates certificates = {};
  bool offline = false;
  ProgressCallback on_progress = {};
  // Other programs' models, which are only read.
  std::filesystem::path huggingface_cache = {};
  std::filesystem::path ollama_store = {};

  /// Reads NORMA_CACHE, OLLAMA_MODELS, and the variables and the stored token that huggingface_hub reads.
  static Settings from_environment();
};

/// The path of a model's GGUF file, or of its first shard. A cached model needs no network, unless it must be
/// mended. Any other is downloaded, and converted if the repository has only safetensors. `file`, if given,
/// names the file.
std::filesystem::path resolve(const Settings& settings, std::string_view model, std::string_view file = {});

/// When a model's image tower is fetched: never, whenever the model itself is, or whenever it is missing.
enum class Tower { None, WithModel, Needed };

/// What is wanted beside a model.
struct Companions {
  Tower tower = Tower::None;
  bool draft_head = false;  // It is fetched whenever the model itself is. A failure leaves it out.
};

struct ModelFiles {
  std::filesystem::path model;
  // Empty if there is none.
  std::filesystem::path tower = {};
  std::filesystem::path draft_head = {};
};

ModelFiles resolve(const Settings& settings, std::string_view model, std::string_view file,
                   Companions wanted);

struct CachedModel {
  std::string name;
  std::filesystem::path path;
  uint64_t bytes;
  bool is_complete;  // Or else it is damaged, or is what a repository's unfinished downloads have left.
};

/// In order of repository.
std::vector<CachedModel> list(const Settings& settings);

/// Deletes a model, or all that is cached of "owner/repo" at any revision. Towers and draft heads go with
/// the last model. Returns the bytes freed.
uint64_t remove(const Settings& settings, std::string_view model);

}  // namespace norma::hub

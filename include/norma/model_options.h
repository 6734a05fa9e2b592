#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "norma/adapter.h"
#include "norma/embedding.h"
#include "norma/overrides.h"

namespace norma {

class PrefixStore;

namespace engine {
class Runtime;
}

/// Lets models share one pool of threads, whose size the first of them sets. Each is sized as one of several
/// in `memory` bytes, and its ModelInfo says how many it needs. To keep their sum within that is up to the
/// caller.
NORMA_EXPORT std::shared_ptr<engine::Runtime> shared_runtime(uint64_t memory);

/// Auto is Cuda if the build has it and there is a GPU, or else Vulkan on a GPU that is faster than the CPU,
/// or else Cpu. The reference is slow, and there to check against.
enum class BackendKind { Cpu, Reference, Cuda, Auto, Vulkan };

/// How a model is shared among the GPUs and the CPU. Each is as llama.cpp's flag of that name.
struct PlacementOptions {
  /// Each is "PATTERN=DEVICE": a regular expression, and CPU or a GPU such as CUDA1. A matrix goes where the
  /// first that matches part of its name says.
  std::vector<std::string> override_tensor = {};
  int n_cpu_moe = 0;  ///< So many of the first layers, or -1 for all, keep their experts on the CPU.
  int n_cpu_ffn = 0;  ///< The same for dense feed-forward matrices.

  /// Each GPU's share of the layers. By default that follows its free memory.
  std::vector<float> tensor_split = {};
  /// If not, only the `main_gpu` is used.
  bool splits_layers = true;
  int main_gpu = 0;

  /// If not, nothing is left on the CPU and no context is shortened for want of a GPU's memory.
  bool fit = true;
  /// The MiB to leave free on each GPU, or on all. By default a twentieth, and at most 1,024.
  std::vector<int> fit_target = {};
  /// Unless the context is given, it is shortened to this before any weights leave the GPUs.
  int fit_ctx = 4096;
};

/// How a model is loaded. A size of 0 is chosen to suit the model and the machine.
struct ModelOptions {
  static constexpr int max_threads = 1024;
  static constexpr int max_context = 1 << 24;
  static constexpr int max_batch_size = 1 << 14;
  static constexpr int max_sequences = 1024;
  static constexpr int max_cache_tokens = 1 << 30;

  int threads = 0;
  int context = 0;        ///< The most tokens in a sequence.
  int batch_size = 512;   ///< The most tokens computed together.
  int sequences = 16;     ///< Completions that run at once.
  int max_waiting = 256;  ///< Requests that may wait for a place.

  int cache_tokens = 0;  ///< What the KV cache holds, for all sequences together.
  CacheType key_type = CacheType::F16;
  CacheType value_type = CacheType::F16;
  /// Limits on the prefixes that are kept though no request is using them.
  int cached_prefixes = 256;
  uint64_t cache_bytes = uint64_t{2} << 30;

  /// Checks guessed tokens along with each new one. The output is the same either way.
  bool speculate = true;
  /// A smaller model with the same vocabulary, to make the guesses.
  std::filesystem::path draft_model = {};
  /// If not, a `draft_model` that cannot be used is left out, with a notice.
  bool requires_draft_model = true;

  Overrides overrides = {};  ///< They do not reach the draft model.
  std::vector<Adapter> adapters = {};
  /// Jinja, or "chatml", in place of the file's template.
  std::string chat_template = {};

  /// Unless set, a file with a classification head reranks, one with a pooling embeds, and others generate.
  std::optional<Task> task = {};
  /// In place of the file's. Any model embeds if it is given one.
  std::optional<Pooling> pooling = {};

  /// If not, weights stay in the file, which loads at once and is shared between processes, but runs slower.
  bool repack = true;
  /// Rearranges them a part before each step, in place of at load. The first token comes at once, and the
  /// next few slower. It needs `mmap`, without `mlock`.
  bool repack_gradually = false;

  BackendKind backend = BackendKind::Auto;
  /// How many of the last layers go to the GPU. With -1, Cuda takes all, and Auto as many as fit.
  int gpu_layers = -1;
  /// Told during the load of what will run otherwise than asked. By default that goes to the log.
  std::function<void(std::string_view)> on_notice = {};

  /// If not, the weights that would be read from the files are copied at load, and the files no longer
  /// matter.
  bool mmap = true;
  /// Keeps the weights from being paged out. If the system refuses, that is a notice.
  bool mlock = false;

  /// The file of the model's image tower. Without one, a tower inside the model's own file is used.
  std::filesystem::path mmproj = {};
  /// If not, an `mmproj` that is damaged or is another model's leaves a model that reads text, with a notice.
  bool requires_mmproj = true;
  /// If not, no tower is used.
  bool reads_images = true;
  /// Bounds on the tokens of an image, for a tower that has no fixed number. 0 leaves the tower's own.
  int image_min_tokens = 0;
  int image_max_tokens = 0;

  /// Unless it is given, the model has the machine to itself.
  std::shared_ptr<engine::Runtime> runtime = {};
  /// Prefixes are copied there, and found again by any later load. Not for a model that uses a GPU.
  std::shared_ptr<PrefixStore> prefix_store = {};
  /// Lets each request scale the `adapters` in its own way. One whose scale is 0 then still takes time.
  bool switches_adapters = false;

  PlacementOptions placement =
      {};  ///< But for the choice of GPUs, it does not reach a draft model or a tower.
};

}  // namespace norma

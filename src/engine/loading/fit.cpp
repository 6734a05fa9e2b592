#include "engine/loading/fit.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/cpu/isa.h"
#include "backends/cpu/kv_cache.h"
#include "backends/cpu/residency.h"
#include "base/number.h"
#include "base/os/machine.h"
#include "engine/kv_cache/stored_prefixes.h"
#include "engine/loading/runtime.h"
#include "models/towers/tower.h"
#include "plan/footprint.h"

namespace norma::engine {
namespace {

uint64_t budget_of(uint64_t memory) { return memory / 10 * 9; }
uint64_t left_of(uint64_t room, uint64_t taken) { return room - std::min(room, taken); }

/// What a cache may take unasked, if the model is one of several.
std::optional<uint64_t> share_for_cache(const LoadOptions& options) {
  const std::optional<uint64_t> budget = options.runtime ? options.runtime->budget() : std::nullopt;
  return budget ? std::optional(*budget / 4) : std::nullopt;
}

/// The bytes of a page on the CPU, which pads each head to whole panels.
uint64_t padded_page(const plan::Plan& plan, plan::BackendOptions fitted) {
  fitted.pages = 1;
  return cpu::KvCache(plan, cpu::default_kernels().attention, fitted).page_stride();
}

/// For the values of a batch, the logits of its sequences, and the tokenizer.
uint64_t working_memory(const plan::Plan& plan, const plan::BackendOptions& fitted) {
  constexpr uint64_t values_at_once = 6;
  constexpr uint64_t bytes_per_token = 256;
  constexpr uint64_t all_else = 4 << 20;
  uint64_t widest = 0;
  for (const plan::Node& node : plan.nodes) {
    if (node.width != plan.vocabulary_size) widest = std::max<uint64_t>(widest, node.width);
  }
  const uint64_t outputs = uint64_t(plan.output_width()) * 2 * std::min(fitted.sequences, fitted.batch_size);
  return sizeof(float) * (values_at_once * widest * fitted.batch_size + outputs) +
         bytes_per_token * plan.vocabulary_size + all_else;
}

/// How much of `memory` the weights may take, beside a full cache if the options give its size.
plan::WeightMemory weight_memory(const plan::Footprint& bytes, const LoadOptions& options, uint64_t memory,
                                 uint64_t address_space) {
  const uint64_t pages = options.pages() > 0 ? options.pages() : plan::pages_for(options.context);
  // Layers with a window keep only that, but all their pages are reserved.
  const uint64_t in_windows = uint64_t(options.sequences) * (plan::pages_for(bytes.window) + 1);
  const uint64_t cache = pages * (bytes.page - bytes.windowed) + std::min(pages, in_windows) * bytes.windowed;
  const uint64_t budget = budget_of(memory);
  const uint64_t packed = std::min(
      {budget / 10 * 9, left_of(budget, cache), left_of(budget_of(address_space), pages * bytes.page)});
  // The system can take the file's pages back, so only they may come close to filling memory.
  return {.packed = options.repack ? packed : 0,
          .in_all = left_of(memory / 20 * 19, cache),
          .packs_gradually = options.repack_gradually && options.mmap && !options.mlock};
}

}  // namespace

uint64_t cache_bytes_for(const LoadOptions& options) {
  return std::min(options.cache_bytes, share_for_cache(options).value_or(UINT64_MAX));
}

void fit_cache(plan::BackendOptions& fitted, const LoadOptions& options, uint64_t room_pages,
               uint64_t most_pages) {
  if (options.pages() == 0) {
    const uint64_t least = options.context > 0 ? plan::pages_for(options.context) : 1;
    fitted.pages = static_cast<int>(std::clamp(room_pages, least, most_pages));
  }
  fitted.context =
      static_cast<int>(std::min<int64_t>(fitted.context, int64_t{fitted.pages} * plan::page_size));
}

plan::BackendOptions fitted_options(const plan::Plan& plan, const LoadOptions& options, uint64_t memory,
                                    uint64_t address_space) {
  // More threads than can run at once would only wait for one another.
  const int threads =
      options.threads > 0 ? std::min(options.threads, os::usable_processors()) : os::usable_cores();
  plan::BackendOptions fitted{.threads = threads,
                              .batch_size = options.batch_size,
                              .context = plan.context,
                              .sequences = options.sequences,
                              .pages = options.pages(),
                              .key_type = plan.needs_f32_keys ? CacheType::F32 : options.key_type,
                              .value_type = options.value_type,
                              .profile = options.profile,
                              .round_halves = !plan.needs_f32_keys,
                              .on_loaded = options.on_loaded,
                              .between_turns = options.between_turns,
                              .packed_weights = options.packed_weights};
  if (plan.sees_images_whole && options.tower)
    fitted.batch_size = std::max(fitted.batch_size, options.tower->processor().most_tokens);
  if (plan.is_prefix_lm) {  // Its prompt is one batch.
    fitted.context = std::min(fitted.context, ModelOptions::max_batch_size);
    fitted.batch_size = std::max(fitted.batch_size, fitted.context);
  }
  const plan::Footprint bytes = plan::footprint(plan, fitted);
  const uint64_t budget = budget_of(memory);
  fitted.weight_memory = weight_memory(bytes, options, memory, address_space);
  const cpu::Residency weights = cpu::choose_residency(plan, cpu::default_kernels(), fitted.weight_memory);
  // The cache may take a quarter of the budget from the file's pages, and nothing from packed weights.
  const uint64_t unpacked = budget - weights.packed_bytes;
  const uint64_t room = std::max(left_of(unpacked, weights.file_bytes), std::min(unpacked, budget / 4));
  if (weights.file_bytes > 0 && options.repack && options.backend != BackendKind::Reference) {
    options.notify(fmt::format(
        "memory is short, so {} MiB of the weights are read from the file as they are used, which is "
        "slower{}",
        mebibytes(weights.file_bytes), options.context > 0 ? "; a smaller -c leaves them more" : ""));
  }
  uint64_t own_room = options.leaves_room_for_draft ? room / 5 * 4 : room;
  uint64_t most_pages = uint64_t(plan::pages_for(plan.context)) * options.sequences;
  if (const std::optional<uint64_t> share = share_for_cache(options)) {
    own_room = std::min(own_room, *share);
    most_pages = std::min<uint64_t>(most_pages, useful_pages(plan.context, options.sequences));
  }
  // A limit on addresses is strict, so there the padding of a page counts too.
  const uint64_t page = address_space == UINT64_MAX ? bytes.page : padded_page(plan, fitted);
  fit_cache(fitted, options, own_room / std::max<uint64_t>(page, 1), most_pages);
  return fitted;
}

uint64_t memory_needed(const plan::Plan& plan, const plan::BackendOptions& fitted,
                       const LoadOptions& options) {
  const plan::Footprint bytes = cpu::Device().footprint(plan, fitted);
  const uint64_t snapshots = std::min(cache_bytes_for(options), bytes.sequence * options.cached_prefixes);
  const uint64_t states = fitted.sequences + (options.prefix_store ? StoredPrefixes::most_held(bytes) : 0);
  return bytes.weights + padded_page(plan, fitted) * fitted.pages + bytes.sequence * states + snapshots +
         working_memory(plan, fitted);
}

uint64_t memory_to_promise(const plan::Plan& plan, const plan::BackendOptions& fitted) {
  return plan::footprint(plan, fitted).page * fitted.pages / 9 * 10;
}

}  // namespace norma::engine

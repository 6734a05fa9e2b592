#include "hub/choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <tuple>

namespace norma::hub {
namespace {

template <class Keep>
Paths those_that(Paths files, Keep keep) {
  std::erase_if(files, [&](const std::string& file) { return !keep(file); });
  return files;
}

Paths least_suspect(const Paths& files) {
  if (files.empty()) return {};
  const int fewest = companion_hints(std::ranges::min(files, {}, companion_hints));
  return those_that(files, [&](const std::string& file) { return companion_hints(file) == fewest; });
}

/// One file in place of several that hold the same weights: a whole one before a split one, then the
/// plainest.
Paths without_copies(const Paths& files) {
  const auto is_copy = [&](const std::string& file) { return name_same_weights(file, files.front()); };
  if (files.empty() || !std::ranges::all_of(files, is_copy)) return files;
  return {std::ranges::min(files, {}, [](const std::string& file) {
    return std::tuple(mentions_part(file, "UD"), shards_of(file).size(), file.size());
  })};
}

Paths in_quantization(const Paths& files, const std::string& quantization) {
  return those_that(files, [&](const std::string& file) { return quantization_of(file) == quantization; });
}

/// Roughly, or 0 if the path does not say.
int bits_per_weight(const std::string& path) {
  const std::string quantization = quantization_of(path);
  int bits = 0;
  if (!quantization.empty()) {
    const char* digits = &quantization[quantization.find_first_of("0123456789")];
    std::from_chars(digits, std::to_address(quantization.end()), bits);
  }
  return bits;
}

std::string folder_of(const std::string& file) { return file.substr(0, file.rfind('/') + 1); }

}  // namespace

Paths possible_models(const Paths& files) { return those_that(files, std::not_fn(names_companion)); }

Paths without_small_suspects(const Paths& files, const std::function<uint64_t(const std::string&)>& size_of) {
  const Paths models = least_suspect(possible_models(files));
  return those_that(files, [&](const std::string& file) {
    if (models.empty() || companion_hints(file) <= companion_hints(models.front())) return true;
    const int bits = bits_per_weight(file);
    const Paths coarser =
        those_that(models, [&](const auto& model) { return bits_per_weight(model) <= bits; });
    return coarser.empty() || size_of(file) >= size_of(std::ranges::min(coarser, {}, size_of)) / 2;
  });
}

Paths files_tagged(const Paths& files, const std::string& tag) {
  if (tag.ends_with(".gguf")) {
    const std::string first = shards_of(tag).front();
    return std::ranges::count(files, first) ? Paths{first} : Paths{};
  }
  const Paths possible = possible_models(files);
  const Paths models = least_suspect(possible);
  if (tag.empty()) {
    for (const char* preferred : {"Q4_K_M", "Q8_0"}) {
      if (const Paths found = in_quantization(models, preferred); !found.empty())
        return without_copies(found);
    }
    return without_copies(models);
  }

  const std::string quantization = quantization_of(tag);
  if (quantization.empty() || tag.find_first_of("-./") != tag.npos) {
    return without_copies(
        least_suspect(those_that(possible, [&](const auto& file) { return mentions_part(file, tag); })));
  }
  // Beside plainer files, one with a hint is a companion. The exception is "MTP" in capitals, which
  // publishers write for a model with that head built in.
  const auto has_head_built_in = [&](const std::string& file) {
    return file.find("MTP") != file.npos && companion_hints(file) == companion_hints(models.front()) + 1;
  };
  const Paths found = in_quantization(models, quantization);
  return without_copies(found.empty() ? in_quantization(those_that(possible, has_head_built_in), quantization)
                                      : found);
}

std::optional<std::string> tower_for(const Paths& files, const std::string& model) {
  const Paths towers =
      those_that(files, [](const std::string& file) { return mentions_part(file, "mmproj"); });
  if (towers.empty()) return std::nullopt;
  return std::ranges::min(towers, {}, [&](const std::string& file) {
    const int bits = bits_per_weight(file);
    return std::tuple(folder_of(file) != folder_of(model), bits == 0 ? 0 : std::abs(bits - 16), file.size());
  });
}

std::optional<std::string> draft_head_for(const Paths& files, const std::string& model) {
  if (names_companion(model)) return std::nullopt;
  for (const std::string_view word : draft_head_words) {
    const Paths heads = those_that(files, [&](const std::string& file) {
      return draft_head_word(file) == word && model.starts_with(folder_of(file));
    });
    if (heads.empty()) continue;
    return std::ranges::min(heads, {}, [&](const std::string& file) {
      return std::tuple(-std::ssize(folder_of(file)), quantization_of(file) != quantization_of(model),
                        std::abs(bits_per_weight(file) - bits_per_weight(model)));
    });
  }
  return std::nullopt;
}

std::string tag_for(const Paths& files, const std::string& file) {
  const std::string quantization = quantization_of(file);
  return !quantization.empty() && files_tagged(files, quantization) == Paths{file} ? quantization : file;
}

std::string list_tags(const Paths& files, const Paths& choices) {
  constexpr size_t most_listed = 40;
  std::string tags;
  for (size_t i = 0; i < std::min(choices.size(), most_listed); ++i) {
    tags += (i == 0 ? "" : ", ") + tag_for(files, choices[i]);
  }
  return choices.size() > most_listed ? fmt::format("{} and {} more", tags, choices.size() - most_listed)
                                      : tags;
}

}  // namespace norma::hub

#include "hub/names.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/printable.h"
#include "gguf/shard.h"

namespace norma::hub {
namespace {

std::string in_capitals(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
  return text;
}

bool is_quantization(std::string_view word) {
  for (const std::string_view start : {"Q", "IQ", "TQ", "MXFP", "NVFP"}) {
    if (word.starts_with(start) && word.find_first_of("0123456789") == start.size()) return true;
  }
  return word == "F16" || word == "F32" || word == "BF16";
}

/// The last one that the path mentions, in capitals: "Q4_K_M" for "Q4_K_M/model-bf16.q4_k_m.gguf".
std::string quantization_of(const std::string& path) {
  const std::string capitals = in_capitals(path);
  std::string found;
  for (size_t start = 0; start < capitals.size();) {
    std::string word = capitals.substr(start, capitals.find_first_of("-./", start) - start);
    const size_t size = word.size();
    if (word == "FP16" || word == "FP32") word.erase(1, 1);
    if (is_quantization(word)) found = word;
    start += 1 + (is_quantization(word) ? size : std::min(size, word.find('_')));
  }
  return found;
}

/// Whether `part` is in `path` with punctuation on both sides.
bool mentions_part(const std::string& path, const std::string& part) {
  const auto with_dashes = [](const std::string& text) {
    std::string plain = "-" + in_capitals(text) + "-";
    std::ranges::replace_if(plain, [](char c) { return c == '.' || c == '/'; }, '-');
    return plain;
  };
  return with_dashes(path).find(with_dashes(part)) != std::string::npos;
}

}  // namespace

ModelName ModelName::parse(std::string_view model, std::string_view file) {
  const size_t colon = model.find(':');
  ModelName name{std::string(model.substr(0, colon))};
  if (colon != model.npos) name.tag = model.substr(colon + 1);

  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) || c == '-' || c == '_' || c == '.' || c == '/';
  };
  if (std::ranges::count(name.repository, '/') != 1 || !std::ranges::all_of(name.repository, is_allowed) ||
      !is_plain_path(name.repository) || (colon != model.npos && !is_plain_path(name.tag))) {
    fail("'{}' is not a model's name, such as owner/repo or owner/repo:Q4_K_M", printable(model));
  }
  if (!file.empty()) {
    name.tag = file;
    if (!is_plain_path(file) || !name.names_file()) {
      fail("'{}' is not the path of a GGUF file within a repository", printable(file));
    }
  }
  return name;
}

bool is_plain_path(std::string_view path) {
  const std::string framed = fmt::format("/{}/", path);
  return framed.find("/.") == framed.npos && framed.find("//") == framed.npos &&
         printable(path, 1000) == path;
}

Paths shards_of(const std::string& path) {
  const auto name = gguf::ShardName::parse(path);
  if (!name) return {path};
  Paths shards;
  for (int number = 1; number <= name->count; ++number) shards.push_back(name->sibling(number));
  return shards;
}

Paths whole_gguf_files(Paths paths) {
  std::ranges::sort(paths);
  Paths whole;
  for (const std::string& path : paths) {
    const auto shard = gguf::ShardName::parse(path);
    bool is_whole = path.ends_with(".gguf") && (!shard || shard->number == 1);
    for (int number = 2; is_whole && shard && number <= shard->count; ++number) {
      is_whole = std::ranges::binary_search(paths, shard->sibling(number));
    }
    if (is_whole) whole.push_back(path);
  }
  return whole;
}

Paths language_models(Paths files) {
  std::erase_if(files, [](const std::string& file) {
    const bool is_importance_matrix = mentions_part(file, "imatrix") || file.starts_with("imatrix");
    return mentions_part(file, "mmproj") || (is_importance_matrix && quantization_of(file).empty());
  });
  return files;
}

Paths files_tagged(const Paths& files, const std::string& tag) {
  if (tag.ends_with(".gguf")) {
    const std::string first = shards_of(tag).front();
    return std::ranges::count(files, first) ? Paths{first} : Paths{};
  }
  Paths models = language_models(files);
  if (tag.empty()) {
    for (const char* preferred : {"Q4_K_M", "Q8_0"}) {
      if (Paths found = files_tagged(files, preferred); !found.empty()) return found;
    }
    return models;
  }
  const std::string quantization = quantization_of(tag);
  const bool is_just_quantization = !quantization.empty() && tag.find_first_of("-./") == tag.npos;
  std::erase_if(models, [&](const std::string& model) {
    return is_just_quantization ? quantization_of(model) != quantization : !mentions_part(model, tag);
  });
  return models;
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

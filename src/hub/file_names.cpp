#include "hub/file_names.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>

#include "gguf/shard.h"

namespace norma::hub {
namespace {

using Words = std::vector<std::string>;

/// These mean a companion anywhere in a file's name.
constexpr std::array sure_words{"EAGLE3", "DFLASH", "DSPARK"};
/// Converters put these before the name of the model that a file accompanies.
constexpr std::array prefixes{"MTP", "PLE", "TOKENIZER", "VOCODER"};
constexpr std::array hints{"ADAPTER", "ASSISTANT", "AUDIO",     "CLIP",        "DRAFT",      "DRAFTER",
                           "EAGLE",   "ENCODER",   "HEAD",      "LORA",        "MEDUSA",     "MTP",
                           "NEXTN",   "PROJ",      "PROJECTOR", "SPECULATIVE", "SPECULATOR", "TOKENIZER",
                           "VISION",  "VIT",       "VOCODER"};
constexpr std::array packing_words{"GGUF", "NOMTP", "SHARDED", "SHARDS", "SPLIT", "UD"};

/// A word may have a version after it, as "DFLASH2" has.
bool is_among(const auto& list, std::string_view word) {
  const std::string_view stem = word.substr(0, word.find_last_not_of("0123456789") + 1);
  return std::ranges::any_of(list, [&](std::string_view listed) { return listed == word || listed == stem; });
}

bool any_among(const auto& list, const Words& words) {
  return std::ranges::any_of(words, [&](const std::string& word) { return is_among(list, word); });
}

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

/// The runs of letters and digits, in capitals. "no-mtp" is one word.
Words words_of(const std::string& text) {
  Words words{""};
  for (const char c : in_capitals(text)) {
    if (static_cast<unsigned char>(c) >= 0x80 || std::isalnum(static_cast<unsigned char>(c))) {
      words.back() += c;
    } else if (!words.back().empty() && words.back() != "NO") {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

/// A path's folders, and its file's name without the number of a shard.
struct PathWords {
  Words folders;
  Words file;

  explicit PathWords(const std::string& path) {
    const auto shard = gguf::ShardName::parse(path);
    const std::string stem = shard ? shard->stem : path;
    const size_t start = stem.rfind('/') + 1;
    folders = words_of(stem.substr(0, start));
    file = words_of(stem.substr(start));
  }

  /// Those of the file's name, and what the folders add to them.
  Words distinct() const {
    Words words = file;
    for (const std::string& word : folders) {
      if (std::ranges::count(words, word) == 0) words.push_back(word);
    }
    return words;
  }
};

bool is_in_folder_of_companions(const std::string& path) {
  for (const std::filesystem::path& folder : std::filesystem::path(path).parent_path()) {
    const std::string name = in_capitals(folder.string());
    if (is_among(sure_words, name) || is_among(hints, name)) return true;
  }
  return false;
}

}  // namespace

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

bool mentions_part(const std::string& path, const std::string& part) {
  const auto with_dashes = [](const std::string& text) {
    std::string plain = "-" + in_capitals(text) + "-";
    std::ranges::replace_if(plain, [](char c) { return c == '.' || c == '/'; }, '-');
    return plain;
  };
  return with_dashes(path).find(with_dashes(part)) != std::string::npos;
}

bool names_companion(const std::string& path) {
  const Words file = PathWords(path).file;
  const std::string capitals = in_capitals(path);
  // A model's name may say that it was quantized with an importance matrix.
  const bool is_quantized = quantization_of(path).find_first_of("QP") != std::string::npos;
  const bool is_importance_matrix = !is_quantized && std::ranges::count(file, "IMATRIX") > 0;
  return is_importance_matrix || capitals.find("MMPROJ") != capitals.npos || any_among(sure_words, file) ||
         (!file.empty() && is_among(prefixes, file.front())) || is_in_folder_of_companions(path);
}

std::string draft_head_word(const std::string& path) {
  const Words file = PathWords(path).file;
  for (const char* word : draft_head_words) {
    const std::string capitals = in_capitals(word);
    const auto found = std::ranges::find(file, capitals);
    if (found != file.end() && (found == file.begin() || is_among(sure_words, capitals))) return word;
  }
  return "";
}

int companion_hints(const std::string& path) {
  const auto is_hint = [](const std::string& word) {
    return is_among(hints, word) || is_among(sure_words, word);
  };
  return static_cast<int>(std::ranges::count_if(PathWords(path).distinct(), is_hint));
}

bool name_same_weights(const std::string& first, const std::string& second) {
  const auto identity = [](const std::string& path) {
    Words words = PathWords(path).distinct();
    std::erase_if(words, [](const std::string& word) { return std::ranges::count(packing_words, word) > 0; });
    return words;
  };
  return identity(first) == identity(second);
}

}  // namespace norma::hub

#include "fuzz/targets.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "text/support.h"

namespace norma::fuzz {
namespace {

std::filesystem::path scratch_path(std::string_view name) {
  static const struct Folder {
    Folder() { create_directory(path); }
    ~Folder() { remove_all(path); }
    std::filesystem::path path =
        std::filesystem::temp_directory_path() / fmt::format("norma-fuzz-{}", getpid());
  } folder;
  return folder.path / name;
}

}  // namespace

Target chosen_target() {
  static constexpr std::pair<std::string_view, Target> targets[] = {{"gguf", gguf_file},
                                                                    {"model", model_header},
                                                                    {"head", draft_head},
                                                                    {"checkpoint", checkpoint},
                                                                    {"image", image_file},
                                                                    {"tower", tower_header},
                                                                    {"vocabulary", vocabulary},
                                                                    {"unigram", vocabulary},
                                                                    {"tokenizer_json", tokenizer_json},
                                                                    {"sentencepiece", sentencepiece_model},
                                                                    {"jinja", jinja_template},
                                                                    {"gbnf", gbnf_grammar},
                                                                    {"regex", regex_pattern},
                                                                    {"schema", json_schema},
                                                                    {"reply", reply},
                                                                    {"request", request},
                                                                    {"router", router_request},
                                                                    {"small", small_parsers}};
  const char* wanted = std::getenv("NORMA_FUZZ_TARGET");
  for (const auto& [name, target] : targets) {
    if (wanted != nullptr && name == wanted) return target;
  }
  throw std::invalid_argument("NORMA_FUZZ_TARGET does not name a target");
}

void promise(bool is_kept, std::string_view what) {
  if (!is_kept) throw std::logic_error(fmt::format("it is not true that {}", what));
}

std::pair<std::string_view, std::string_view> cut_at(std::string_view input, char separator) {
  const size_t at = input.find(separator);
  return {input.substr(0, at), at == input.npos ? "" : input.substr(at + 1)};
}

std::filesystem::path scratch_file(std::string_view name, std::string_view bytes) {
  std::filesystem::path path = scratch_path(name);
  create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::filesystem::path empty_scratch_folder(std::string_view name) {
  std::filesystem::path path = scratch_path(name);
  remove_all(path);
  create_directory(path);
  return path;
}

std::filesystem::path fixture(std::string_view name) {
  return fmt::format(NORMA_TESTS_DIR "/fixtures/{}.gguf", name);
}

const gguf::Metadata& small_vocabulary() {
  static const gguf::Metadata metadata = text::vocabulary_with(
      {"▁", "{\"", "\":", "\",\"", "\"}", "true", "null", "ab", "10", "é", "\\u", "</think>", "<tool_call>"});
  return metadata;
}

}  // namespace norma::fuzz

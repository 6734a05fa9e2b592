#pragma once

// The tiny models of tests/fixtures, and the logits that an oracle recorded for them.

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "gguf/file.h"
#include "models/architecture.h"
#include "norma/basics.h"

namespace norma::testing {

inline std::filesystem::path fixture_folder() { return std::filesystem::path(NORMA_TESTS_DIR) / "fixtures"; }

inline std::vector<std::string> fixture_names(const std::string& folder = "") {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(fixture_folder() / folder)) {
    if (entry.path().extension() == ".gguf") names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

/// The float32 values of a .npy file of version 1.
inline std::vector<float> read_npy(const std::filesystem::path& path) {
  const MappedFile file(path);
  const std::string_view data = file.text().substr(file.text().find('\n', 10) + 1);
  std::vector<float> values(data.size() / sizeof(float));
  std::memcpy(values.data(), data.data(), data.size());
  return values;
}

/// llama.cpp is the fixtures' oracle, so they select its graph.
inline std::shared_ptr<const gguf::File> following_llama_cpp(const gguf::File& file) {
  gguf::Metadata metadata = file.metadata();
  metadata.set(plan::follow_llama_cpp_key, true);
  return std::make_shared<gguf::File>(file.with(std::move(metadata)));
}

struct Fixture {
  static constexpr int context = 256;

  explicit Fixture(const std::string& name)
      : file(following_llama_cpp(gguf::File(fixture_folder() / (name + ".gguf")))),
        tokens(file->metadata().get<std::vector<int>>("norma.fixture.tokens")),
        prompt(file->metadata().get("norma.fixture.prompt", 0)),
        logits(read_npy(fixture_folder() / (name + ".npy"))) {}

  plan::Plan plan() const { return models::describe(file, context); }

  /// Of a plan's rows for the tokens, those that the oracles give. A classifier's are the first token's.
  std::vector<float> as_recorded(std::vector<float> rows) const {
    if (file->find("cls.output.weight") != nullptr) rows.resize(rows.size() / tokens.size());
    return rows;
  }

  std::shared_ptr<const gguf::File> file;
  std::vector<Token> tokens;
  int prompt;                 // How many of them go to the encoder, in a model that has a decoder too.
  std::vector<float> logits;  // llama.cpp's, with any GELU computed exactly.
};

}  // namespace norma::testing

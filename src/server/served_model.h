#pragma once

#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "chat/chat_template.h"
#include "engine/engine.h"
#include "server/job.h"

namespace norma::server {

struct ModelSettings {
  std::filesystem::path path;
  std::string alias;          ///< By default, the file's name without its extension.
  std::string chat_template;  ///< In place of the file's.
  engine::EngineOptions engine;
  Job defaults;                  ///< For what a request leaves out.
  bool truncates_texts = false;  ///< For embedding and reranking, unless a request says.
};

/// The code around a gap that the model is to fill.
struct Infill {
  struct File {
    std::string name;
    std::string text;
  };

  std::string prefix;
  std::string suffix;
  std::vector<File> other_files = {};
};

/// A loaded model, and what the dialects need to know of it. Any thread may use it.
class ServedModel {
 public:
  explicit ServedModel(ModelSettings settings);

  const std::string& name() const { return settings_.alias; }
  const std::filesystem::path& path() const { return settings_.path; }
  /// The name, and the sizes that were chosen.
  std::string description() const;
  std::time_t loaded_at() const { return loaded_at_; }

  engine::Engine& engine() { return engine_; }
  const gguf::File& file() const { return engine_.model().file(); }
  int context() const { return engine_.model().options().context; }
  int sequences() const { return engine_.model().options().sequences; }
  int vocabulary_size() const { return engine_.model().vocabulary_size(); }
  bool truncates_texts() const { return settings_.truncates_texts; }
  engine::Task task() const { return engine_.task(); }
  int64_t parameter_count() const;
  int64_t weight_bytes() const;

  /// A file with no vocabulary serves only token ids, and the next two refuse.
  bool has_vocabulary() const { return chat_template_.has_value(); }
  const text::Tokenizer& tokenizer() const;
  const chat::ChatTemplate& chat_template() const;

  /// Empty if there is no vocabulary or no such token.
  std::string_view token_bytes(std::optional<Token> token) const;
  std::optional<Token> token_in_role(std::string_view role) const;

  bool can_infill() const;
  std::vector<Token> infill_prompt(const Infill& infill) const;

  /// The server's defaults, with a seed.
  Job new_job() const;

 private:
  ModelSettings settings_;
  engine::Engine engine_;
  std::optional<chat::ChatTemplate> chat_template_;
  std::time_t loaded_at_ = std::time(nullptr);
};

uint64_t random_seed();

}  // namespace norma::server

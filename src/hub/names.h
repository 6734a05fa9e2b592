#pragma once

// What users call models, and which of a repository's files they mean.

#include <string>
#include <string_view>
#include <vector>

namespace norma::hub {

struct ModelName {
  std::string repository;  // "owner/repo", and safe to use as a path.
  std::string tag;         // A quantization, a file's path, or nothing.

  static ModelName parse(std::string_view model, std::string_view file = {});

  bool names_file() const { return tag.ends_with(".gguf"); }
  std::string to_string() const { return tag.empty() ? repository : repository + ":" + tag; }
};

using Paths = std::vector<std::string>;

/// Whether a path stays below the folder that it is joined to, and is not hidden.
bool is_plain_path(std::string_view path);

/// A file's path, or the paths of all the shards that it is one of.
Paths shards_of(const std::string& path);

/// The GGUF files that have all their shards, each by its first.
Paths whole_gguf_files(Paths paths);

/// Leaves out GGUF files that only accompany a model, such as image encoders.
Paths language_models(Paths files);

/// The files that a tag may mean. Without a tag: the only model, or else those in the preferred quantization.
Paths files_tagged(const Paths& files, const std::string& tag);

/// The tag that means `file` alone: its quantization, or failing that its path.
std::string tag_for(const Paths& files, const std::string& file);

/// The tags of `choices`, which are among `files`, for a message.
std::string list_tags(const Paths& files, const Paths& choices);

}  // namespace norma::hub

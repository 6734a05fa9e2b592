#pragma once

// What publishers' names for GGUF files say of them.

#include <array>
#include <string>
#include <vector>

namespace norma::hub {

using Paths = std::vector<std::string>;

/// A file's path, or the paths of all the shards that it is one of.
Paths shards_of(const std::string& path);

/// The GGUF files that have all their shards, each by its first.
Paths whole_gguf_files(Paths paths);

/// The last one that the path mentions, in capitals: "Q4_K_M" for "Q4_K_M/model-bf16.q4_k_m.gguf".
std::string quantization_of(const std::string& path);

/// Whether `part` is in `path`, in either case, with punctuation on both sides.
bool mentions_part(const std::string& path, const std::string& part);

/// Whether the path is surely that of a companion: a file that only accompanies a model, such as a draft
/// head, a projector or an importance matrix.
bool names_companion(const std::string& path);

/// In the names of the draft heads that norma runs, best first.
inline constexpr std::array draft_head_words{"mtp", "dflash", "eagle3"};

/// The one of those that makes the path a companion's, or else nothing.
std::string draft_head_word(const std::string& path);

/// How many of the path's words hint at a companion, but are in models' names too: "m-MTP-Q8_0.gguf" is a
/// draft head in some repositories, and in others a model with the head built in.
int companion_hints(const std::string& path);

/// Whether the paths differ only in how the weights are packed, as those of a whole and a split file do.
bool name_same_weights(const std::string& first, const std::string& second);

}  // namespace norma::hub

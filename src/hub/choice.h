#pragma once

// Which of a repository's files a tag means.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "hub/file_names.h"

namespace norma::hub {

/// Leaves out the files whose names are surely those of companions.
Paths possible_models(const Paths& files);

/// Leaves out the files whose names hint at a companion, and which are too small to be the model beside them.
Paths without_small_suspects(const Paths& files, const std::function<uint64_t(const std::string&)>& size_of);

/// The files that a tag may mean. Without a tag: those in the preferred quantization, or else all the models.
/// Only its whole path means a companion.
Paths files_tagged(const Paths& files, const std::string& tag);

/// The image tower among `files` that goes best with `model`: the nearest by folder, and then one in 16 bits.
std::optional<std::string> tower_for(const Paths& files, const std::string& model);

/// The draft head among `files` for `model`: MTP before DFlash before EAGLE-3, in its folder or the nearest
/// above, and nearest to its quantization.
std::optional<std::string> draft_head_for(const Paths& files, const std::string& model);

/// The tag that means `file` alone: its quantization, or failing that its path.
std::string tag_for(const Paths& files, const std::string& file);

/// The tags of `choices`, which are among `files`, for a message.
std::string list_tags(const Paths& files, const Paths& choices);

}  // namespace norma::hub

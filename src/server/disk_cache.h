#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

#include "norma/prefix_store.h"

namespace norma::server {

/// Keeps prefixes in up to `bytes` of files under `folder`, and drops those that were used longest ago. An
/// entry's name and its cipher's key are both hashes of its Key, so the files show only how much was cached
/// and when. Any number of processes may share the folder. `log` is told of the first failure to write.
std::shared_ptr<PrefixStore> disk_cache(const std::filesystem::path& folder, uint64_t bytes,
                                        std::function<void(std::string_view)> log);

}  // namespace norma::server

#include "api/facade/identity.h"

#include <fmt/core.h>

#include "base/os/file.h"
#include "gguf/shard.h"

namespace norma {
namespace {

std::string stamp_of(const std::filesystem::path& path) {
  const os::File file(path, os::File::Mode::read_at_once);
  const std::optional<os::File::Status> status = file.status();
  if (!status) file.fail_to("read");
  return fmt::format("{} {} {};", status->size, status->written, status->changed);
}

std::string stamps_of_shards(const std::filesystem::path& first) {
  std::string stamps = stamp_of(first);
  const auto name = gguf::ShardName::parse(first.string());
  for (int number = 2; name && number <= name->count; ++number) {
    if (std::filesystem::exists(name->sibling(number))) stamps += stamp_of(name->sibling(number));
  }
  return stamps;
}

}  // namespace

std::string identity_of(const std::filesystem::path& path, const engine::LoadOptions& options) {
  const Overrides& changes = options.overrides;
  std::string identity = fmt::format("{} {} {} {} {};", stamps_of_shards(path),
                                     changes.rope_scaling ? int(*changes.rope_scaling) : -1,
                                     changes.rope_scale, changes.rope_freq_base, changes.yarn_orig_ctx);
  for (const auto& [key, value] : changes.keys)
    identity +=
        std::visit([&name = key](const auto& each) { return fmt::format("{}={};", name, each); }, value);
  for (const Adapter& adapter : options.adapters)
    identity += fmt::format("{} {}", adapter.scale, stamps_of_shards(adapter.path));
  if (options.tower) identity += "tower " + stamps_of_shards(options.mmproj.empty() ? path : options.mmproj);
  return identity;
}

}  // namespace norma

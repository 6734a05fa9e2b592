#include "backends/gpu/check/record.h"

#include <fmt/core.h>

#include "base/environment.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "base/output_file.h"
#include "base/saved_text.h"

namespace norma::gpu {
namespace {

constexpr int format_version = 1;

std::string digest(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>{}(bytes));
}

/// The folder is hidden, as the others in the cache are the owners of models.
std::filesystem::path path_for(std::string_view key) {
  try {
    return cache_folder() / ".gpu-checks" / digest(key);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Record::Record(const Identity& gpu, std::string_view program)
    : key_(fmt::format("norma GPU check {}\n{}: {}\nbuild {}\n", format_version, gpu.name, gpu.details,
                       digest(program))),
      path_(path_for(key_)) {}

std::optional<Verdict> Record::read() const {
  try {
    const std::string text = as_typed(MappedFile(path_).text());
    const size_t end = text.find('\n', key_.size());
    if (!text.starts_with(key_) || end == std::string::npos) return std::nullopt;
    const auto verdict = Verdict::from_line(std::string_view(text).substr(key_.size(), end - key_.size()));
    return verdict && verdict->outcome != Verdict::Outcome::Undecided ? verdict : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Record::write(const Verdict& verdict) const {
  std::error_code ignored;
  create_directories(path_.parent_path(), ignored);
  try {
    OutputFile file(path_);
    file.write(key_ + verdict.to_line());
    file.commit();
  } catch (const Error&) {
    remove(path_, ignored);  // On a full disk, an earlier verdict must not stand.
  }
}

}  // namespace norma::gpu

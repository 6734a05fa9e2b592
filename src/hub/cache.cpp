#include "hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>

#include "base/mapped_file.h"
#include "base/output_file.h"

namespace norma::hub {
namespace {

namespace fs = std::filesystem;

/// The entries of a folder that are not hidden. Another process may be deleting them.
Paths visible_names(const fs::path& folder) {
  Paths names;
  std::error_code gone;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, gone)) {
    if (is_plain_path(entry.path().filename().string())) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

void append_visible_files(Paths& files, const fs::path& folder, const fs::path& below) {
  for (const std::string& name : visible_names(folder / below)) {
    if (is_directory(symlink_status(folder / below / name))) {
      append_visible_files(files, folder, below / name);
    } else {
      files.push_back(below / name);
    }
  }
}

}  // namespace

Paths Shelf::files() const {
  Paths found;
  append_visible_files(found, folder_, "");
  return whole_gguf_files(std::move(found));
}

std::optional<std::string> Shelf::default_file() const {
  if (!exists(folder_ / ".default")) return std::nullopt;
  return std::string(MappedFile(folder_ / ".default").text());
}

void Shelf::set_default_file(const std::string& file) const {
  OutputFile record(folder_ / ".default");
  record.write(file);
  record.commit();
}

std::unique_ptr<Descriptor> Shelf::lock() const {
  // Locks are kept apart and never deleted, as a process may be waiting on one.
  const fs::path path = settings_.cache / ".locks" / repository_;
  create_directories(path.parent_path());
  auto file = std::make_unique<Descriptor>(path, O_RDWR | O_CREAT | O_NOFOLLOW);
  if (::flock(file->get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (settings_.on_progress) settings_.on_progress({"Waiting for another download of " + repository_, 0, 0});
  while (::flock(file->get(), LOCK_EX) != 0) {
    if (errno != EINTR) file->fail_to("lock");
  }
  return file;
}

void Shelf::publish(const fs::path& finished, const std::string& file) const {
  create_directories((folder_ / file).parent_path());
  fs::rename(finished, folder_ / file);
}

void Shelf::withdraw(const std::string& file) const {
  if (!is_regular_file(symlink_status(folder_ / file))) return;
  create_directories((downloads() / file).parent_path());
  fs::rename(folder_ / file, downloads() / file);
}

void Shelf::clear() const {
  for (const fs::path& hidden : {downloads(), checkpoint(), folder_ / ".default"}) remove_all(hidden);
  Paths found;
  append_visible_files(found, folder_, "");
  std::error_code not_empty;
  for (const fs::path file : found) {
    if (file.extension() != ".gguf") continue;
    fs::remove(folder_ / file);
    for (fs::path above = file.parent_path(); !above.empty(); above = above.parent_path()) {
      fs::remove(folder_ / above, not_empty);
    }
  }
  fs::remove(folder_, not_empty);
}

Paths cached_repositories(const Settings& settings) {
  Paths repositories;
  for (const std::string& owner : visible_names(settings.cache)) {
    for (const std::string& name : visible_names(settings.cache / owner)) {
      repositories.push_back(fs::path(owner) / name);
    }
  }
  return repositories;
}

uint64_t bytes_under(const fs::path& path) {
  std::error_code gone;
  if (const uint64_t size = file_size(path, gone); !gone) return size;
  uint64_t total = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, gone)) {
    if (!entry.is_symlink(gone)) total += bytes_under(entry);
  }
  return total;
}

}  // namespace norma::hub

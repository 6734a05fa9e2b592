#include "hub/cache.h"

#include <algorithm>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/os/paths.h"
#include "base/output_file.h"
#include "gguf/shard.h"
#include "hub/names.h"

namespace norma::hub {
namespace {

namespace fs = std::filesystem;

void append_visible_files(Paths& files, const fs::path& folder, const fs::path& below) {
  for (const std::string& name : visible_names(folder / below)) {
    if (std::error_code gone;
        is_directory(folder / below / name, gone) && !os::is_link(folder / below / name)) {
      append_visible_files(files, folder, below / name);
    } else {
      files.push_back((below / name).generic_string());
    }
  }
}

std::optional<gguf::Shard> read_if_sound(const fs::path& path) {
  try {
    return gguf::read_shard(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool is_companion(const std::vector<gguf::Shard>& shards) {
  const auto text = [&](const char* key) { return shards.front().metadata.get<std::string_view>(key, ""); };
  const std::string_view type = text("general.type"), architecture = text("general.architecture");
  const auto has_tensor = [&](std::string_view part) {
    return std::ranges::any_of(shards, [&](const gguf::Shard& shard) {
      return std::ranges::any_of(shard.tensors,
                                 [&](const auto& tensor) { return tensor.name.find(part) != part.npos; });
    });
  };
  // A multi-token prediction head has its model's architecture, and only the layers after the model's last.
  return type == "mmproj" || type == "projector" || type == "imatrix" || type == "adapter" ||
         architecture == "clip" || architecture == "eagle3" || architecture == "dflash" ||
         architecture.ends_with("assistant") || (has_tensor(".nextn.") && !has_tensor("blk.0."));
}

std::string note_of_size(const fs::path& path) {
  return fmt::format("version 1\nsize {}\n", file_size(path));
}

void write_file(const fs::path& path, std::string_view text) {
  create_directories(path.parent_path());
  OutputFile file(path);
  file.write(text);
  file.commit();
}

/// Windows lists a deleted file until every program has closed it, so it first gives up its name.
void delete_model(const fs::path& path) {
  const fs::path doomed = fs::path(path).concat(".deleted");
  fs::remove(is_regular_file(path) && os::rename_file(path, doomed) ? doomed : path);
}

}  // namespace

Paths visible_names(const fs::path& folder) {
  Paths names;
  std::error_code gone;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, gone)) {
    if (is_plain_path(entry.path().filename().string())) names.push_back(entry.path().filename().string());
  }
  std::ranges::sort(names);
  return names;
}

Paths visible_files(const fs::path& folder) {
  Paths found;
  append_visible_files(found, folder, "");
  return found;
}

Paths LocalRepo::files() const { return whole_gguf_files(visible_files(folder_)); }

Contents LocalRepo::contents(const std::string& file) const {
  const Paths paths = shards_of(file);
  std::vector<gguf::Shard> shards;
  for (const std::string& path : paths) {
    if (auto shard = read_if_sound(folder_ / path)) {
      shards.push_back(std::move(*shard));
    } else if (!is_as_published(path)) {
      return Contents::Damaged;
    }
  }
  if (shards.size() < paths.size()) return Contents::Unknown;
  return is_companion(shards) ? Contents::Companion : Contents::Model;
}

bool LocalRepo::is_as_published(const std::string& file) const {
  if (!exists(folder_ / file)) return false;  // Another process is mending it.
  if (exists(size_note(file))) return MappedFile(size_note(file)).text() == note_of_size(folder_ / file);
  // Without a note, only what never was a GGUF file is taken on trust.
  const MappedFile mapping(folder_ / file);
  const std::string_view start = mapping.text().substr(0, gguf::magic.size());
  return !gguf::magic.starts_with(start) && start.find_first_not_of('\0') != start.npos;
}

std::optional<std::string> LocalRepo::default_file() const {
  if (!exists(folder_ / ".default")) return std::nullopt;
  return std::string(MappedFile(folder_ / ".default").text());
}

void LocalRepo::set_default_file(const std::string& file) const { write_file(folder_ / ".default", file); }

std::unique_ptr<os::File> LocalRepo::lock() const {
  // Locks are kept apart and never deleted, as a process may be waiting on one.
  const fs::path path = settings_.cache / ".locks" / snapshot_;
  create_directories(path.parent_path());
  auto file = std::make_unique<os::File>(path, os::File::Mode::lock);
  if (file->try_lock()) return file;
  if (settings_.on_progress) settings_.on_progress({"Waiting for another download of " + snapshot_, 0, 0});
  file->lock();
  return file;
}

void LocalRepo::publish(const fs::path& finished, const std::string& file) const {
  create_directories((folder_ / file).parent_path());
  fs::remove(size_note(file));
  if (!read_if_sound(finished)) write_file(size_note(file), note_of_size(finished));
  fs::rename(finished, folder_ / file);
}

void LocalRepo::withdraw(const std::string& file) const {
  if (os::is_link(folder_ / file) || !is_regular_file(folder_ / file)) return;
  create_directories((downloads() / file).parent_path());
  fs::rename(folder_ / file, downloads() / file);
}

void LocalRepo::remove(const std::string& file) const {
  for (const std::string& shard : shards_of(file)) {
    delete_model(folder_ / shard);
    fs::remove(size_note(shard));
  }
}

void LocalRepo::clear() const {
  for (const fs::path& hidden : {downloads(), checkpoint(), folder_ / ".default", folder_ / ".sizes"})
    remove_all(hidden);
  std::error_code not_empty;
  for (const fs::path file : visible_files(folder_)) {
    if (file.extension() != ".gguf") continue;
    delete_model(folder_ / file);
    for (fs::path above = file.parent_path(); !above.empty(); above = above.parent_path()) {
      fs::remove(folder_ / above, not_empty);
    }
  }
  fs::remove(folder_, not_empty);
}

Paths cached_snapshots(const Settings& settings) {
  Paths snapshots;
  for (const std::string& owner : visible_names(settings.cache)) {
    for (const std::string& name : visible_names(settings.cache / owner)) {
      snapshots.push_back(fmt::format("{}/{}", owner, name));
    }
  }
  return snapshots;
}

uint64_t bytes_under(const fs::path& path) {
  std::error_code gone;
  if (const uint64_t size = file_size(path, gone); !gone) return size;
  uint64_t total = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, gone)) {
    if (!os::is_link(entry)) total += bytes_under(entry);
  }
  return total;
}

uint64_t bytes_of_model(const fs::path& first) {
  uint64_t total = 0;
  for (const std::string& shard : shards_of(first.string())) total += bytes_under(shard);
  return total;
}

}  // namespace norma::hub

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/os/file.h"
#include "hub/file_names.h"
#include "hub/hub.h"

namespace norma::hub {

/// What a cached file's own bytes show it to be.
enum class Contents {
  Model,
  Companion,  // A draft head, a projector or the like.
  Unknown,    // As it was published, but norma cannot read it.
  Damaged,    // Most often, cut short.
};

/// The part of the cache for one revision of a repository: the folder <cache>/<owner>/<repo>[@<revision>]. A
/// file there whose path is plain was complete and checked when it got that path, so reading needs no lock.
/// Work in progress is in hidden folders.
class LocalRepo {
 public:
  LocalRepo(const Settings& settings, std::string snapshot)
      : settings_(settings), snapshot_(std::move(snapshot)), folder_(settings.cache / snapshot_) {}

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path downloads() const { return folder_ / ".downloads"; }
  std::filesystem::path checkpoint() const { return folder_ / ".checkpoint"; }

  /// The GGUF files that have all their shards, each by its first.
  Paths files() const;

  /// Reads the header of one of `files()`, and those of its other shards.
  Contents contents(const std::string& file) const;

  /// The file that the repository's name means when it has no tag, if that is known.
  std::optional<std::string> default_file() const;
  void set_default_file(const std::string& file) const;

  /// Waits for the sole right to change the local repository, and holds it as long as the result lives.
  [[nodiscard]] std::unique_ptr<os::File> lock() const;

  /// Gives a finished file its path in the local repository.
  void publish(const std::filesystem::path& finished, const std::string& file) const;

  /// Moves a file, if it is there, back among the downloads.
  void withdraw(const std::string& file) const;

  /// Deletes a file, with all its shards.
  void remove(const std::string& file) const;

  /// Deletes all that downloads have put on the local repository, and nothing else: the folder may have other
  /// uses.
  void clear() const;

 private:
  /// A file's header shows whether it is whole. One that norma cannot read has its size noted here instead.
  std::filesystem::path size_note(const std::string& file) const { return folder_ / ".sizes" / file; }
  bool is_as_published(const std::string& file) const;

  const Settings& settings_;
  std::string snapshot_;
  std::filesystem::path folder_;
};

/// The entries of a folder that are not hidden, in order. Another process may be deleting them.
Paths visible_names(const std::filesystem::path& folder);
/// The same for the files at any depth.
Paths visible_files(const std::filesystem::path& folder);

/// Empty if there is no file.
inline std::filesystem::path path_in(const std::filesystem::path& folder,
                                     const std::optional<std::string>& file) {
  return file ? folder / *file : std::filesystem::path();
}

/// Those that have a local repository, in order.
Paths cached_snapshots(const Settings& settings);

/// The size of a file, or of all those under a folder. What does not exist has none.
uint64_t bytes_under(const std::filesystem::path& path);

/// Of a GGUF file with its other shards.
uint64_t bytes_of_model(const std::filesystem::path& first);

}  // namespace norma::hub

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/descriptor.h"
#include "hub/hub.h"
#include "hub/names.h"

namespace norma::hub {

/// One repository's part of the cache: the folder <cache>/<owner>/<repo>. A file there whose path is plain is
/// complete and checked, so reading needs no lock. Work in progress is in hidden folders.
class Shelf {
 public:
  Shelf(const Settings& settings, std::string repository)
      : settings_(settings), repository_(std::move(repository)), folder_(settings.cache / repository_) {}

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path downloads() const { return folder_ / ".downloads"; }
  std::filesystem::path checkpoint() const { return folder_ / ".checkpoint"; }

  /// The GGUF files that have all their shards, each by its first.
  Paths files() const;

  /// The file that the repository's name means when it has no tag, if that is known.
  std::optional<std::string> default_file() const;
  void set_default_file(const std::string& file) const;

  /// Waits for the sole right to change the shelf, and holds it as long as the result lives.
  [[nodiscard]] std::unique_ptr<Descriptor> lock() const;

  /// Gives a finished file its path on the shelf.
  void publish(const std::filesystem::path& finished, const std::string& file) const;

  /// Moves a file, if it is there, back among the downloads.
  void withdraw(const std::string& file) const;

  /// Deletes all that downloads have put on the shelf, and nothing else: the folder may have other uses.
  void clear() const;

 private:
  const Settings& settings_;
  std::string repository_;
  std::filesystem::path folder_;
};

/// The repositories that have a shelf, in order.
Paths cached_repositories(const Settings& settings);

/// The size of a file, or of all those under a folder. What does not exist has none.
uint64_t bytes_under(const std::filesystem::path& path);

}  // namespace norma::hub

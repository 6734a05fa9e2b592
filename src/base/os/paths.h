#pragma once

// The names of files, and where each system keeps things. A path is empty if there is no such place.

#include <filesystem>
#include <string_view>

namespace norma::os {

std::filesystem::path home_folder();

/// In which each program has a folder for what it can fetch again.
std::filesystem::path caches_folder();

/// The authorities that the system trusts, if it keeps them in a file.
std::filesystem::path certificates_file();

/// Takes the place of any file `to`, at one stroke. On failure it is false, and File::fail_to() has the
/// cause.
bool rename_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Whether the last name is a symbolic link, or on Windows a junction. There, std::filesystem sees neither.
bool is_link(const std::filesystem::path& path);

/// Whether names joined by '/' mean just that here, and no drive, device, stream or other name.
bool is_ordinary_path(std::string_view names);

}  // namespace norma::os

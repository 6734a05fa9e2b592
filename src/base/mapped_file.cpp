#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "base/error.h"

namespace norma {

// Without O_NONBLOCK, opening a pipe would wait for a writer.
MappedFile::MappedFile(const std::filesystem::path& path) : file_(path, O_RDONLY | O_NONBLOCK) {
  struct stat status{};
  if (::fstat(file_.get(), &status) != 0) file_.fail_to("read");
  if (S_ISDIR(status.st_mode)) fail("'{}' is a folder, not a file", path.string());
  if (!S_ISREG(status.st_mode)) fail("'{}' is not a regular file", path.string());
  if (status.st_size == 0) return;

  const auto size = static_cast<size_t>(status.st_size);
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_.get(), 0);
  if (start == MAP_FAILED) file_.fail_to("map");
  bytes_ = {static_cast<const std::byte*>(start), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> part) const {
  const auto offset_of = [&](const std::byte* place) {
    return std::clamp(place, bytes_.data(), bytes_.data() + bytes_.size(), std::less{}) - bytes_.data();
  };
  const long page = ::sysconf(_SC_PAGESIZE);
  const long first = (offset_of(part.data()) + page - 1) / page * page;
  const long last = offset_of(part.data() + part.size()) / page * page;
  if (first < last) ::madvise(const_cast<std::byte*>(bytes_.data()) + first, last - first, MADV_DONTNEED);
}

bool MappedFile::read(std::span<const std::byte> part, std::byte* to) const {
  const auto offset = reinterpret_cast<uintptr_t>(part.data()) - reinterpret_cast<uintptr_t>(bytes_.data());
  return offset < bytes_.size() &&
         ::pread(file_.get(), to, part.size(), static_cast<off_t>(offset)) == std::ssize(part);
}

}  // namespace norma

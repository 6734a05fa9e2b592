#include "base/os/file.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "base/os/paths.h"
#include "base/os/windows/win32.h"
#include "base/printable.h"

namespace norma::os {
namespace {

struct Opening {
  DWORD access;
  DWORD disposition;
  DWORD flags;
};

Opening opening_of(File::Mode mode) {
  switch (mode) {
    case File::Mode::read:
    case File::Mode::read_at_once:
      break;
    case File::Mode::append:
      return {FILE_GENERIC_WRITE & ~FILE_WRITE_DATA, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT};
    case File::Mode::lock:
      return {GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT};
    case File::Mode::create:
      return {GENERIC_WRITE, CREATE_NEW, 0};
    case File::Mode::create_unnamed:  // It has a name, which goes however the process ends.
      return {GENERIC_WRITE | DELETE, CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE};
  }
  return {GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS};  // Which lets a folder be opened.
}

/// As on other systems, an open file can be renamed, deleted or written by another.
HANDLE open_shared(const std::filesystem::path& path, Opening opening) {
  return ::CreateFileW(path.c_str(), opening.access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                       nullptr, opening.disposition, opening.flags, nullptr);
}

int open_descriptor(std::filesystem::path path, File::Mode mode) {
  // The system would stop reading at a NUL, and open another file.
  if (path.native().find(L'\0') != std::wstring::npos)
    fail("the path '{}' holds a NUL", printable(path.string()));
  if (mode == File::Mode::create_unnamed) path /= fmt::format(".norma-{:08x}.tmp", std::random_device{}());
  const HANDLE handle = open_shared(path, opening_of(mode));
  if (handle == INVALID_HANDLE_VALUE) return -1;
  const int descriptor = ::_open_osfhandle(reinterpret_cast<intptr_t>(handle), _O_NOINHERIT);
  if (descriptor >= 0) return descriptor;
  ::CloseHandle(handle);
  ::SetLastError(ERROR_TOO_MANY_OPEN_FILES);
  return -1;
}

DWORD at_once(size_t bytes) { return static_cast<DWORD>(std::min<size_t>(bytes, 1 << 30)); }

/// Windows counts tenths of a microsecond from 1601.
int64_t nanoseconds(LARGE_INTEGER time) {
  return static_cast<int64_t>((static_cast<uint64_t>(time.QuadPart) - 116'444'736'000'000'000) * 100);
}

bool lock_first_byte(int descriptor, DWORD flags) {
  OVERLAPPED start{};
  return ::LockFileEx(handle_of(descriptor), LOCKFILE_EXCLUSIVE_LOCK | flags, 0, 1, 0, &start) != 0;
}

/// Unlike MoveFileEx(), it replaces a file that is open. Only NTFS can.
bool rename_as_posix(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr auto extended_rename = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);  // FileRenameInfoEx.
  constexpr DWORD replace_even_if_open = 3;
  const std::wstring name = text_from(
      [&](wchar_t* text, DWORD size) { return ::GetFullPathNameW(to.c_str(), size, text, nullptr); });
  const auto name_bytes = static_cast<DWORD>(name.size() * sizeof(wchar_t));
  std::vector<std::byte> bytes(sizeof(FILE_RENAME_INFO) + name_bytes);
  std::memcpy(bytes.data(), &replace_even_if_open, sizeof(DWORD));
  std::memcpy(&bytes[offsetof(FILE_RENAME_INFO, FileNameLength)], &name_bytes, sizeof(DWORD));
  std::memcpy(&bytes[offsetof(FILE_RENAME_INFO, FileName)], name.data(), name_bytes);

  const HANDLE file = open_shared(from, {DELETE, OPEN_EXISTING, 0});
  if (file == INVALID_HANDLE_VALUE) return false;
  const BOOL is_done =
      ::SetFileInformationByHandle(file, extended_rename, bytes.data(), at_once(bytes.size()));
  ::CloseHandle(file);
  return is_done != 0;
}

}  // namespace

File::File(const std::filesystem::path& path, Mode mode, const std::filesystem::path& name)
    : name_(name.empty() ? path : name), descriptor_(open_descriptor(path, mode)) {
  if (descriptor_ < 0) fail_to(opening_of(mode).disposition == OPEN_EXISTING ? "open" : "write");
}

File::~File() { ::_close(descriptor_); }

std::optional<File::Status> File::status() const {
  const HANDLE handle = handle_of(descriptor_);
  if (::GetFileType(handle) != FILE_TYPE_DISK) return Status{};
  FILE_BASIC_INFO times;
  FILE_STANDARD_INFO sizes;
  if (!::GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof times) ||
      !::GetFileInformationByHandleEx(handle, FileStandardInfo, &sizes, sizeof sizes))
    return std::nullopt;
  return Status{.is_regular = sizes.Directory == 0,
                .is_folder = sizes.Directory != 0,
                .size = static_cast<size_t>(sizes.EndOfFile.QuadPart),
                .written = nanoseconds(times.LastWriteTime),
                .changed = nanoseconds(times.ChangeTime)};
}

size_t File::read_at(size_t offset, std::span<std::byte> to) const {
  OVERLAPPED start{};
  start.Offset = static_cast<DWORD>(offset);
  start.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  return ::ReadFile(handle_of(descriptor_), to.data(), at_once(to.size()), &count, &start) ? count : 0;
}

void File::write(std::span<const std::byte> bytes) const {
  for (DWORD written = 0; !bytes.empty(); bytes = bytes.subspan(written)) {
    if (!::WriteFile(handle_of(descriptor_), bytes.data(), at_once(bytes.size()), &written, nullptr))
      fail_to("write");
  }
}

void File::sync() const {
  if (!::FlushFileBuffers(handle_of(descriptor_))) fail_to("write");
}

bool File::try_lock() const { return lock_first_byte(descriptor_, LOCKFILE_FAIL_IMMEDIATELY); }

void File::lock() const {
  if (!lock_first_byte(descriptor_, 0)) fail_to("lock");
}

/// A file has those of its folder.
void File::copy_permissions_of(const std::filesystem::path& /*other*/) const {}

std::filesystem::path File::private_path() const {
  const std::wstring path = path_of(handle_of(descriptor_));
  if (path.empty()) fail_to("write");
  return path;
}

bool File::link_as(const std::filesystem::path& path) const {
  return ::CreateHardLinkW(path.c_str(), private_path().c_str(), nullptr) != 0;
}

void File::fail_to(std::string_view action) const {
  const DWORD code = ::GetLastError();
  set_errno();
  const std::string cause = code == ERROR_SHARING_VIOLATION || code == ERROR_USER_MAPPED_FILE
                                ? "another program is using it"
                            : errno == EIO ? fmt::format("Windows error {}", code)
                                           : std::generic_category().message(errno);
  fail("cannot {} '{}': {}", action, name_.string(), cause);
}

bool rename_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  return rename_as_posix(from, to) || ::MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING) != 0;
}

bool is_link(const std::filesystem::path& path) {
  const DWORD attributes = ::GetFileAttributesW(path.c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES || (attributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0) return false;

  // OneDrive's files and compressed ones are reparse points too, but their tags stand for no other name.
  FILE_ATTRIBUTE_TAG_INFO point{};
  const HANDLE file = open_shared(
      path, {FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_BACKUP_SEMANTICS});
  if (file != INVALID_HANDLE_VALUE) {
    ::GetFileInformationByHandleEx(file, FileAttributeTagInfo, &point, sizeof point);
    ::CloseHandle(file);
  }
  return point.ReparseTag == 0 || IsReparseTagNameSurrogate(point.ReparseTag) != 0;
}

/// By trying, as network shares and synchronised folders say that they have hard links and then refuse them.
bool allows_unnamed_files(const std::filesystem::path& folder) try {
  const File trial(folder, File::Mode::create_unnamed);
  const std::filesystem::path second = trial.private_path().concat("2");
  return trial.link_as(second) && ::DeleteFileW(second.c_str()) != 0;
} catch (const Error&) {
  return false;
}

}  // namespace norma::os

// An entry is one file:
//
//   version (4 bytes) | nonce (12) | its bytes, under AES-256-GCM | tag (16)
//
// The time at which it was written stands for its last use. Nothing is synced or locked, as an entry that a
// crash or another process has spoilt fails its tag, and is then computed again.

#include "server/disk_cache.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "base/os/file.h"
#include "base/os/process.h"

namespace norma::server {
namespace {

namespace fs = std::filesystem;

constexpr std::array entry_version = {std::byte{'n'}, std::byte{'k'}, std::byte{'v'}, std::byte{1}};
using Nonce = std::array<std::byte, 12>;
using Tag = std::array<std::byte, 16>;
constexpr size_t header_bytes = sizeof entry_version + sizeof(Nonce);
/// What is ciphered at a time, so that it is still in the processor's cache when it is copied.
constexpr size_t piece_bytes = 256 << 10;

unsigned char* raw(std::byte* bytes) { return reinterpret_cast<unsigned char*>(bytes); }
const unsigned char* raw(const std::byte* bytes) { return reinterpret_cast<const unsigned char*>(bytes); }

/// With good arguments, libcrypto fails only for want of memory.
void check_crypto(bool has_worked) {
  if (!has_worked) throw std::bad_alloc();
}

PrefixStore::Key sha256(std::initializer_list<std::span<const std::byte>> parts) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  check_crypto(context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1);
  for (const auto part : parts) check_crypto(EVP_DigestUpdate(context.get(), part.data(), part.size()) == 1);
  PrefixStore::Key hash;
  check_crypto(EVP_DigestFinal_ex(context.get(), raw(hash.data()), nullptr) == 1);
  return hash;
}

std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

class Cipher {
 public:
  enum Direction { decrypting, encrypting };

  Cipher(Direction direction, const PrefixStore::Key& key, const std::byte* nonce) {
    const PrefixStore::Key secret = sha256({bytes_of("cipher"), key});
    check_crypto(context_ && EVP_CipherInit_ex(context_.get(), EVP_aes_256_gcm(), nullptr, raw(secret.data()),
                                               raw(nonce), direction) == 1);
  }

  /// At most one piece.
  void apply(std::span<const std::byte> from, std::byte* to) {
    int size = static_cast<int>(from.size());
    check_crypto(EVP_CipherUpdate(context_.get(), raw(to), &size, raw(from.data()), size) == 1);
  }

  Tag seal() {
    Tag tag;
    check_crypto(finish() &&
                 EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_GET_TAG, sizeof tag, &tag) == 1);
    return tag;
  }

  bool is_authentic(Tag tag) {
    return EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_SET_TAG, sizeof tag, &tag) == 1 && finish();
  }

 private:
  bool finish() {
    unsigned char nothing = 0;
    int size = 0;
    return EVP_CipherFinal_ex(context_.get(), &nothing, &size) == 1;
  }

  std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context_{EVP_CIPHER_CTX_new(),
                                                                           EVP_CIPHER_CTX_free};
};

bool read_entry(const fs::path& path, const PrefixStore::Key& key, std::span<std::byte> to) {
  const os::File file(path, os::File::Mode::read_at_once);
  size_t offset = 0;
  const auto read = [&](std::span<std::byte> part) {
    return file.read_at(std::exchange(offset, offset + part.size()), part) == part.size();
  };
  std::array<std::byte, header_bytes> header;
  if (!read(header) || !std::ranges::equal(std::span(header).first<sizeof entry_version>(), entry_version))
    return false;
  Cipher cipher(Cipher::decrypting, key, &header[sizeof entry_version]);
  for (size_t at = 0; at < to.size(); at += piece_bytes) {
    const std::span piece = to.subspan(at, std::min(piece_bytes, to.size() - at));
    if (!read(piece)) return false;
    cipher.apply(piece, piece.data());
  }
  Tag tag;
  return read(tag) && cipher.is_authentic(tag);
}

void write_entry(const fs::path& path, const PrefixStore::Key& key, std::span<const std::byte> bytes) {
  Nonce nonce;
  check_crypto(RAND_bytes(raw(nonce.data()), sizeof nonce) == 1);
  const os::File file(path, os::File::Mode::create);
  file.write(entry_version);
  file.write(nonce);
  Cipher cipher(Cipher::encrypting, key, nonce.data());
  std::vector<std::byte> ciphered(std::min(piece_bytes, bytes.size()));
  for (size_t at = 0; at < bytes.size(); at += piece_bytes) {
    const std::span piece = bytes.subspan(at, std::min(piece_bytes, bytes.size() - at));
    cipher.apply(piece, ciphered.data());
    file.write(std::span(ciphered).first(piece.size()));
  }
  file.write(cipher.seal());
}

class DiskCache final : public PrefixStore {
 public:
  DiskCache(fs::path folder, uint64_t capacity, std::function<void(std::string_view)> log)
      : folder_(std::move(folder)),
        capacity_(capacity),
        log_(std::move(log)),
        build_(sha256({entry_version, bytes_of(os::program_stamp())})) {}

  Key chained(const Key& before, std::span<const std::byte> more) const override {
    return sha256({build_, before, more});
  }

  uint64_t capacity() const override { return capacity_; }

  bool contains(const Key& key) const override {
    std::error_code missing;
    return exists(path_of(key), missing);
  }

  bool read(const Key& key, std::span<std::byte> to) override {
    const fs::path path = path_of(key);
    try {
      if (read_entry(path, key, to)) return true;
    } catch (const Error&) {
      return false;
    }
    std::error_code ignored;
    fs::remove(path, ignored);
    return false;
  }

  void keep(const Key& key, std::span<const std::byte> bytes) override {
    const fs::path path = path_of(key);
    if (mark_as_used(path)) return;
    const fs::path unfinished = fs::path(path).concat(fmt::format(".{}", os::process_id()));
    const std::scoped_lock lock(mutex_);
    try {
      if (!take_room(header_bytes + bytes.size() + sizeof(Tag))) return;
      write_entry(unfinished, key, bytes);
      fs::rename(unfinished, path);
      mark_as_used(path);  // The system's own clock for files is too coarse to keep their order.
    } catch (const std::runtime_error& error) {
      std::error_code ignored;
      fs::remove(unfinished, ignored);
      room_ = 0;
      if (!std::exchange(has_failed_, true))
        log_(fmt::format("A prefix is not cached on disk: {}", error.what()));
    }
  }

 private:
  fs::path path_of(const Key& key) const {
    const Key name = sha256({bytes_of("name"), key});
    return folder_ / fmt::format("{:02x}", fmt::join(std::span(raw(name.data()), name.size()), ""));
  }

  static bool mark_as_used(const fs::path& path) {
    std::error_code missing;
    last_write_time(path, fs::file_time_type::clock::now(), missing);
    return !missing;
  }

  /// It clears a tenth of the cache at a time, and looks again when that is used up. So it seldom lists the
  /// folder, and yet sees what other processes add.
  bool take_room(uint64_t bytes) {
    if (bytes > room_) room_ = clear_room(std::max(bytes, capacity_ / 10));
    if (bytes > room_) return false;
    room_ -= bytes;
    return true;
  }

  /// Returns as much of `wanted` as there is now. It leaves the disk at least as much as it takes.
  uint64_t clear_room(uint64_t wanted) const {
    if (wanted > capacity_) return 0;
    if (create_directories(folder_)) permissions(folder_, fs::perms::owner_all);
    std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> entries;
    uint64_t used = 0;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
      std::error_code gone;
      const uint64_t size = entry.file_size(gone);
      if (gone) continue;
      entries.emplace_back(entry.last_write_time(gone), size, entry.path());
      used += size;
    }
    const uint64_t limit = std::min(capacity_, (used + space(folder_).available) / 2);
    std::ranges::sort(entries);
    for (const auto& [time, size, path] : entries) {
      if (used + wanted <= limit) break;
      fs::remove(path);
      used -= size;
    }
    return std::min(wanted, limit - std::min(limit, used));
  }

  fs::path folder_;
  uint64_t capacity_;
  std::function<void(std::string_view)> log_;
  Key build_;

  std::mutex mutex_;  // For writing, and the next two.
  uint64_t room_ = 0;
  bool has_failed_ = false;
};

}  // namespace

std::shared_ptr<PrefixStore> disk_cache(const fs::path& folder, uint64_t bytes,
                                        std::function<void(std::string_view)> log) {
  return std::make_shared<DiskCache>(folder, bytes, std::move(log));
}

}  // namespace norma::server

#include "hub/remote.h"

#include <fcntl.h>
#include <openssl/evp.h>

#include <array>
#include <chrono>
#include <memory>
#include <thread>

#include "base/descriptor.h"
#include "base/json_node.h"
#include "base/mapped_file.h"
#include "hub/http.h"

namespace norma::hub {
namespace {

/// Calls `attempt` until it succeeds, or fails three times running with no rise in `progress()`.
template <class Attempt, class Measure>
void retry_transient(const std::string& action, Attempt attempt, Measure progress) {
  uint64_t furthest = progress();
  for (int failures = 0;;) {
    try {
      return attempt();
    } catch (const TransientError& error) {
      failures = progress() > furthest ? 0 : failures + 1;
      furthest = std::max<uint64_t>(furthest, progress());
      if (failures == 3) fail("cannot {}: {}", action, error.what());
      std::this_thread::sleep_for(std::chrono::milliseconds(300) * failures * failures);
    }
  }
}

/// Reads a header such as `<https://host/path?cursor=x>; rel="next"`. The rest of the address is not used, so
/// the token stays with the endpoint.
std::string query_of_next_page(const std::string& link) {
  const size_t end = link.find(">; rel=\"next\"");
  const size_t start = link.rfind('?', end);
  return end == link.npos || start == link.npos ? "" : link.substr(start, end - start);
}

class Digest {
 public:
  explicit Digest(const EVP_MD* function) { check(context_ && EVP_DigestInit(context_.get(), function)); }

  void add(std::span<const std::byte> bytes) {
    check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  }

  std::string in_hexadecimal() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned size = 0;
    check(EVP_DigestFinal(context_.get(), bytes.data(), &size));
    std::string digits;
    for (const unsigned char byte : std::span(bytes).first(size)) digits += fmt::format("{:02x}", byte);
    return digits;
  }

 private:
  static void check(bool succeeded) {
    if (!succeeded) fail("OpenSSL cannot compute a hash");
  }

  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace

Remote::Remote(const Settings& settings, std::string repository)
    : settings_(settings), repository_(std::move(repository)) {
  constexpr int most_pages = 100;
  std::string query = "?recursive=true";
  for (int page = 0; !query.empty(); ++page) {
    if (page == most_pages) fail("'{}' has more than {} pages of files", repository_, most_pages);
    retry_transient(
        fmt::format("list '{}' at {}", repository_, settings_.endpoint), [&] { query = list_page(query); },
        [] { return 0U; });
  }
}

std::string Remote::list_page(const std::string& query) {
  constexpr size_t most_bytes = 16 << 20;
  const std::string url = fmt::format("{}/api/models/{}/tree/main", settings_.endpoint, repository_);
  std::string body;
  const Reply reply = http_get({url + query, settings_.token, 0, [&](uint64_t, std::string_view bytes) {
                                  body += bytes;
                                  if (body.size() > most_bytes) fail("{}: the reply is too long", url);
                                }});
  check_status(reply.status);

  for (const JsonNode& entry : JsonNode::parse(body, url).elements()) {
    const auto path = entry["path"].get<std::string_view>();
    if (entry["type"].get<std::string_view>() != "file" || !is_plain_path(path)) continue;
    const JsonNode stored = entry["lfs"].otherwise(entry);
    if (stored["size"].get<int64_t>() < 0) stored["size"].refuse();
    files_[std::string(path)] = {static_cast<uint64_t>(stored["size"].get<int64_t>()),
                                 std::string(stored["oid"].get<std::string_view>()), bool(entry["lfs"])};
  }
  return query_of_next_page(reply.link);
}

Paths Remote::paths() const {
  Paths all;
  for (const auto& [path, listing] : files_) all.push_back(path);
  return all;
}

std::filesystem::path Remote::download(const std::string& path, const std::filesystem::path& folder) const {
  std::filesystem::path local = folder / path;
  create_directories(local.parent_path());
  // What an earlier run left may be of an older version of the file, so that gets a second try from the
  // start.
  for (int tries = exists(local) ? 2 : 1; tries > 0; --tries) {
    download_rest(path, local);
    if (has_listed_hash(path, local)) return local;
    std::filesystem::remove(local);
  }
  fail("'{}' of '{}' arrived damaged: its hash is not the listed one", path, repository_);
}

void Remote::download_rest(const std::string& path, const std::filesystem::path& local) const {
  const uint64_t size = files_.at(path).size;
  const Descriptor file(local, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW);
  uint64_t held = file_size(local);
  if (const uint64_t room = space(local).available; held < size && size - held > room) {
    fail("'{}' needs {} MB more, but the disk of '{}' has {} MB free", path, (size - held) / 1'000'000,
         settings_.cache.string(), room / 1'000'000);
  }

  const std::string task = "Downloading " + path;
  const auto append = [&](uint64_t offset, std::string_view bytes) {
    if (offset + bytes.size() > size) fail("'{}' of '{}' is longer than listed", path, repository_);
    if (offset < held) resize_file(local, offset);
    file.write(std::as_bytes(std::span(bytes)));
    held = offset + bytes.size();
    report(task, held, size);
  };
  const std::string url =
      fmt::format("{}/{}/resolve/main/{}", settings_.endpoint, repository_, escape_path(path));
  const auto attempt = [&] {
    if (held < size) check_status(http_get({url, settings_.token, held, append}).status);
    if (held < size) throw TransientError(fmt::format("the server sent {} of {} bytes", held, size));
  };
  retry_transient(fmt::format("download '{}' of '{}'", path, repository_), attempt, [&] { return held; });
  file.sync();
}

bool Remote::has_listed_hash(const std::string& path, const std::filesystem::path& local) const {
  constexpr size_t slice = 8 << 20;
  const Listing& listing = files_.at(path);
  const MappedFile file(local);
  const size_t size = file.bytes().size();

  Digest digest(listing.is_large ? EVP_sha256() : EVP_sha1());
  const std::string git_header = listing.is_large ? "" : fmt::format("blob {}{}", size, '\0');
  digest.add(std::as_bytes(std::span(git_header)));
  for (size_t done = 0; done < size; done += slice) {
    const auto bytes = file.bytes().subspan(done, std::min(slice, size - done));
    digest.add(bytes);
    file.release(bytes);
    report("Checking " + path, done + bytes.size(), size);
  }
  return digest.in_hexadecimal() == listing.hash;
}

void Remote::check_status(long status) const {
  // The hub does not tell strangers whether a repository is private or missing.
  if (status == 401 || status == 403) {
    fail("'{}' does not exist, or is private or gated: {} (HTTP {})", repository_,
         settings_.token.empty() ? "set HF_TOKEN to a token that may read it" : "the token may not read it",
         status);
  }
  if (status == 404) fail("'{}' was not found at {}", repository_, settings_.endpoint);
  if (status / 100 != 2) fail("cannot fetch '{}': the server answered {}", repository_, status);
}

void Remote::report(const std::string& task, uint64_t done, uint64_t total) const {
  constexpr uint64_t least_reported = 4 << 20;  // A checkpoint has many small files.
  if (settings_.on_progress && total >= least_reported) settings_.on_progress({task, done, total});
}

}  // namespace norma::hub

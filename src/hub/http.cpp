#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <exception>
#include <memory>

#include "base/os/certificates.h"
#include "base/printable.h"

namespace norma::hub {
namespace {

constexpr long partial_content = 206;

/// Reads a RateLimit header, such as `"api";r=0;t=55`: no request remains, for 55 seconds.
std::optional<std::chrono::seconds> reset_of_spent_limit(std::string header) {
  constexpr std::string_view spent = ";r=0;t=";
  std::erase(header, ' ');
  const size_t at = header.find(spent);
  if (at == header.npos) return std::nullopt;
  uint32_t seconds = 0;
  std::from_chars(&header[at + spent.size()], std::to_address(header.end()), seconds);
  return std::chrono::seconds(seconds);
}

/// Reads a Link header, such as `<https://host/path?cursor=x>; rel="next"`.
std::string link_to_next(std::string header) {
  std::erase_if(header, [](char c) { return c == ' ' || c == '"'; });
  const size_t relation = header.find(";rel=next");
  const size_t start = header.rfind('<', relation);
  if (relation == header.npos || start == header.npos) return "";
  return header.substr(start + 1, header.find('>', start) - start - 1);
}

struct Transfer {
  const Request& request;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl{curl_easy_init(), curl_easy_cleanup};
  uint64_t received = 0;
  bool is_untrusted = false;
  std::exception_ptr thrown = {};  // An exception may not pass through libcurl.

  template <class T>
  void set(CURLoption option, T value) const {
    const CURLcode code = curl_easy_setopt(curl.get(), option, value);
    if (code != CURLE_OK) fail("cannot set up a download: {}", curl_easy_strerror(code));
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  /// Of the last reply. A header that is repeated is joined with commas.
  std::string header(const char* name) const {
    std::string values;
    curl_header* found = nullptr;
    for (size_t i = 0; curl_easy_header(curl.get(), name, i, CURLH_HEADER, -1, &found) == CURLHE_OK; ++i) {
      values += fmt::format("{}{}", i == 0 ? "" : ",", found->value);
    }
    return values;
  }

  std::optional<std::chrono::seconds> pause() const {
    if (const auto reset = reset_of_spent_limit(header("RateLimit")); reset && status() == 429) return reset;
    if (header("Retry-After").empty()) return std::nullopt;
    curl_off_t seconds = 0;  // libcurl reads a date too.
    curl_easy_getinfo(curl.get(), CURLINFO_RETRY_AFTER, &seconds);
    return std::chrono::seconds(std::max<curl_off_t>(seconds, 0));
  }

  void trust(const Certificates& certificates) const {
    if (certificates.file.empty() && certificates.folder.empty()) return;
    const std::string file = certificates.file.string();
    const std::string folder = certificates.folder.string();
    const auto or_null = [](const std::string& path) { return path.empty() ? nullptr : path.c_str(); };
    for (const CURLoption option : {CURLOPT_CAINFO, CURLOPT_PROXY_CAINFO}) set(option, or_null(file));
    // These may fail, as not every TLS library reads a folder.
    for (const CURLoption option : {CURLOPT_CAPATH, CURLOPT_PROXY_CAPATH})
      curl_easy_setopt(curl.get(), option, or_null(folder));
  }

  std::string host() const {
    char* address = nullptr;
    curl_easy_getinfo(curl.get(), CURLINFO_EFFECTIVE_URL, &address);
    const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
    char* name = nullptr;
    curl_url_set(url.get(), CURLUPART_URL, address, 0);
    curl_url_get(url.get(), CURLUPART_HOST, &name, 0);
    const std::unique_ptr<char, decltype(&curl_free)> owned(name, curl_free);
    return name != nullptr ? name : "";
  }

  /// With no file of authorities, libcurl leaves the check to Schannel, and Wine's makes none.
  static int check_peer(void* self, char* /*its_address*/, char* /*ours*/, int /*its_port*/,
                        int /*our_port*/) noexcept {
    Transfer& transfer = *static_cast<Transfer*>(self);
    curl_tlssessioninfo* tls = nullptr;
    curl_easy_getinfo(transfer.curl.get(), CURLINFO_TLS_SSL_PTR, &tls);
    if (tls == nullptr || tls->backend != CURLSSLBACKEND_SCHANNEL || tls->internals == nullptr)
      return CURL_PREREQFUNC_OK;
    try {
      transfer.is_untrusted = !os::system_trusts(tls->internals, transfer.host());
      if (!transfer.is_untrusted) return CURL_PREREQFUNC_OK;
    } catch (...) {
      transfer.thrown = std::current_exception();
    }
    return CURL_PREREQFUNC_ABORT;
  }

  static size_t receive(char* bytes, size_t /*one*/, size_t size, void* self) noexcept {
    Transfer& transfer = *static_cast<Transfer*>(self);
    if (transfer.status() / 100 != 2) return 0;
    try {
      const uint64_t start = transfer.status() == partial_content ? transfer.request.offset : 0;
      transfer.request.on_body(start + transfer.received, {bytes, size});
      transfer.received += size;
      return size;
    } catch (...) {
      transfer.thrown = std::current_exception();
      return 0;
    }
  }
};

}  // namespace

Reply http_get(const Settings& settings, const Request& request) {
  std::array<char, CURL_ERROR_SIZE> message{};
  Transfer transfer{request};
  transfer.set(CURLOPT_URL, request.url.c_str());
  transfer.set(CURLOPT_PROTOCOLS_STR, "http,https");
  transfer.set(CURLOPT_USERAGENT, "norma");
  transfer.set(CURLOPT_FOLLOWLOCATION, 1L);
  transfer.set(CURLOPT_MAXREDIRS, 10L);
  transfer.set(CURLOPT_NOSIGNAL, 1L);
  transfer.set(CURLOPT_CONNECTTIMEOUT, 20L);
  transfer.set(CURLOPT_LOW_SPEED_LIMIT, 1L);  // Gives up after a minute of silence.
  transfer.set(CURLOPT_LOW_SPEED_TIME, 60L);
  transfer.set(CURLOPT_BUFFERSIZE, 512L << 10);
  transfer.set(CURLOPT_ERRORBUFFER, message.data());
  transfer.set(CURLOPT_WRITEFUNCTION, &Transfer::receive);
  transfer.set(CURLOPT_WRITEDATA, &transfer);
  // Only Schannel looks for revocations, and it would refuse an authority that publishes none.
  transfer.set(CURLOPT_SSL_OPTIONS, long{CURLSSLOPT_REVOKE_BEST_EFFORT});
  transfer.trust(settings.certificates);
  if (settings.certificates.file.empty()) {
    transfer.set(CURLOPT_PREREQFUNCTION, &Transfer::check_peer);
    transfer.set(CURLOPT_PREREQDATA, &transfer);
  }
  if (request.offset > 0 || request.end) {
    const std::string last = request.end ? std::to_string(*request.end - 1) : "";
    transfer.set(CURLOPT_RANGE, fmt::format("{}-{}", request.offset, last).c_str());
  }
  if (!settings.token.empty()) {
    transfer.set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    transfer.set(CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
  }

  const CURLcode code = curl_easy_perform(transfer.curl.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  const long status = transfer.status();
  if (status == 408 || status == 429 || status >= 500) {
    throw TransientError(fmt::format("the server answered {}", status), status, transfer.pause());
  }
  const std::string cause = transfer.is_untrusted
                                ? "no authority of this system vouches for it"
                                : printable(message[0] ? message.data() : curl_easy_strerror(code), 200);
  if (transfer.is_untrusted || code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    fail("cannot trust {}: {} (SSL_CERT_FILE names the authorities to trust)", settings.endpoint, cause);
  }
  if (code != CURLE_OK && status < 400) throw TransientError(cause);
  return {status, link_to_next(transfer.header("Link")), transfer.header("X-Error-Code"),
          printable(transfer.header("X-Error-Message"), 300)};
}

std::string escape(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = (byte < 0x80 && std::isalnum(byte)) || c == '.' || c == '-' || c == '_';
    escaped += is_plain || kept.find(c) != kept.npos ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

std::string unescape(std::string_view text) {
  const std::string terminated(text);
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> plain(
      curl_easy_unescape(nullptr, terminated.c_str(), 0, &size), curl_free);
  if (!plain) throw std::bad_alloc();
  return {plain.get(), static_cast<size_t>(size)};
}

}  // namespace norma::hub

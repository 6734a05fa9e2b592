#include "hub/http.h"

#include <curl/curl.h>

#include <array>
#include <cctype>
#include <exception>
#include <memory>

#include "base/printable.h"

namespace norma::hub {
namespace {

constexpr long kPartialContent = 206;

struct Transfer {
  const Request& request;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl{curl_easy_init(), curl_easy_cleanup};
  uint64_t received = 0;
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

  std::string header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(curl.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
  }

  static size_t receive(char* bytes, size_t /*one*/, size_t size, void* self) noexcept {
    Transfer& transfer = *static_cast<Transfer*>(self);
    if (transfer.status() / 100 != 2) return 0;
    try {
      const uint64_t start = transfer.status() == kPartialContent ? transfer.request.offset : 0;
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

Reply http_get(const Request& request) {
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
  if (request.offset > 0) transfer.set(CURLOPT_RANGE, fmt::format("{}-", request.offset).c_str());
  if (!request.token.empty()) {
    transfer.set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    transfer.set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }

  const CURLcode code = curl_easy_perform(transfer.curl.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  const long status = transfer.status();
  if (status == 429 || status >= 500) throw TransientError(fmt::format("the server answered {}", status));
  if (code != CURLE_OK && status < 400) {
    throw TransientError(printable(message[0] ? message.data() : curl_easy_strerror(code), 200));
  }
  return {status, transfer.header("Link")};
}

std::string escape_path(std::string_view path) {
  std::string escaped;
  for (const unsigned char c : path) {
    const bool is_plain = (c < 0x80 && std::isalnum(c)) || c == '/' || c == '.' || c == '-' || c == '_';
    escaped += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return escaped;
}

}  // namespace norma::hub

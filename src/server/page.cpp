#include "server/page.h"

namespace norma::server {
namespace {

using namespace std::string_view_literals;

struct PageFile {
  std::string_view name;
  std::string_view text;
};

constexpr PageFile page_files[] = {
#include "page_files.inc"
};

/// Even if markup did get into the page, it could run nothing and load nothing.
constexpr std::string_view page_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

std::string_view media_type_of(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

}  // namespace

std::optional<http::Response> page_file(std::string_view path) {
  for (const auto& [name, text] : page_files) {
    if (name != (path == "/" ? "/index.html" : path)) continue;
    return http::Response{
        200,
        media_type_of(name),
        std::string(text),
        {{"Content-Security-Policy", std::string(page_policy)}, {"Cache-Control", "no-cache"}}};
  }
  return std::nullopt;
}

}  // namespace norma::server

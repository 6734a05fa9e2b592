#pragma once

#include <optional>
#include <string_view>

#include "server/http.h"

namespace norma::server {

/// The file of the chat page that has this path, if any does.
std::optional<http::Response> page_file(std::string_view path);

}  // namespace norma::server

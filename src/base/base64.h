#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace norma {

std::string to_base64(std::span<const std::byte> bytes);

/// Nothing if a character is not of the alphabet.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace norma

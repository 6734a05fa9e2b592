#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace norma {

/// Stands for some bytes: nobody can find two texts that have the same.
using Digest = std::array<uint32_t, 8>;

/// BLAKE2s, as in RFC 7693.
Digest digest_of(std::string_view bytes);

}  // namespace norma

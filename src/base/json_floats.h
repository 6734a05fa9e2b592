#pragma once

#include <span>
#include <string>

namespace norma {

/// A JSON array of finite floats, each in the fewest digits that read back as the same float.
std::string json_array_of(std::span<const float> values);

}  // namespace norma

#pragma once

#include <span>
#include <string>
#include <string_view>

namespace norma {

/// The end of a message about a word that is not known: "; did you mean 'x'?", or nothing if none of the
/// known words is close.
std::string suggestion(std::string_view word, std::span<const std::string> known);

}  // namespace norma

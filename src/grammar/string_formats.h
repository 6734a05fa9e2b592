#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace norma::grammar {

/// A regular expression for the whole of a string in one of JSON Schema's formats. It leaves out a few rare
/// forms, such as leap seconds. None for a name that the standard does not have, which is a mere annotation.
/// Refuses a standard format that no pattern can describe.
std::optional<std::string> format_pattern(std::string_view name);

}  // namespace norma::grammar

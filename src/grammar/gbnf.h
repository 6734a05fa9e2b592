#pragma once

#include <string_view>

#include "grammar/builder.h"

namespace norma::grammar {

/// The rule `root` of a grammar in llama.cpp's notation. A mistake is an Error with its line and column.
Symbol gbnf(Builder& builder, std::string_view source);

}  // namespace norma::grammar

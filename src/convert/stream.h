#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "convert/targets.h"

namespace norma::convert {

using ByteSink = std::function<void(std::span<const std::byte>)>;

/// Hands a target's encoded data to `sink`, a piece at a time. A value that is not finite, or would not be
/// once encoded, is an Error.
void stream_tensor(const Target& target, const ByteSink& sink);

}  // namespace norma::convert

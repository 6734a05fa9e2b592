#include "blocks/window.h"

#include "base/error.h"

namespace norma::blocks {

bool Windows::is_local(plan::Builder layer) const {
  if (size == 0) return false;
  constexpr std::string_view key = "attention.sliding_window_pattern";
  const gguf::Value* pattern = layer.metadata().value(layer.full_key(key));
  if (pattern == nullptr || !pattern->is_array()) {
    const int period = pattern == nullptr ? usual_period : layer.count(key);
    return period == 0 || layer.index() % period != (global == Global::First ? 0 : period - 1);
  }
  if (pattern->type() != gguf::ValueType::Bool) return layer.count(key) != 0;
  const auto flags = layer.get<std::vector<bool>>(key);
  if (layer.index() >= std::ssize(flags)) {
    fail("key '{}' has no entry for layer {}", layer.full_key(key), layer.index());
  }
  return flags[layer.index()];
}

plan::Mask Windows::mask(plan::Builder layer) const {
  return is_local(layer) ? plan::Mask{plan::Window{size}} : plan::Causal{};
}

}  // namespace norma::blocks

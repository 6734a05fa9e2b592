#include "blocks/window.h"

namespace norma::blocks {

bool Windows::is_local(plan::Builder layer) const {
  if (size == 0) return false;
  constexpr std::string_view key = "attention.sliding_window_pattern";
  if (layer.metadata().is_array(layer.full_key(key))) return *layer.flag(key);
  const int period = layer.metadata().contains(layer.full_key(key)) ? layer.count(key) : usual_period;
  return period == 0 || layer.index() % period != (global == Global::First ? 0 : period - 1);
}

plan::Mask Windows::mask(plan::Builder layer) const {
  return is_local(layer) ? plan::Mask{plan::Window{size}} : plan::Causal{};
}

}  // namespace norma::blocks

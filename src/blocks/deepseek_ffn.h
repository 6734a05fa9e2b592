#pragma once

#include "blocks/linear.h"

namespace norma::blocks {

/// Dense in the leading layers, and after them routed experts beside shared ones. The file's keys say how to
/// route; `usual_score` applies where they name no function.
Value deepseek_ffn(Builder layer, Value x, plan::Route::Score usual_score);

}  // namespace norma::blocks

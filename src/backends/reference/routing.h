#pragma once

#include "plan/ops.h"

namespace norma::reference {

/// One row of a Route. It works in float, since the last bit of a score can decide a choice.
plan::Floats route(const plan::Route& op, const plan::Floats& logits, const plan::Floats& given_experts);

}  // namespace norma::reference

#pragma once

#include "norma/adapter.h"
#include "plan/plan.h"

namespace norma::plan {

using norma::Adapter;

/// The plan in which each product W x that the adapter has factors for is W x + scale * alpha / rank * B A x.
/// The model's weights stay as they are. A tensor of the adapter that fits nothing is an Error that names it.
Plan adapted(Plan plan, const Adapter& adapter);

/// The same with one more input, a float for each token that multiplies the adapter's change.
Plan adapted_with_gain(Plan plan, const Adapter& adapter);

}  // namespace norma::plan

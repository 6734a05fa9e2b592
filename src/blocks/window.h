#pragma once

#include "plan/builder.h"

namespace norma::blocks {

/// Which layers are local, and see only a sliding window. "attention.sliding_window_pattern" holds a flag for
/// each layer, or a period in which one layer is global; a period of 0 makes all of them local.
struct Windows {
  enum class Global { Last, First };

  int size;  // With 0, no layer is local.
  int usual_period;
  Global global = Global::Last;

  bool is_local(plan::Builder layer) const;
  plan::Mask mask(plan::Builder layer) const;
};

}  // namespace norma::blocks

#pragma once

#include "convert/encoding.h"
#include "convert/targets.h"

namespace norma::convert {

/// Reads a target's values from the checkpoint. The job refers to the target.
Job job_for(const Target& target);

}  // namespace norma::convert

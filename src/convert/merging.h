#pragma once

#include "convert/targets.h"

namespace norma::convert {

/// Makes one tensor of a stack's members.
Target merged(Target stack, models::Mapping::Merge how);

}  // namespace norma::convert

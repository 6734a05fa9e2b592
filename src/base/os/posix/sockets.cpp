#include "base/os/sockets.h"

namespace norma::os {

bool needs_address_reuse() { return true; }

}  // namespace norma::os

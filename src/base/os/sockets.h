#pragma once

namespace norma::os {

/// Whether a server needs SO_REUSEADDR to listen again at once. Where it does not, that option would let two
/// servers share a port.
bool needs_address_reuse();

}  // namespace norma::os

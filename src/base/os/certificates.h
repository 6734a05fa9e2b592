#pragma once

#include <string>

namespace norma::os {

/// Whether the system's authorities vouch for the other end of a connection as `host`. `schannel_context` is
/// its CtxtHandle, so only Windows can say yes.
bool system_trusts(void* schannel_context, const std::string& host);

}  // namespace norma::os

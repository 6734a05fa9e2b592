#include "base/os/certificates.h"

namespace norma::os {

bool system_trusts(void* /*schannel_context*/, const std::string& /*host*/) { return false; }

}  // namespace norma::os

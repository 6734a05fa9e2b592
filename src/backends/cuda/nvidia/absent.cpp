// Stands in for the rest of this folder in a build without the toolkit.

#include "backends/cuda/runtime.h"
#include "backends/cuda/trust/process.h"

namespace norma::cuda {
namespace {

[[noreturn]] void refuse() { throw NotBuilt("this build has no CUDA; configure it with -DNORMA_CUDA=ON"); }

}  // namespace

std::shared_ptr<Runtime> open_runtime(int /*gpu*/) { refuse(); }
int count_gpus() { refuse(); }
Identity identity_of(int /*gpu*/) { refuse(); }
std::string_view check_program() { refuse(); }

}  // namespace norma::cuda

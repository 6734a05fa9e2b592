#include <cstdlib>

#include "cpu/plans.h"

namespace norma::testing {
namespace {

TEST(Isa, DefaultsToTheOneNamedOrElseTheFastest) {
  const char* named = std::getenv("NORMA_ISA");
  EXPECT_STREQ(cpu::default_kernels().name, named != nullptr ? named : cpu::usable_kernels().front().name);
}

}  // namespace
}  // namespace norma::testing

#include <gtest/gtest.h>

#include "backends/cpu/backend.h"
#include "plan/maker.h"
#include "plan/paths.h"

namespace norma::cpu {
namespace {

/// Such is the plan on which a GPU races the CPU.
TEST(OwnWeights, NeedNoFile) {
  plan::Maker maker;
  maker.add(plan::MatMul{maker.matrix_of({1, 2, 3, 4}, 2)}, {maker.rows({1, 10}, 2)}, 2);
  const std::vector<Token> tokens{0};
  EXPECT_EQ(plan::in_chunks(*Device().compile(maker.plan(), {}), {}, tokens, 1), (plan::Floats{21, 43}));
}

}  // namespace
}  // namespace norma::cpu

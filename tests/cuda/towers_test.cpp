#include "cuda/rig.h"
#include "support/architectures.h"
#include "support/gpu_towers.h"

namespace norma::testing {
namespace {

class CudaTowers : public ::testing::TestWithParam<std::string> {};

TEST_P(CudaTowers, LeaveNothingToTheCpuAndMatchTheReference) {
  cuda::Device gpu = first_gpu();
  expect_tower_to_match_the_reference(GetParam(), gpu);
}

INSTANTIATE_TEST_SUITE_P(, CudaTowers, ::testing::ValuesIn(tower_names()), test_name);

}  // namespace
}  // namespace norma::testing

#include "vulkan/rig.h"

namespace norma::testing {
namespace {

using gguf::TensorType;

class VulkanProducts : public OnVulkan {
 protected:
  /// Integer dot products and cooperative matrices, where the device has them, must change no bit.
  void expect_the_same_bits_with_all_abilities(int tokens, int chunk) const {
    const plan::Floats plain = fast(maker.plan(), tokens);
    vulkan::Abilities abilities = shared_context()->adapter().abilities;
    EXPECT_EQ(largest_difference(plain, run_with(abilities, maker.plan(), tokens, chunk)), 0);
    EXPECT_TRUE(abilities.matrices || std::getenv("NORMA_TEST_MATRICES") == nullptr);
    if (!abilities.matrices) return;
    abilities.matrices.reset();
    EXPECT_EQ(largest_difference(plain, run_with(abilities, maker.plan(), tokens, chunk)), 0);
  }
};

class VulkanWeights : public VulkanProducts, public ::testing::WithParamInterface<TensorType> {};

/// A scale of the packed formats may be rounded to a half, which is 2^-11 of a block, and of what an offset
/// cancels.
double tolerance_of(TensorType type) {
  using enum TensorType;
  if (type == F32 || type == F16 || type == BF16 || type == F8_E4M3) return 0x1p-18;
  return type == IQ4_XS || type == Q2_K || type == Q4_1 || type == Q5_1 || type == NVFP4 ? 0x1p-8 : 0x1p-12;
}

/// There are more blocks than slices, and neither the outputs nor the tokens fill their tiles.
TEST_P(VulkanWeights, MatchTheReferenceWithTheSameBitsInNarrowAndWideProducts) {
  const int inputs = gguf::info(GetParam()).block_values > 32 ? 768
                     : GetParam() == TensorType::F32          ? 601
                                                              : 608;
  maker.add(plan::MatMul{maker.random_matrix(GetParam(), inputs, 70), 0.5f, maker.normal(70)},
            {random_rows(11, inputs)}, 70);
  EXPECT_LT(error_of(maker.plan(), 11, 5), tolerance_of(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(, VulkanWeights, ::testing::ValuesIn(gguf::all_types()),
                         [](const auto& test) { return std::string(gguf::info(test.param).name); });

TEST_F(VulkanProducts, DotProductsAndMatricesChangeNoBit) {
  const plan::NodeId x = random_rows(37, 768);
  std::vector<plan::NodeId> products;
  for (const TensorType type : {TensorType::Q4_K, TensorType::Q6_K, TensorType::Q8_0})
    products.push_back(maker.add(plan::MatMul{maker.random_matrix(type, 768, 70)}, {x}, 70));
  maker.add(plan::Rearrange{{{0, 0, 70}, {1, 0, 70}, {2, 0, 70}}}, products, 210);
  expect_the_same_bits_with_all_abilities(37, 35);
}

TEST_F(VulkanProducts, AGatedMatrixMayBeLargerThanABuffer) {
  const plan::NodeId x = random_rows(10, 1024);
  const auto linear = [&] {
    return maker.add(plan::MatMul{maker.random_matrix(TensorType::Q8_0, 1024, 300), 0.1f, maker.normal(300)},
                     {x}, 300);
  };
  const plan::NodeId gated = maker.add(plan::Glu{plan::Activation::Gelu}, {linear(), linear()}, 300);
  maker.add(plan::Add{}, {random_rows(10, 300), gated}, 300);
  EXPECT_LT(error_of(maker.plan(), 10, 9), 0x1p-10);
}

/// One expert has more entries than a group holds, and one has none.
TEST_F(VulkanProducts, ExpertsMayBeLargerThanABuffer) {
  const plan::Route route{.used = 2, .selection_bias = {9, 0, 0, -9, 0}};
  const plan::NodeId choices = maker.add(route, {random_rows(36, 5)}, 4);
  const auto layer = [&](plan::NodeId x, int inputs, int outputs) {
    const plan::ExpertMatMul op{maker.random_matrix(TensorType::Q8_0, inputs, outputs, 5), maker.normal(5),
                                maker.normal(5 * outputs)};
    return maker.add(op, {x, choices}, 2 * outputs);
  };
  maker.add(plan::MixExperts{}, {layer(layer(random_rows(36, 640), 640, 96), 96, 20), choices}, 20);
  EXPECT_LT(error_of(maker.plan(), 36, 31), 0x1p-10);
  expect_the_same_bits_with_all_abilities(36, 36);
}

TEST_F(VulkanProducts, AValueThatIsNotFiniteSpoilsOnlyItsOwnToken) {
  plan::Floats x = maker.normal(10 * 64);
  x[64 + 3] = std::numeric_limits<float>::infinity();
  x[3 * 64 + 40] = std::numeric_limits<float>::quiet_NaN();
  maker.add(plan::MatMul{maker.random_matrix(TensorType::Q8_0, 64, 4)}, {maker.rows(x, 64)}, 4);
  const plan::Floats found = fast(maker.plan(), 10);
  for (int i = 0; i < 40; ++i) EXPECT_EQ(std::isfinite(found[i]), i / 4 != 1 && i / 4 != 3) << i;
}

}  // namespace
}  // namespace norma::testing

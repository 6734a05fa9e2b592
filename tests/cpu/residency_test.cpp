#include "backends/cpu/residency.h"

#include "cpu/plans.h"

namespace norma::testing {
namespace {

using gguf::TensorType;

/// Two layers, each of routed experts and then a plain matrix.
class Residency : public ::testing::Test {
 protected:
  void make_model(TensorType type) {
    constexpr int width = 256;
    constexpr int experts = 4;
    plan::NodeId x = maker.rows(maker.normal(size_t{9} * width), width);
    const auto choices =
        maker.add(plan::Route{.used = 1}, {maker.rows(maker.normal(size_t{9} * experts), experts)}, 2);
    for (int layer = 0; layer < 2; ++layer) {
      x = maker.add(plan::ExpertMatMul{maker.random_matrix(type, width, width, experts)}, {x, choices},
                    width);
      x = maker.add(plan::MatMul{maker.random_matrix(type, width, width)}, {x}, width);
    }
    matrix_bytes = gguf::row_bytes(type, width) * width;
  }

  /// In units of one matrix as the file has it, of which the model has ten.
  plan::WeightMemory memory(double packed, double in_all) const {
    const auto unit = static_cast<double>(matrix_bytes);
    return {static_cast<uint64_t>(packed * unit), static_cast<uint64_t>(in_all * unit)};
  }

  /// A letter for each product: packed, or in the file.
  std::string places(plan::WeightMemory within) const {
    std::string letters;
    for (const auto& choice : cpu::choose_residency(maker.plan(), cpu::default_kernels(), within).choices)
      letters += choice.is_packed ? 'P' : 'f';
    return letters;
  }

  PlanMaker maker;
  size_t matrix_bytes = 0;
};

TEST_F(Residency, PacksWhatEveryTokenReadsBeforeExperts) {
  make_model(TensorType::Q4_K);
  EXPECT_EQ(places(memory(10, 10)), "PPPP");
  EXPECT_EQ(places(memory(9, 10)), "PPfP");
  EXPECT_EQ(places(memory(5, 10)), "fPfP");
  EXPECT_EQ(places(memory(1, 10)), "fPff");
  EXPECT_EQ(places(memory(0, 10)), "ffff");
}

TEST_F(Residency, LeavesExpertsToTheSystemsCacheIfTheFileDoesNotFit) {
  make_model(TensorType::Q4_K);
  EXPECT_EQ(places(memory(8, 9)), "fPfP");
}

TEST_F(Residency, LetsNoGrowthPushTheFileOutOfMemory) {
  make_model(TensorType::IQ2_XXS);  // Packed, it is 1.06 times as large.
  EXPECT_EQ(places(memory(11, 10.05)), "ffff");
  EXPECT_EQ(places(memory(11, 10.2)), "fPfP");
  EXPECT_EQ(places(memory(11, 10.4)), "PPfP");
}

TEST_F(Residency, ChangesNoBit) {
  make_model(TensorType::Q4_K);
  plan::BackendOptions options{.threads = 2};
  const std::vector<Token> tokens{0, 1, 2, 3, 4, 5, 6, 7, 8};
  const auto run = [&] { return in_chunks(*cpu::compile(maker.plan(), options), options, tokens, 8); };
  const std::vector<float> packed = run();
  options.weight_memory = memory(9, 10);
  EXPECT_EQ(packed, run());
}

}  // namespace
}  // namespace norma::testing

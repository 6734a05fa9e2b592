// Add, norm and quantization as one step: in the CPU back end, and in the public functions.

#include "cpu/plans.h"
#include "norms/definition.h"
#include "plan/fusion.h"
#include "support/errors.h"

namespace norma::testing {
namespace {

struct KindOnRows {
  Norm norm;
  Exact wanted;
};

/// All seven kinds, each with what it makes of `x`.
std::vector<KindOnRows> seven_kinds_on(const Floats& x, size_t size, Gain gain = Gain::Weight) {
  std::vector<KindOnRows> kinds{{NoNorm{}, Exact(x.begin(), x.end())}};
  for (Definition definition : NormInputs().kinds(size, 1e-5f)) {
    definition.gain = gain;
    kinds.push_back({definition.norm(), definition(x, size)});
    EXPECT_EQ(kinds.back().norm.index(), kinds.size() - 1);
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Norm>);
  return kinds;
}

struct ResidualRows {
  static constexpr int width = 512;
  static constexpr int tokens = 5;
  static constexpr size_t count = size_t{width} * tokens;

  ResidualRows() { std::ranges::transform(residual, branch, sum.begin(), std::plus{}); }

  NormInputs inputs;
  Floats residual = inputs.around(count, 1, 3);
  Floats branch = inputs.around(count, 0, 2);
  Floats sum = Floats(count);
};

struct Bytes {
  explicit Bytes(size_t count) : codes(count), scales(count / QuantizedRows::block_size) {}

  QuantizedRows rows() { return {codes, scales}; }

  /// Each block's largest magnitude is 127 steps, and each code is the nearest step.
  void expect_rounding_of(const Floats& x) const {
    for (size_t block = 0; block < scales.size(); ++block) {
      double largest = 0;
      for (size_t i = 32 * block; i < 32 * (block + 1); ++i) {
        largest = std::max<double>(largest, std::abs(x[i]));
        ASSERT_NEAR(codes[i] * double{scales[block]}, x[i], 0.5001 * scales[block]) << i;
      }
      ASSERT_NEAR(127.0 * scales[block], largest, 1e-6 * largest) << block;
    }
  }

  std::vector<int8_t> codes;
  Floats scales;
};

class FusedNorms : public EachIsa, protected ResidualRows {};

TEST_P(FusedNorms, EveryKindSharesAStageWithTheAddAndTheQuantization) {
  for (const auto& [norm, wanted] : seven_kinds_on(sum, width)) {
    for (const auto type : {gguf::TensorType::Q8_0, gguf::TensorType::Q4_0, gguf::TensorType::Q4_K}) {
      SCOPED_TRACE(fmt::format("kind {}, {}", norm.index(), gguf::info(type).name));
      PlanMaker fused;
      const auto add =
          fused.add(plan::Add{}, {fused.rows(residual, width), fused.rows(branch, width)}, width);
      const auto normed = fused.add(plan::Normalize{norm, width}, {add}, width);
      const Floats rows = fast(fused.plan(), tokens);
      EXPECT_LE(norm_error(rows, wanted), norm_bound);

      const plan::MatMul product{fused.random_matrix(type, width, 24)};
      fused.add(product, {normed}, 24);
      const std::vector<plan::Stage> stages = plan::fuse(fused.plan()).stages;
      ASSERT_EQ(stages.size(), 2);
      EXPECT_EQ(std::get<plan::RowStage>(stages[0].work).nodes, (std::vector{0, 1, add, normed}));
      EXPECT_EQ(std::get<plan::ProductStage>(stages[1].work).inputs, std::vector{normed});

      PlanMaker apart;
      apart.add(product, {apart.rows(rows, width)}, 24);
      EXPECT_EQ(largest_difference(fast(fused.plan(), tokens), fast(apart.plan(), tokens)), 0);
    }
  }
}

TEST_P(FusedNorms, QuantizationRoundsToTheNearestStep) {
  Floats x = inputs.around(288, -1, 3);
  std::fill_n(x.begin() + 32, 32, 0);
  x[70] = 1e6;
  Bytes bytes(x.size());
  GetParam().rows.quantize(x.data(), 288, bytes.codes.data(), bytes.scales.data());
  bytes.expect_rounding_of(x);
}

INSTANTIATE_TEST_SUITE_P(, FusedNorms, ::testing::ValuesIn(kernels_under_test()), isa_name);

class PublicNorms : public ::testing::Test, protected ResidualRows {
 protected:
  void expect_every_form_right(const Normalizer& norm, const Exact& wanted) {
    Floats out(count);
    norm.apply_in_order(sum, out);
    EXPECT_LE(norm_error(out, wanted), norm_bound);
    out.assign(count, NAN);
    norm.apply(sum, out);
    EXPECT_LE(norm_error(out, wanted), norm_bound);

    Floats values = sum;
    norm.apply_in_place(values);
    EXPECT_EQ(values, out);

    Floats stream = residual;
    values = branch;
    norm.add_and_apply(stream, values, values);
    EXPECT_EQ(stream, sum);
    EXPECT_EQ(values, out);

    Bytes bytes(count);
    values.assign(count, NAN);
    norm.apply(sum, values, bytes.rows());
    EXPECT_EQ(values, out);
    bytes.expect_rounding_of(out);

    bytes = Bytes(count);
    stream = residual;
    norm.add_and_apply(stream, branch, values, bytes.rows());
    EXPECT_EQ(stream, sum);
    bytes.expect_rounding_of(out);
  }
};

TEST_F(PublicNorms, EveryFormOfEveryKindIsRight) {
  for (const Gain gain : {Gain::Weight, Gain::OnePlusWeight}) {
    for (const auto& [norm, wanted] : seven_kinds_on(sum, width, gain)) {
      SCOPED_TRACE(norm.index());
      expect_every_form_right(Normalizer(norm, width, gain), wanted);
    }
  }
}

TEST_F(PublicNorms, EveryFormWorksOnHeads) {
  for (const int parameters : {64, width}) {
    for (const Definition& definition : inputs.kinds(parameters, 1e-5f))
      expect_every_form_right(Normalizer(definition.norm(), 64), definition(sum, 64));
  }
}

TEST_F(PublicNorms, ANormThatDoesNotFitIsRefused) {
  const auto making = [](const Norm& norm, size_t size) { return [=] { return Normalizer(norm, size); }; };
  EXPECT_THAT(making(NoNorm{}, 0), FailsWith("the row size is 0"));
  EXPECT_THAT(making(RmsNorm{-1}, 8), FailsWith("epsilon is -1"));
  EXPECT_THAT(making(LayerNorm{NAN}, 8), FailsWith("epsilon is nan"));
  EXPECT_THAT(making(WeightedRmsNorm{0, {}}, 8), FailsWith("'weight' has 0 values, but a row has 8"));
  EXPECT_THAT(making(WeightedLayerNorm{0, Floats(12)}, 8),
              FailsWith("'weight' has 12 values, but a row has 8"));
  EXPECT_THAT(making(BiasedRmsNorm{0, Floats(8), Floats(7)}, 8),
              FailsWith("'bias' has 7 values, but 'weight' has 8"));
}

TEST_F(PublicNorms, ArraysThatDoNotFitAreRefusedBeforeAnythingIsWritten) {
  const Normalizer norm(WeightedRmsNorm{0, Floats(64, 1)}, 32);
  const Floats before = residual;
  const auto part = [&](size_t first, size_t size = 64) { return std::span(residual).subspan(first, size); };
  Bytes bytes(64);
  const auto expect_refusal = [&](const std::function<void()>& call, const char* message) {
    EXPECT_THAT(call, FailsWith(message));
    EXPECT_EQ(residual, before);
  };
  expect_refusal([&] { norm.apply_in_place(part(0, 96)); },
                 "'x' has 96 values, but this norm takes a multiple of 64");
  expect_refusal([&] { norm.apply(part(0), part(64, 63)); }, "'out' has 63 values, but 'x' has 64");
  expect_refusal([&] { norm.apply_in_order(part(0), part(63)); }, "'out' overlaps 'x'");
  expect_refusal([&] { norm.add_and_apply(part(0), part(64, 128), part(256)); },
                 "'branch' has 128 values, but 'residual' has 64");
  expect_refusal([&] { norm.add_and_apply(part(0), part(64), part(0)); }, "'out' overlaps 'residual'");
  expect_refusal([&] { norm.apply(part(0), part(0), Bytes(32).rows()); },
                 "'codes' has 32 values, but 'out' has 64");
  expect_refusal([&] { norm.apply(part(0), part(0), {bytes.codes, part(64, 3)}); },
                 "'scales' has 3 values, but 64 codes need 2");
  expect_refusal([&] { norm.add_and_apply(part(0), part(64), part(64), {bytes.codes, part(5, 2)}); },
                 "'scales' overlaps 'residual'");
  expect_refusal([&] { Normalizer(NoNorm{}, 16).apply(part(0), part(64), bytes.rows()); },
                 "rows of 16 values are not whole blocks of 32");
  EXPECT_NO_THROW(norm.apply({}, {}));
}

}  // namespace
}  // namespace norma::testing

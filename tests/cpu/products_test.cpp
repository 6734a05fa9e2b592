#include <sys/mman.h>
#include <unistd.h>

#include "backends/cpu/memory.h"
#include "cpu/plans.h"

namespace norma::testing {
namespace {

using gguf::all_types;
using gguf::TensorType;

/// More than one chunk, and a part of one if the type allows.
int awkward_width(TensorType type) {
  const int block = gguf::info(type).block_values;
  return block == 256 ? 512 : 256 + block * (block == 1 ? 7 : 1);
}

/// Whole numbers from -97 to 127, with a 127 in each 32, which every encoding holds exactly. Every other 256
/// are negated.
plan::Floats exact_in_bytes(PlanMaker& maker, size_t rows, size_t width) {
  plan::Floats values = maker.normal(rows * width, 60);
  for (size_t i = 0; i < values.size(); ++i) {
    const float value = i % width % 32 == 5 ? 127 : std::clamp(std::round(values[i]), -97.0f, 127.0f);
    values[i] = (i / width + i % width / 256) % 2 == 0 ? value : -value;
  }
  return values;
}

class Products : public EachIsa {};

TEST_P(Products, EqualThoseOfTheDecodedWeights) {
  for (const TensorType type : all_types()) {
    PlanMaker maker;
    const int inputs = awkward_width(type);
    const auto x = maker.rows(exact_in_bytes(maker, 29, inputs), inputs);
    maker.add(plan::MatMul{maker.random_matrix(type, inputs, 75), 0.5f, maker.normal(75)}, {x}, 75);
    // Sums are about 1000, and one wrong code would move some by 0.2 or more.
    EXPECT_LT(largest_difference(fast(maker.plan(), 29), slow(maker.plan(), 29)), 0.005)
        << gguf::info(type).name;
  }
}

TEST_P(Products, OfRoundedHalvesAreAsCloseAsF16ActivationsWouldBeAndRepeat) {
  options.round_halves = true;
  for (const TensorType type : {TensorType::F16, TensorType::BF16, TensorType::Q8_0}) {
    PlanMaker maker;
    const int inputs = 256 + awkward_width(type);
    maker.add(plan::MatMul{maker.random_matrix(type, inputs, 75)},
              {maker.rows(maker.normal(size_t{29} * inputs), inputs)}, 75);
    // Rounding to F16 leaves errors of 2e-4 of the sums' spread, and the largest of so many is 4 times that.
    EXPECT_LT(largest_difference(fast(maker.plan(), 29), slow(maker.plan(), 29)), 8e-4 * std::sqrt(inputs));
    expect_same_bits_however_run(maker.plan(), 29, {1, 5, 13});
  }
}

TEST_P(Products, OfQ6KLoseOnlyTheSliceOfAnOutlier) {
  PlanMaker maker;
  plan::Floats x = maker.normal(size_t{29} * 256);
  for (size_t at = 7; at < x.size(); at += 256) x[at] = 100;
  maker.add(plan::MatMul{maker.random_matrix(TensorType::Q6_K, 256, 75)}, {maker.rows(x, 256)}, 75);
  // A step of 100 / 127 in all 256 inputs would leave 0.035 of the sums, and in 32 it leaves 0.013.
  EXPECT_LT(relative_error(fast(maker.plan(), 29), slow(maker.plan(), 29)), 0.02);
}

TEST_P(Products, OfAHeadKeepWhatLiesBesideOutliersAndRepeat) {
  for (const TensorType type : {TensorType::Q4_K, TensorType::Q6_K, TensorType::Q5_0}) {
    PlanMaker maker;
    plan::Floats x = maker.normal(size_t{37} * 512);
    for (size_t row = 0; row < 37; ++row) x[row * 512 + 300] = row % 3 == 0 ? 1 : 1000;
    maker.add(plan::MatMul{maker.random_matrix(type, 512, 75)}, {maker.rows(x, 512)}, 75);
    plan::Plan head = maker.plan();
    head.vocabulary_size = 75;
    // In one part, rounding would leave at least 0.005.
    EXPECT_LT(relative_error(fast(head, 37), slow(head, 37)), 5e-4) << gguf::info(type).name;
    expect_same_bits_however_run(head, 37, {1, 2, 5, 20});
  }
}

TEST_P(Products, OfRoundedHalvesDoNotOverflowWhenAllTermsAgree) {
  options.round_halves = true;
  PlanMaker maker;
  const plan::Floats flat(size_t{12} * 512, -60000);
  for (const TensorType type : {TensorType::F16, TensorType::Q8_0}) {
    maker.add(plan::MatMul{maker.matrix_of(plan::Floats(512, -60000), 512, type)}, {maker.rows(flat, 512)},
              1);
    for (const float sum : fast(maker.plan(), 12)) EXPECT_NEAR(sum / (512 * 3.6e9), 1, 1e-3);
  }
}

TEST_P(Products, OfHalvesHaveTheAccuracyOfFloatsWhateverTheScaleOfEitherRow) {
  constexpr int inputs = 515;
  constexpr int outputs = 40;
  constexpr int tokens = 29;
  for (const TensorType type : {TensorType::F16, TensorType::BF16}) {
    PlanMaker maker;
    const auto weight_scale = [=](int row) {
      return row == 3 ? 0 : std::ldexp(1.0f, type == TensorType::F16 ? row * 3 / 4 - 17 : 2 * row - 56);
    };
    const auto token_scale = [](int token) { return token == 5 ? 0 : std::ldexp(1.0f, 4 * token - 56); };
    plan::Floats weights = maker.normal(size_t{outputs} * inputs);
    plan::Floats x = maker.normal(size_t{tokens} * inputs);
    for (int i = 0; i < outputs * inputs; ++i) weights[i] *= weight_scale(i / inputs);
    for (int i = 0; i < tokens * inputs; ++i) x[i] *= token_scale(i / inputs);
    maker.add(plan::MatMul{maker.matrix_of(weights, inputs, type)}, {maker.rows(x, inputs)}, outputs);

    const std::vector<float> found = fast(maker.plan(), tokens);
    const std::vector<float> expected = slow(maker.plan(), tokens);
    for (int i = 0; i < tokens * outputs; ++i) {
      // A chain of 515 float sums errs by 4e-7 of their spread. Activations in F16 would make that 2e-4.
      const double spread = std::sqrt(inputs) * weight_scale(i % outputs) * token_scale(i / outputs);
      ASSERT_NEAR(found[i], expected[i], 4e-6 * spread) << gguf::info(type).name << " " << i;
    }
    expect_same_bits_however_run(maker.plan(), tokens, {1, 7});
  }
}

TEST_P(Products, KeepEachWeightAtAnyScale) {
  constexpr int inputs = 256;
  constexpr int outputs = 8;
  plan::Floats one_each(size_t{inputs} * inputs);
  for (int i = 0; i < inputs; ++i) one_each[i * inputs + i] = 127;
  for (const TensorType type : all_types()) {
    PlanMaker maker;
    const size_t bytes = gguf::row_bytes(type, inputs * outputs);
    const plan::Matrix weight{type, inputs, outputs, 1, bytes, maker.random_blocks(type, bytes, 0, 1e30f)};
    maker.add(plan::MatMul{weight, 1.0f / 127}, {maker.rows(one_each, inputs)}, outputs);
    const std::vector<float> found = fast(maker.plan(), inputs);
    plan::Floats values(found.size());
    quant::dequantize(type, weight.data, values);

    // A few roundings, of terms no larger than the group's largest value and its min.
    const int group = std::min(gguf::info(type).block_values, 16);
    for (int first = 0; first < inputs * outputs; first += group) {
      float largest = 0;
      for (int i = first; i < first + group; ++i) largest = std::max(largest, std::abs(values[i]));
      for (int i = first; i < first + group; ++i) {
        ASSERT_NEAR(found[i % inputs * outputs + i / inputs], values[i], 1e-6 * largest + 1e-43)
            << gguf::info(type).name;
      }
    }
  }
}

TEST_P(Products, KeepTheSpecialValuesOfSmallFloats) {
  options.weight_memory.packed = 0;  // Packing them at load would refuse the NaN.
  const auto first_times_127 = [&](TensorType type, uint8_t first_byte, uint8_t others) {
    std::vector<uint8_t> bytes(gguf::row_bytes(type, 64), others);
    bytes[0] = first_byte;
    PlanMaker maker;
    plan::Floats x(64);
    x[0] = 127;
    const plan::Matrix weight{type, 64, 1, 1, bytes.size(), reinterpret_cast<const std::byte*>(bytes.data())};
    maker.add(plan::MatMul{weight}, {maker.rows(x, 64)}, 1);
    return fast(maker.plan(), 1)[0];
  };
  EXPECT_TRUE(std::isnan(first_times_127(TensorType::F8_E4M3, 0xFF, 0)));
  EXPECT_EQ(first_times_127(TensorType::F8_E4M3, 0xFE, 0), 127 * -448);
  EXPECT_EQ(first_times_127(TensorType::NVFP4, 0x7F, 0x02), 0);
  EXPECT_EQ(first_times_127(TensorType::MXFP4, 0, 0x02), 127 * 0x1p-127f);
  EXPECT_EQ(first_times_127(TensorType::MXFP4, 1, 0x02), 127 * 0x1p-126f);
}

TEST_P(Products, DoNotOverflowWhenEveryTermIsExtreme) {
  for (const TensorType type : all_types()) {
    PlanMaker maker;
    const plan::Matrix weight = maker.random_matrix(type, 256, 32);
    plan::Floats x(size_t{32} * 256);
    quant::dequantize(type, weight.data, x);
    for (size_t i = 0; i < x.size(); ++i) x[i] = i < 256 ? 1 : i < 512 ? -1 : std::copysign(1.0f, x[i]);
    maker.add(plan::MatMul{weight}, {maker.rows(x, 256)}, 32);
    for (const int chunk : {1, 16, 32}) {
      EXPECT_LT(largest_difference(fast(maker.plan(), 32, chunk), slow(maker.plan(), 32)), 1e-3)
          << gguf::info(type).name;
    }
  }
}

TEST_P(Products, HaveTheSameBitsInAnyBatch) {
  for (const TensorType type : all_types()) {
    SCOPED_TRACE(gguf::info(type).name);
    PlanMaker maker;
    const int inputs = awkward_width(type);
    const auto x = maker.rows(maker.normal(size_t{37} * inputs), inputs);
    const auto gate = maker.add(plan::MatMul{maker.random_matrix(type, inputs, 70)}, {x}, 70);
    const auto up = maker.add(
        plan::MatMul{maker.random_matrix(inputs % 32 == 0 ? TensorType::Q8_0 : type, inputs, 70)}, {x}, 70);
    maker.add(plan::Glu{plan::Activation::Silu}, {gate, up}, 70);
    expect_same_bits_however_run(maker.plan(), 37, {1, 2, 3, 4, 5, 6, 7, 9});
  }
}

TEST_P(Products, HaveTheSameBitsWhenWeightsStayInTheFile) {
  for (const TensorType type : all_types()) {
    PlanMaker maker;
    const int inputs = 256 + awkward_width(type);
    const auto x = maker.rows(maker.normal(size_t{27} * inputs), inputs);
    maker.add(plan::MatMul{maker.random_matrix(type, inputs, 150)}, {x}, 150);
    for (const bool round_halves : {false, true}) {
      options.round_halves = round_halves;
      options.weight_memory = {};
      const std::vector<float> resident = fast(maker.plan(), 27);
      options.weight_memory.packs_gradually = true;
      EXPECT_EQ(largest_difference(resident, fast(maker.plan(), 27, 10)), 0) << gguf::info(type).name;
      options.weight_memory.packed = 0;
      EXPECT_EQ(largest_difference(resident, fast(maker.plan(), 27, 25)), 0) << gguf::info(type).name;
      if (type != TensorType::F16 && type != TensorType::BF16 && type != TensorType::Q8_0) break;
    }
  }
}

/// A read past either end of the matrix would fault.
TEST_P(Products, ReadNothingAroundTheirWeights) {
  const auto page = static_cast<size_t>(getpagesize());
  const size_t room = cpu::round_up(size_t{32} * 256 * sizeof(float), page);
  const cpu::Memory fenced(room + 2 * page);
  std::byte* start = fenced.data() + (-reinterpret_cast<uintptr_t>(fenced.data()) % page);
  ASSERT_EQ(mprotect(start, page, PROT_NONE) | mprotect(start + page + room, page, PROT_NONE), 0);
  for (const TensorType type : all_types()) {
    for (const int outputs : {32, 31}) {
      PlanMaker maker;
      const auto x = maker.rows(maker.normal(256), 256);
      const plan::Matrix weight = maker.random_matrix(type, 256, outputs);
      maker.add(plan::MatMul{weight}, {x}, outputs);
      const std::vector<float> expected = fast(maker.plan(), 1);
      for (std::byte* place : {start + page, start + page + room - weight.stride}) {
        std::copy_n(weight.data, weight.stride, place);
        plan::Plan moved = maker.plan();
        std::get<plan::MatMul>(moved.nodes.back().op).weight.data = place;
        EXPECT_EQ(fast(moved, 1), expected) << gguf::info(type).name;
      }
    }
  }
}

TEST_P(Products, OfExpertsGoToTheirTokens) {
  PlanMaker maker;
  const auto x = maker.rows(exact_in_bytes(maker, 200, 32), 32);
  const auto choices = maker.add(plan::Route{.used = 3}, {maker.rows(maker.normal(size_t{200} * 4), 4)}, 6);
  const plan::ExpertMatMul up{
      maker.random_matrix(TensorType::Q4_0, 32, 20, 4), {1, 2, 3, 4}, maker.normal(80)};
  const plan::ExpertMatMul down{maker.random_matrix(TensorType::F32, 20, 9, 4),
                                {0.001f, 0.002f, 0.001f, 0.003f}};
  const auto results = maker.add(down, {maker.add(up, {x, choices}, 60), choices}, 27);
  maker.add(plan::MixExperts{}, {results, choices}, 9);
  EXPECT_LT(largest_difference(fast(maker.plan(), 200), slow(maker.plan(), 200)), 1e-4);
  expect_same_bits_however_run(maker.plan(), 200, {1, 5});
}

TEST_P(Products, StayFinitePastTheRangeOfHalvesAndKeepNaN) {
  for (const TensorType type : all_types()) {
    PlanMaker maker;
    plan::Floats x = maker.normal(768, 1e9f);
    x[300] = std::nanf("");
    x[600] = -std::nanf("");
    maker.add(plan::MatMul{maker.random_matrix(type, 256, 1)}, {maker.rows(x, 256)}, 1);
    const std::vector<float> out = fast(maker.plan(), 3);
    EXPECT_NEAR(out[0], slow(maker.plan(), 1)[0], 1e9) << gguf::info(type).name;
    EXPECT_TRUE(std::isnan(out[1]) && std::isnan(out[2])) << gguf::info(type).name;
  }
}

TEST(Footprint, CountsWeightsAsTheyArePacked) {
  const auto growth = [](TensorType type) {
    PlanMaker maker;
    maker.add(plan::MatMul{maker.random_matrix(type, 256, 64)}, {maker.rows(maker.normal(256), 256)}, 64);
    return cpu::Device().footprint(maker.plan(), {}).weights - plan::footprint(maker.plan(), {}).weights;
  };
  EXPECT_EQ(growth(TensorType::Q4_K), 0);
  EXPECT_EQ(growth(TensorType::MXFP4), 64 * 8);  // Each block's scale takes a second byte.
  for (const TensorType type : all_types())
    EXPECT_LE(growth(type), 64 * gguf::row_bytes(type, 256) / 10) << gguf::info(type).name;
}

INSTANTIATE_TEST_SUITE_P(, Products, ::testing::ValuesIn(product_kernels_under_test()), isa_name);

}  // namespace
}  // namespace norma::testing

// The claims of docs/reference.md, for the scalar version and for every instruction set.

#include <functional>

#include "cpu/plans.h"
#include "norms/definition.h"
#include "plan/norm_parts.h"

namespace norma::testing {
namespace {

struct NormVersion {
  std::string name;
  cpu::NormKernel kernel;  // Null for the scalar version.
};

void PrintTo(const NormVersion& version, std::ostream* out) { *out << version.name; }

std::vector<NormVersion> norm_versions() {
  std::vector<NormVersion> versions{{"in_order", nullptr}};
  for (const cpu::Kernels& kernels : kernels_under_test())
    versions.push_back({kernels.name, kernels.normalize});
  return versions;
}

/// Below, at and above the lengths of vectors and of unrolled loops, and those of real models.
constexpr int claim_sizes[] = {1, 2, 3, 7, 8, 15, 16, 17, 31, 33, 64, 100, 128, 577, 4096, 8191};

class NormClaims : public ::testing::TestWithParam<NormVersion> {
 protected:
  /// Also checks that the bits are the same in place.
  static Floats computed(const Definition& definition, const Floats& x, int size) {
    const Norm norm = definition.norm();
    const auto run = [&](const Floats& from, Floats& to) {
      if (GetParam().kernel == nullptr)
        return Normalizer(norm, size, definition.gain).apply_in_order(from, to);
      plan::NormParts parts = *plan::parts_of(norm);
      parts.one_plus_weight = definition.gain == Gain::OnePlusWeight;
      GetParam().kernel(parts, size, from.data(), to.data(), static_cast<int>(from.size()));
    };
    Floats out(x.size(), NAN);
    Floats in_place = x;
    run(x, out);
    run(in_place, in_place);
    EXPECT_EQ(std::memcmp(out.data(), in_place.data(), out.size() * sizeof(float)), 0);
    return out;
  }

  static void expect_right(const Definition& definition, const Floats& x, int size) {
    EXPECT_LE(norm_error(computed(definition, x, size), definition(x, size)), norm_bound)
        << "kind " << definition.norm().index() << ", size " << size << ", epsilon " << definition.epsilon
        << ", x[0] " << x[0];
  }

  /// Runs `property` on each size, more often on short rows.
  static void for_many_sizes(const std::function<void(int size)>& property) {
    for (const int size : claim_sizes) {
      for (int round = 0; round < (size < 1000 ? 8 : 1); ++round) property(size);
    }
  }

  /// Rows are small enough at times for epsilon to matter, lie off zero, and have outliers as real ones do.
  void expect_definition(bool centred) {
    for_many_sizes([&](int size) {
      const double spread = inputs.magnitude(1e-4, 1e4);
      Floats x = inputs.around(size, spread * inputs.magnitude(0.01, 30), spread);
      if (inputs.integer(0, 1) == 0) x[inputs.integer(0, size - 1)] *= 3000;
      const auto epsilon = static_cast<float>(inputs.magnitude(1e-12, 1e-3));
      for (Definition definition : inputs.kinds(size, epsilon, inputs.magnitude(0.1, 1000))) {
        if (definition.centred != centred) continue;
        expect_right(definition, x, size);
        definition.gain = Gain::OnePlusWeight;
        expect_right(definition, x, size);
      }
    });
  }

  void expect_every_kind_right(const std::function<Floats(int size)>& row) {
    for_many_sizes([&](int size) {
      const Floats x = row(size);
      const float epsilon = size % 2 == inputs.integer(0, 1) ? 0 : 1e-5f;
      for (const Definition& definition : inputs.kinds(size, epsilon, inputs.magnitude(0.1, 1000)))
        expect_right(definition, x, size);
    });
  }

  NormInputs inputs;
};

TEST_P(NormClaims, RmsNormEqualsItsDefinition) { expect_definition(false); }

TEST_P(NormClaims, LayerNormEqualsItsDefinition) { expect_definition(true); }

TEST_P(NormClaims, SmallCasesEqualTheirClosedForms) {
  // RMS is sqrt(12.5 + 3.5) = 4. The mean is 3, and dividing by n makes the spread sqrt(1 + 3) = 2.
  EXPECT_EQ(computed({false, 3.5f, {2, 4}}, {3, -4}, 2), (Floats{1.5f, -4}));
  EXPECT_EQ(computed({false, 3.5f, {2, 4}, {}, Gain::OnePlusWeight}, {3, -4}, 2), (Floats{2.25f, -5}));
  EXPECT_EQ(computed({true, 3, {2, 4}, {1, -1}}, {2, 4}, 2), (Floats{0, 1}));
}

TEST_P(NormClaims, ABiasMayCancelALargeProduct) {
  for_many_sizes([&](int size) {
    const Floats x = inputs.around(size, 0.3, 1);
    for (const bool centred : {false, true}) {
      const Gain gain = inputs.integer(0, 1) == 0 ? Gain::Weight : Gain::OnePlusWeight;
      Definition definition{centred, 1e-5f, inputs.around(size, 0, inputs.magnitude(0.2, 400)), {}, gain};
      for (const long double product : definition(x, size))
        definition.bias.push_back(static_cast<float>(-product));
      expect_right(definition, x, size);
    }
  });
}

TEST_P(NormClaims, ALargeWeightDoesNotMagnifyTheRoundingOfTheMean) {
  for_many_sizes([&](int size) {
    Floats x = inputs.around(size, 10, 1e-3);
    x.front() += 0.5f * std::sqrt(static_cast<float>(size));
    x.back() -= 0.5f * std::sqrt(static_cast<float>(size));
    expect_right({true, 1e-5f, Floats(size, 1000)}, x, size);
  });
}

TEST_P(NormClaims, SmallSquaresAreNotLostBesideALargeOne) {
  Floats x(8192, 0x1.fp-13f);  // Each square is just under half a unit in the last place of 1.
  x[0] = 1;
  for (const Definition& definition : inputs.kinds(x.size(), 0)) expect_right(definition, x, 8192);
}

// In these two, every input is a whole number of few bits times a power of 2, so a * x + b is not rounded.

TEST_P(NormClaims, LayerNormIgnoresScaleAndShift) {
  for_many_sizes([&](int size) {
    const int a = inputs.integer(1, 999);
    const int b = inputs.integer(-8'000'000, 8'000'000) >> inputs.integer(0, 20);
    const int exponent = inputs.integer(-140, 100);
    Floats x(size);
    Floats moved(size);
    for (int i = 0; i < size; ++i) {
      x[i] = static_cast<float>(inputs.integer(-999, 999));
      moved[i] = std::ldexp(a * x[i] + b, exponent);
    }
    const Definition definition{true, 0, inputs.around(size, 0, 2), inputs.around(size, 0, 1)};
    EXPECT_LE(norm_error(computed(definition, moved, size), definition(x, size)), norm_bound)
        << a << " x + " << b << ", times 2^" << exponent;
  });
}

TEST_P(NormClaims, RmsNormIgnoresScale) {
  for_many_sizes([&](int size) {
    const float c = std::ldexp(static_cast<float>(inputs.integer(1, 9999)), inputs.integer(-149, 100));
    Floats x(size);
    Floats scaled(size);
    for (int i = 0; i < size; ++i) {
      x[i] = static_cast<float>(inputs.integer(-999, 999));
      scaled[i] = c * x[i];
    }
    const Definition definition{false, 0, inputs.around(size, 0, 2)};
    EXPECT_LE(norm_error(computed(definition, scaled, size), definition(x, size)), norm_bound) << c;
  });
}

TEST_P(NormClaims, RightUpToTheLargestFloat) {
  expect_every_kind_right([&](int size) { return inputs.around(size, 0, inputs.magnitude(1e18, FLT_MAX)); });
  // Most values are FLT_MAX, and the distance from their mean to -FLT_MAX is not a float.
  expect_every_kind_right([&](int size) { return inputs.around(size, 4.0 * FLT_MAX, 6.0 * FLT_MAX); });
}

TEST_P(NormClaims, RightOnTinyAndDenormalRows) {
  expect_every_kind_right(
      [&](int size) { return inputs.around(size, 0, inputs.magnitude(FLT_TRUE_MIN, 1e-22)); });
}

TEST_P(NormClaims, RightOnConstantRows) {
  expect_every_kind_right([&](int size) {
    return inputs.around(size, inputs.integer(-1, 1) * inputs.magnitude(FLT_TRUE_MIN, FLT_MAX), 0);
  });
}

TEST_P(NormClaims, RightOnRowsFarFromZero) {
  expect_every_kind_right([&](int size) {
    const double spread = inputs.magnitude(1e-3, 1e30);
    return inputs.around(size, -1e4 * spread, spread);
  });
  expect_every_kind_right([&](int size) {
    Floats x = inputs.around(size, inputs.magnitude(1, 1e38), 0);
    x.back() = std::nextafter(x.back(), 0.0f);
    return x;
  });
}

TEST_P(NormClaims, RightOnAnyFiniteBits) {
  expect_every_kind_right([&](int size) {
    Floats x(size);
    for (float& value : x)
      value = std::bit_cast<float>(inputs.integer(0, 0x7F7FFFFF)) * (inputs.integer(0, 1) == 0 ? 1 : -1);
    return x;
  });
}

TEST_P(NormClaims, ANanSpoilsItsOwnRowAndNoOther) {
  Floats x = inputs.around(40, 0, 1);
  x[3] = NAN;
  for (const Definition& definition : inputs.kinds(20, 1e-5f)) {
    const Floats out = computed(definition, x, 20);
    for (int i = 0; i < 40; ++i) EXPECT_EQ(std::isnan(out[i]), i < 20);
  }
}

TEST_P(NormClaims, HeadsShareParametersOrHaveTheirOwn) {
  for (const int size : {5, 64, 72}) {
    const Floats two_tokens = inputs.around(2 * 3 * size, 1, 2);
    for (const int heads : {1, 3}) {
      for (const Definition& definition : inputs.kinds(heads * size, 1e-5f))
        expect_right(definition, two_tokens, size);
    }
  }
}

TEST_P(NormClaims, ARowHasTheSameBitsAmongOthers) {
  for (const int size : {3, 128, 2048, 2077}) {
    Floats x;
    for (const double centre : {0.5, 1.0, -1.0, 0.0, 1e5, 2.0, 0.1, 0.2, -0.3})
      std::ranges::copy(inputs.around(size, centre, 1), std::back_inserter(x));
    for (const Definition& definition : inputs.kinds(size, 1e-5f)) {
      Floats alone;
      for (auto row = x.begin(); row < x.end(); row += size)
        std::ranges::copy(computed(definition, {row, row + size}, size), std::back_inserter(alone));
      for (const int rows : {2, 3, 8, 9})
        EXPECT_EQ(computed(definition, {x.begin(), x.begin() + rows * size}, size),
                  Floats(alone.begin(), alone.begin() + rows * size));
    }
  }
}

TEST_P(NormClaims, OutputTooLargeForTheCacheHasTheSameBits) {
  if (GetParam().kernel == nullptr) return;
  constexpr int size = 1028;
  const Floats three_rows = inputs.around(3 * size, 1, 2);
  Floats x(3 * size * 2730);  // Over 32 MiB, which bypasses the cache unless it is in place.
  for (auto at = x.begin(); at < x.end();) at = std::copy(three_rows.begin(), three_rows.end(), at);
  const Definition definition = inputs.kinds(size, 1e-5f).back();
  const Floats out = computed(definition, x, size);
  EXPECT_LE(norm_error({out.end() - 3 * size, out.end()}, definition(three_rows, size)), norm_bound);
}

INSTANTIATE_TEST_SUITE_P(, NormClaims, ::testing::ValuesIn(norm_versions()), isa_name);

}  // namespace
}  // namespace norma::testing

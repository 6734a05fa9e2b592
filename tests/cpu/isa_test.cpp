#include <cstdlib>

#include "backends/cpu/self_check.h"
#include "cpu/plans.h"

namespace norma::testing {
namespace {

TEST(Isa, DefaultsToTheOneNamedOrElseTheFastest) {
  const char* named = std::getenv("NORMA_ISA");
  EXPECT_STREQ(cpu::default_kernels().name, named != nullptr ? named : cpu::usable_kernels().front().name);
}

TEST(Isa, AMatrixUnitPassesTheCheckUnlessItSkipsARow) {
  const std::vector<cpu::Kernels> all = product_kernels_under_test();
  for (const cpu::Kernels& unit : all) {
    const std::string_view name = unit.name;
    if (!name.ends_with("_amx") && !name.ends_with("_i8mm")) continue;
    const auto plain = std::ranges::find(all, name.substr(0, name.rfind('_')), &cpu::Kernels::name);
    EXPECT_TRUE(cpu::products_agree(unit, *plain)) << name;
  }

  cpu::Kernels faulty = cpu::usable_kernels().back();
  faulty.matmul = [](gguf::TensorType type) {
    cpu::MatMulKernels kernels = cpu::usable_kernels().back().matmul(type);
    if (type != gguf::TensorType::Q6_K) return kernels;
    kernels.multiply = [](const cpu::Product& product) {
      cpu::Product shorter = product;
      --shorter.row_count;
      cpu::usable_kernels().back().matmul(gguf::TensorType::Q6_K).multiply(shorter);
    };
    return kernels;
  };
  EXPECT_FALSE(cpu::products_agree(faulty, cpu::usable_kernels().back()));
}

}  // namespace
}  // namespace norma::testing

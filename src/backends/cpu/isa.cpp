#include "backends/cpu/isa.h"

#include <cstdlib>
#include <string>
#include <utility>

#include "backends/cpu/self_check.h"
#include "base/error.h"
#include "base/os/machine.h"
#include "base/printable.h"

namespace norma::cpu {

// clang-format off
namespace avx512 { Kernels kernels(); Kernels paired_kernels(); Kernels amx_kernels(); }
namespace avx_vnni { Kernels kernels(); }
namespace avx2 { Kernels kernels(); }
namespace neon { Kernels kernels(); Kernels i8mm_kernels(); }
namespace portable { Kernels kernels(); }
// clang-format on

namespace {

std::string_view wanted_name() {
  const char* variable = std::getenv("NORMA_ISA");  // NOLINT(concurrency-mt-unsafe)
  return variable == nullptr ? "" : variable;
}

/// Naming other kernels keeps a matrix unit from being touched at all.
[[maybe_unused]] bool may_try(std::string_view unit) {
  return wanted_name().empty() || wanted_name().ends_with(unit);
}

/// Puts the kernels of a matrix unit before the plain ones, if they agree.
[[maybe_unused]] void prefer(const Kernels& unit, std::vector<Kernels>& usable) {
  if (products_agree(unit, usable.front())) usable.insert(usable.begin(), unit);
}

/// NORMA_KERNELS lists the instruction sets that were compiled. No name is part of another.
constexpr bool is_built(std::string_view isa) {
  return std::string_view(NORMA_KERNELS).find(isa) != std::string_view::npos;
}

constexpr std::string_view partial_build = is_built("portable")
                                               ? ""
                                               : " (norma was built for " NORMA_KERNELS
                                                 " alone; scripts/build compiles every instruction set)";

std::vector<Kernels> find_usable_kernels() {
  std::vector<Kernels> usable;
#if defined(__x86_64__)
  if constexpr (is_built("avx512")) {
    if (__builtin_cpu_supports("x86-64-v4") && __builtin_cpu_supports("avx512vnni")) {
      usable = {avx512::kernels(), avx512::paired_kernels()};
      // Zen adds vectors in units of their own. Intel's cores add and multiply 512 bits in the same two.
      if (__builtin_cpu_is("amd")) std::swap(usable[0], usable[1]);
      if (may_try("amx") && os::enable_amx()) prefer(avx512::amx_kernels(), usable);
    }
  }
  if (__builtin_cpu_supports("x86-64-v3")) {
    if constexpr (is_built("avx_vnni")) {
      if (__builtin_cpu_supports("avxvnni")) usable.push_back(avx_vnni::kernels());
    }
    if constexpr (is_built("avx2")) usable.push_back(avx2::kernels());
  }
#elif defined(__aarch64__)
  if constexpr (is_built("neon")) {
    if (os::has_arm_dot_product()) {
      usable.push_back(neon::kernels());
      if (may_try("i8mm") && os::has_arm_matrix_product()) prefer(neon::i8mm_kernels(), usable);
    }
  }
#endif
  if constexpr (is_built("portable")) usable.push_back(portable::kernels());
  if (usable.empty()) fail("no kernels run on this processor{}", partial_build);
  return usable;
}

}  // namespace

std::vector<Kernels> usable_kernels() {
  static const std::vector<Kernels> usable = find_usable_kernels();
  return usable;
}

Kernels default_kernels() {
  const std::string_view wanted = wanted_name();
  std::string names;
  for (const Kernels& kernels : usable_kernels()) {
    if (wanted.empty() || wanted == kernels.name) return kernels;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", kernels.name);
  }
  fail("NORMA_ISA is '{}', but this processor has only: {}{}", printable(wanted), names, partial_build);
}

}  // namespace norma::cpu

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/check/verdict.h"

namespace norma::vulkan {

/// What decides how a back end goes about its work. None of it changes a result.
struct Abilities {
  /// The shape of a cooperative product of signed bytes.
  struct Matrices {
    int rows, columns, depth;
    int subgroup_size;
  };

  bool shares_memory = false;  // With the host, which then writes to it directly.
  bool has_integer_dots = false;
  std::optional<Matrices> matrices = {};
  uint64_t largest_buffer = 1 << 30;
  int most_workgroups = 65535;  // Along an axis of a dispatch.

  /// In multiplications. It takes a slow integrated GPU a small part of the two seconds that Windows allows.
  double most_work_in_submission = 0x1p33;
};

/// A device as its driver shows it.
struct Adapter {
  enum class Kind { Discrete, Integrated, Software };

  int index;  // Among all that the loader lists.
  gpu::Identity identity;
  Kind kind;
  std::string lack = {};  // What it has not that the shaders need. Empty if it can run them.
  uint64_t memory = 0;
  Abilities abilities = {};
};

/// If there is no loader or no driver, or this build has no shaders, an Error says so.
std::vector<Adapter> adapters();

uint64_t free_memory_of(const Adapter& adapter);

}  // namespace norma::vulkan

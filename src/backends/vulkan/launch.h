#pragma once

#include <array>
#include <span>

#include "backends/gpu/views.h"

namespace norma::vulkan {

namespace shader {

using Address = const void*;
using gpu::BatchView;
using gpu::Place;

static_assert(sizeof(Address) == 8);

#include "backends/vulkan/shaders/arguments.h"

}  // namespace shader

enum class Shader {
  Rows,
  Narrow,
  NarrowWithDots,
  Wide,
  WideWithDots,
  Grouping,
  Attention,
  Merging,
  Convolution,
  Recurrence,
  WideWithMatrices
};

/// The last is empty in a build whose glslc does not know cooperative matrices.
std::span<const uint32_t> spirv_of(Shader shader);

/// What a pipeline is compiled from.
struct Variant {
  Shader shader;
  std::array<int, 6> constants = {};  // By constant_id.
  int subgroup_size = 0;              // 0 for any.

  auto operator<=>(const Variant&) const = default;
};

struct Launch {
  Variant variant;
  std::array<int, 3> workgroups;
  double work;  // Of each workgroup, in multiplications or what takes as long.
  shader::Push push;
  bool may_overlap =
      false;  // Then it writes nothing that the launch before it uses, nor reads what that writes.
};

}  // namespace norma::vulkan

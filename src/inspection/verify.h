#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/loading/model_runner.h"
#include "inspection/tolerance.h"

namespace norma::inspection {

using CompilePlan = std::function<std::unique_ptr<plan::Backend>(plan::Plan, const plan::BackendOptions&)>;

/// The first intermediate that is not as it should be.
struct Discrepancy {
  std::string node;
  int position;
  std::string detail;
};

struct Check {
  std::string claim;
  std::optional<Discrepancy> failure;
};

/// Past the end of a page of the cache.
constexpr int verified_positions = plan::page_size + 8;

/// Checks a back end on a plan, and calls `report` as each check ends.
///
/// One run shows all its intermediates, and the reference recomputes each from that run's own inputs to it.
/// No error is carried from node to node, so each is held to its own rounding, however deep the model. The
/// other forward paths must then give the bits of that run.
///
/// Of the options it uses the threads and the cache types, and `context` if that is fewer positions.
void verify(const plan::Plan& plan, const CompilePlan& compile, plan::BackendOptions options,
            const std::function<void(const Check&)>& report, Operands operands = Operands::Integers);

/// Verifies the CPU's or a GPU's back end on all of a model file, and returns the name of its kernels. Auto
/// is the CPU unless all of it fits the GPU.
std::string_view verify(std::shared_ptr<const gguf::File> file, engine::LoadOptions options,
                        const std::function<void(const Check&)>& report);

}  // namespace norma::inspection

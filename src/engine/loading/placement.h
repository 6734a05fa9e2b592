#pragma once

// Which device runs each node of a model.

#include "engine/loading/layout.h"
#include "engine/loading/load_options.h"
#include "engine/loading/runtime.h"

namespace norma::engine {

/// Those that the options allow. Under Auto, a notice says why there is none if the machine has one.
std::vector<plan::Device*> usable_gpus(const LoadOptions& options, const Runtime& runtime);

/// All of it on the processor, or on the reference.
Layout host_layout(const plan::Plan& plan, const LoadOptions& options, const Runtime& runtime);

/// A GPU that does not pass its self-check gets nothing, which is an Error unless the back end is Auto.
Layout choose_layout(const plan::Plan& plan, const LoadOptions& options, const Runtime& runtime);

/// For a draft model or a tower: as much as fits, on the main GPU.
void place_as_companion(LoadOptions& options);

/// The GPU on which a companion would run whole, or null.
plan::Device* gpu_for_whole(const plan::Plan& plan, LoadOptions options, const Runtime& runtime);

/// A model's plan on its devices, with sizes that fit them all.
struct Placed {
  plan::Partition partition;
  plan::BackendOptions sizes;
  plan::Plan on_host;
};

/// Reports where its parts are, unless one device has them all.
Placed place(const plan::Plan& plan, const Layout& layout, const LoadOptions& options,
             const Runtime& runtime);

}  // namespace norma::engine

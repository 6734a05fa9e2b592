#include "cli/flags/mpi_flags.h"

#include <cstdlib>

#include "base/printable.h"
#include "cli/io/console.h"
#include "cluster/mpi/network.h"
#include "cluster/ranks.h"
#include "engine/loading/overrides.h"
#include "engine/loading/runtime.h"
#include "engine/loading/tensor_overrides.h"

namespace norma::cli {

MpiFlags::MpiFlags(Flags& flags) {
  flags.flag("--mpi", is_given_, "Share the layers among the ranks that mpirun starts");
  flags.option("--mpi-timeout", timeout_, "Seconds of a rank's silence that end the job");
}

std::shared_ptr<void> MpiFlags::join(const ModelSource& source, ModelOptions& options) const {
  if (!is_given_) return nullptr;
  if (timeout_ < 1) fail("--mpi-timeout is {}, but must be 1 or more", timeout_);
  if (source.is_empty()) fail("--mpi is for one model, so give -m or -hf");
  engine::check_placement(options.placement);
  const auto network =
      std::make_shared<cluster::MpiNetwork>(std::chrono::seconds(timeout_), [](const std::string& why) {
        report_notice(why);
        std::_Exit(1);  // Other threads are waiting for that rank.
      });
  if (network->rank() == 0) {
    options.runtime = std::make_shared<engine::Runtime>();
    if (network->size() > 1) options.runtime->join(cluster_on(network));
    // After an error MPI is left unfinished, so that it ends the other ranks.
    return {nullptr, [network](void*) {
              if (std::uncaught_exceptions() == 0) network->finish();
            }};
  }
  try {
    serve_layers(*network, engine::open_model(source.path(), source.overrides()), options);
  } catch (const std::exception& error) {
    fail("rank {} on {}: {}", network->rank(), printable(network->machine()), error.what());
  }
  network->finish();
  throw WorkDone{};
}

}  // namespace norma::cli

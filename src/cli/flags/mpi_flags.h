#pragma once

#include <memory>

#include "cli/flags/model_flags.h"

namespace norma::cli {

/// Thrown where a command has nothing left to do.
struct WorkDone {};

/// The flags that make a command one rank of an MPI job.
class MpiFlags {
 public:
  explicit MpiFlags(Flags& flags);

  /// With --mpi, joins the job. Rank 0 gets a Runtime that spreads its model, and goes on with the command.
  /// Any other serves that model's layers until the job is over, and then throws WorkDone. The job ends when
  /// the result does, which must outlive the model.
  [[nodiscard]] std::shared_ptr<void> join(const ModelSource& source, ModelOptions& options) const;

 private:
  bool is_given_ = false;
  int timeout_ = 30;
};

}  // namespace norma::cli

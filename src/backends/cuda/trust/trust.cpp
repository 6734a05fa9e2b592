#include "backends/cuda/trust/trust.h"

#include <map>
#include <mutex>

#include "backends/cuda/check/check.h"
#include "backends/cuda/trust/process.h"
#include "backends/gpu/check/record.h"
#include "base/error.h"

namespace norma::cuda {
namespace {

/// What this process knows of a GPU, even if the record cannot be written.
struct Known {
  std::optional<Verdict> verdict;
  bool is_warm = false;
};

std::mutex mutex;

Known& known_of(const Record& record) {
  static std::map<std::pair<std::filesystem::path, std::string>, Known> all;
  return all[{record.path(), record.key()}];
}

Verdict new_verdict(int index, const Identity& gpu, const Record& record) {
  Verdict verdict = verdict_of(check_program(), {}, index);
  if (verdict.outcome == Verdict::Outcome::Undecided)
    fail("the {} could not take its self-check ({})", gpu.name, verdict.reason);
  record.write(verdict);
  return verdict;
}

}  // namespace

void expect_trusted(int index) {
  const Identity gpu = identity_of(index);
  const Record record(gpu, check_program());
  const std::lock_guard lock(mutex);
  Known& known = known_of(record);
  if (!known.verdict) known.verdict = record.read();
  if (!known.verdict) known.verdict = new_verdict(index, gpu, record);
  if (known.verdict->outcome != Verdict::Outcome::Passed) {
    fail("the {} failed its self-check ({}; 'norma --recheck-devices' repeats it)", gpu.name,
         known.verdict->reason);
  }
}

DeviceInfo trusted_device(int index) {
  expect_trusted(index);
  const Identity gpu = identity_of(index);
  const Record record(gpu, check_program());
  const std::lock_guard lock(mutex);
  if (Known& known = known_of(record); !known.is_warm) {
    try {
      warm_up(open_runtime(index));
    } catch (const OutOfMemory&) {
      throw OutOfMemory(fmt::format("the {} has too little memory free to launch the kernels", gpu.name));
    }
    known.is_warm = true;
  }
  return open_runtime(index)->device();
}

void check_again(int index) {
  const Identity gpu = identity_of(index);
  const Record record(gpu, check_program());
  const std::lock_guard lock(mutex);
  known_of(record).verdict = new_verdict(index, gpu, record);
}

}  // namespace norma::cuda

// The GPU of a copy of norma-gpu-check. It is the emulator, with the fault that NORMA_TEST_FAULT names.

#include <unistd.h>

#include <csignal>

#include "base/environment.h"
#include "base/error.h"
#include "cuda/emulator/faults.h"

namespace norma::cuda {

std::shared_ptr<Runtime> open_runtime(int gpu) {
  if (gpu != 0) fail("there is no GPU {}", gpu);
  const std::string fault = environment_value("NORMA_TEST_FAULT");
  if (fault == "busy") fail("CUDA could not select the GPU: it is busy");
  return std::make_shared<emulator::FaultyRuntime>(
      std::make_shared<emulator::EmulatedRuntime>(), [=](Launch&) {
        if (fault == "instruction")
          fail("CUDA could not run the model: an illegal instruction was encountered");
        if (fault == "crash") std::raise(SIGSEGV);
        if (fault == "kill") std::raise(SIGKILL);
        while (fault == "hang") ::pause();
      });
}

}  // namespace norma::cuda

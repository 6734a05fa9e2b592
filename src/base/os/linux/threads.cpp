#include "base/os/threads.h"

#include <sched.h>

namespace norma::os {

int current_processor() { return ::sched_getcpu(); }

bool move_off(const Processors& taken, int threads) {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < threads) return false;
  cpu_set_t vacant = allowed;
  for (size_t processor = 0; processor < taken.size(); ++processor) {
    if (taken[processor]) CPU_CLR(processor, &vacant);
  }
  ::sched_setaffinity(0, sizeof vacant, &vacant);
  ::sched_setaffinity(0, sizeof allowed, &allowed);
  return true;
}

}  // namespace norma::os

// Reductions over a team: so many consecutive threads, a power of two. Every thread of the workgroup must
// call.

#include "pairs.glsl"

shared uvec2 team_values[threads];

vec2 team_sum(vec2 own, int team) {
  const int lane = thread() & (team - 1);
  team_values[thread()] = floatBitsToUint(own);
  barrier();
  for (int step = team / 2; step > 0; step /= 2) {
    if (lane < step) {
      own = pair_sum(own, uintBitsToFloat(team_values[thread() + step]));
      team_values[thread()] = floatBitsToUint(own);
    }
    barrier();
  }
  own = uintBitsToFloat(team_values[thread() - lane]);
  barrier();
  return own;
}

uint team_max(uint own, int team) {
  const int first = thread() & -team;
  if (thread() == first) team_values[first].x = 0;
  barrier();
  atomicMax(team_values[first].x, own);
  barrier();
  own = team_values[first].x;
  barrier();
  return own;
}

/// Lets the workgroup's threads read what the others have written, in any memory.
void meet() {
  groupMemoryBarrier();
  barrier();
}

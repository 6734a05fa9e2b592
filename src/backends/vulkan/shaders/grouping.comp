#version 450
// One workgroup sorts a Product's entries into `count` Groups, of which the last may be empty. Their order
// within an expert is left to chance, and changes no result.

#include "common.glsl"
#include "entries.glsl"

shared int places[most_experts];  // First each expert's count of entries, and then where its next one goes.

void main() {
  const Product op = ProductPointer(push.arguments).at[0];
  const int entries = push.rows * op.entries_in_row;
  for (int expert = thread(); expert < op.all_matrices; expert += threads) places[expert] = 0;
  barrier();
  for (int entry = thread(); entry < entries; entry += threads) atomicAdd(places[matrix_of(op, entry)], 1);
  barrier();
  if (thread() == 0) {
    int group = 0;
    int first = 0;
    for (int expert = 0; expert < op.all_matrices; ++expert) {
      const int end = first + places[expert];
      places[expert] = first;
      for (; first < end; first = min(first + wide_entries, end))
        groups_of(op).at[group++] = Group(expert, first, min(wide_entries, end - first));
    }
    for (; group < push.count; ++group) groups_of(op).at[group] = Group(0, 0, 0);
  }
  barrier();
  for (int entry = thread(); entry < entries; entry += threads)
    sorted_entries(op).at[atomicAdd(places[matrix_of(op, entry)], 1)] = entry;
}

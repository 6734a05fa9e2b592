// What every shader starts with. Memory is reached by address, so no limit on a binding's range applies.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#define Address uint64_t

// As in backends/gpu/views.h.
struct Place {
  Address data;
  int stride;
  int width;
};
struct Row {
  int position;
  int among_all;
  int pages;
  int last_key;
};
struct Run {
  int first;
  int count;
  int sequence;
  int known;  // Its `length`, a name that GLSL keeps.
};
struct BatchView {
  Address rows;
  Address runs;
  Address pages;
};

#include "arguments.h"

layout(local_size_x = threads) in;
layout(push_constant) uniform Constants { Push push; };

#define POINTER(Name, Type, alignment) \
  layout(buffer_reference, std430, buffer_reference_align = alignment) readonly buffer Name { Type at[]; }

// A shader whose threads read what others have written defines this as `coherent`.
#ifndef VISIBILITY
#define VISIBILITY
#endif

layout(buffer_reference, std430, buffer_reference_align = 4) VISIBILITY buffer Floats { float at[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Integers { int at[]; };
layout(buffer_reference, std430, buffer_reference_align = 16) buffer Quads { uvec4 at[]; };
POINTER(Words, uint, 4);
POINTER(Longs, uint64_t, 8);
POINTER(Rows, Row, 16);
POINTER(Runs, Run, 16);

int thread() { return int(gl_LocalInvocationID.x); }
int workgroup(int axis) { return int(gl_WorkGroupID[axis]) + push.first_group[axis]; }
int parts_in(int whole, int part) { return (whole + part - 1) / part; }

bool is_given(Address address) { return address != 0ul; }
Address after(Address start, int count, int bytes) {
  return start + uint64_t(uint(count)) * uint64_t(uint(bytes));
}
Floats row_of(Place place, int row) { return Floats(after(place.data, row, 4 * place.stride)); }

Run run_of(BatchView batch, int row) {
  int span = 0;
  while (Runs(batch.runs).at[span].first + Runs(batch.runs).at[span].count <= row) ++span;
  return Runs(batch.runs).at[span];
}

// Bits are tested in place of floats, since a driver may assume that no float is infinite or NaN.
const uint infinity_bits = 0x7F800000u;
uint magnitude_bits(float x) { return floatBitsToUint(x) & 0x7FFFFFFFu; }
float not_a_number() { return uintBitsToFloat(0x7FC00000u); }

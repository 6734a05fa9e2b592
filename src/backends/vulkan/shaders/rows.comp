#version 450
// Chains of row ops. See Chains.

#define VISIBILITY coherent
#include "common.glsl"

layout(constant_id = 0) const bool has_rare_ops = false;

#include "functions.glsl"
#include "teams.glsl"

#include "heads.glsl"
#include "maps.glsl"
#include "norm.glsl"
#include "routing.glsl"
#include "staging.glsl"

POINTER(ChainsPointer, Chains, 8);
POINTER(RowOps, RowOp, 8);

void main() {
  const Chains chains = ChainsPointer(push.arguments).at[0];
  const int row = workgroup(0);
  const Row token = Rows(chains.batch.rows).at[row];
  const int end = Integers(chains.starts).at[workgroup(1) + 1];
  for (int i = Integers(chains.starts).at[workgroup(1)]; i < end; ++i) {
    const RowOp op = RowOps(chains.ops).at[i];
    if (op.kind == map_op) run_map(op.arguments, row, token);
    if (op.kind == norm_op) run_norm(op.arguments, row);
    if (op.kind == rope_op) run_rope(op.arguments, chains.batch, row, token);
    if (op.kind == store_op) run_store(op.arguments, chains.batch, row, token);
    if (op.kind == stage_op) run_staging(op.arguments, row);
    if (op.kind == rearrange_op) run_rearrangement(op.arguments, row);
    if (has_rare_ops) {
      if (op.kind == rare_map_op) run_rare_map(op.arguments, row, token);
      if (op.kind == softmax_op) run_softmax(op.arguments, row);
      if (op.kind == route_op) run_routing(op.arguments, row);
      if (op.kind == sinkhorn_op) run_sinkhorn(op.arguments, row);
    }
    meet();
  }
}

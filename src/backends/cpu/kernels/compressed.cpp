// Pooling blocks of tokens, and scoring and mixing their rows. A row is read where it lies in the cache.

#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/panel.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {
namespace {

static_assert(block_row_unit % panel_outputs == 0);

void add_to_pool(const float* x, const float* gates, const float* bias, int size, Pool& pool) {
  for_each_vector(size, [&](auto at) {
    const F32 gate = at(gates) + at(bias);
    const F32 top = at(pool.totals) == 0 ? gate : at(pool.tops);
    const F32 new_top = max(top, gate);
    F32 shares[] = {top - new_top, gate - new_top};
    exp_nonpositive(shares);
    at.put(pool.tops, new_top);
    at.put(pool.totals, fma(at(pool.totals), shares[0], shares[1]));
    at.put(pool.sums, fma(at(pool.sums), shares[0], shares[1] * at(x)));
  });
}

/// The products of a panel's heads with the rows from `first` on.
template <int rows>
void multiply_block_rows(const float* panel, const BlockRun& run, int first,
                         F32 (&sums)[rows][panel_vectors]) {
  const auto heads = [=](ptrdiff_t i, ptrdiff_t v) {
    return load<F32>(panel + i * panel_outputs + v * lanes);
  };
  add_products(sums, 0, run.size, heads, [&](int row) { return run.rows[first + row]; });
}

[[gnu::flatten]] void score_blocks(const float* panels, const float* weights, int panel_count,
                                   const BlockRun& run, float* scores) {
  for_each_tile<word_tile_rows>(run.count, [&]<int rows>(int first) {
    F32 totals[rows] = {};
    for (ptrdiff_t head = 0; head < ptrdiff_t{panel_count} * panel_outputs; head += panel_outputs) {
      F32 sums[rows][panel_vectors] = {};
      multiply_block_rows(panels + head * run.size, run, first, sums);
      for_each_sum<rows>([&](int row, ptrdiff_t v) {
        totals[row] = fma(max(F32{}, sums[row][v]), load<F32>(weights + head + v * lanes), totals[row]);
      });
    }
    for (int row = 0; row < rows; ++row) scores[first + row] = sum_of_lanes(totals[row]);
  });
}

/// For each row of a run, a lane for each head.
using BlockShares = F32[block_run][panel_vectors];

/// Turns scores into weights.
void weigh_blocks(BlockShares& shares, int count, int heads, Partial* found) {
  F32 tops[] = {splat(-infinity), splat(-infinity)};
  F32 totals[panel_vectors] = {};
  for (int row = 0; row < count; ++row) {
    NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) tops[v] = max(tops[v], shares[row][v]);
  }
  for (int row = 0; row < count; ++row) {
    NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) shares[row][v] -= tops[v];
    exp_nonpositive(shares[row]);
    NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) totals[v] += shares[row][v];
  }
  for (int head = 0; head < heads; ++head) {
    found[head].top = tops[head / lanes][head % lanes];
    found[head].total = totals[head / lanes][head % lanes];
  }
}

[[gnu::flatten]] void attend_to_blocks(const float* panel, int heads, const BlockRun& run, Partial* found) {
  BlockShares shares;
  for_each_tile<word_tile_rows>(run.count, [&]<int rows>(int first) {
    F32 sums[rows][panel_vectors] = {};
    multiply_block_rows(panel, run, first, sums);
    for_each_sum<rows>([&](int row, int v) { shares[first + row][v] = sums[row][v]; });
  });
  weigh_blocks(shares, run.count, heads, found);

  for (ptrdiff_t at = 0; at < run.size; at += panel_outputs) {
    for_each_tile<word_tile_rows>(heads, [&]<int rows>(int first) {
      F32 sums[rows][panel_vectors] = {};
      for (int i = 0; i < run.count; ++i) {
        const F32 values[] = {load<F32>(run.rows[i] + at), load<F32>(run.rows[i] + at + lanes)};
        const float* weights = reinterpret_cast<const float*>(shares[i]) + first;
        NORMA_UNROLL for (int row = 0; row < rows; ++row)
            multiply_add(sums[row], values, broadcast(weights + row));
      }
      for_each_sum<rows>(
          [&](int row, ptrdiff_t v) { store(found[first + row].mixed + at + v * lanes, sums[row][v]); });
    });
  }
}

}  // namespace

CompressedKernels compressed_kernels() { return {add_to_pool, score_blocks, attend_to_blocks}; }

}  // namespace norma::cpu::NORMA_ISA

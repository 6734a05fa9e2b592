#pragma once

// Each page of keys gives a result of its own, and a query's results are folded in order. One warp may do
// that as it goes, or many warps may take a page each and MergePages fold them after. The bits are the same.

#include "backends/cuda/kernels/query_tile.h"

namespace norma::cuda {

/// `sharers` warps take each tile.
template <int sharers>
NORMA_DEVICE void attend(const HalvesAttention& attention) {
  constexpr int size = HalvesAttention::queries_in_tile;
  constexpr int columns = HalvesAttention::columns / sharers;
  let_next_start();
  const bool split = attention.results.data != nullptr;
  const int pages = split ? attention.results.pages : 1;
  const int unit = split ? block_x() : blocks_x() - 1 - block_x();  // Those with the most pages start first.
  const Run span = load_constant(attention.batch.runs + block_z());
  const int first = (sharers > 1 ? 0 : unit / pages) * warps() / sharers * size;
  const int last = lesser(first + warps() / sharers * size, span.count * attention.group) - 1;
  if (first > last) return await_turn();

  const auto row_of = [&](int query) {
    return load_constant(attention.batch.rows + span.first + query / attention.group);
  };
  const Row first_row = row_of(first);
  const int last_key = attention.last_key(row_of(last));
  const int first_page =
      attention.first_key(first_row) / plan::page_size + (sharers > 1 ? unit : unit % pages);
  if (first_page > last_key / plan::page_size) return await_turn();
  const int last_page = split ? first_page : last_key / plan::page_size;

  const auto place_of = [&](int page) {
    return load_constant(attention.batch.pages + first_row.pages + page);
  };
  const StagedPage staged(attention);
  make_signals(shared_memory(), 2, StagedPage::fetches);
  int place = place_of(first_page);
  QueryTile<columns / 8> tile(attention, staged, span, first + warp() / sharers * size, last,
                              warp() % sharers * columns);
  await_turn();

  constexpr bool once = sharers > 1;
  staged.fetch_keys<once>(place);
  staged.fetch_values<once>(place);
  tile.take_queries();
  for (int page = first_page;; ++page) {
    const int parity = (page - first_page) % 2;
    const int next_place = place_of(lesser(page + 1, last_page));
    staged.widen(place);
    if (staged.fetches_keys()) await_signal(StagedPage::keys_signal(), parity);
    tile.score(page, staged.keys(place));
    if (page < last_page) {
      sync_block();
      staged.fetch_keys<once>(place = next_place);
    }
    if (staged.fetches_values()) await_signal(StagedPage::values_signal(), parity);
    tile.mix_values(page);
    if (page == last_page) break;
    sync_block();
    staged.fetch_values<once>(place);
  }
  tile.write(first_page);
}

NORMA_DEVICE void run(const TiledAttention& attention) { attend<1>(attention); }
NORMA_DEVICE void run(const ShortAttention& attention) { attend<HalvesAttention::most_warps>(attention); }

NORMA_DEVICE void run(const MergePages& attention) {
  struct Result {
    PageResults::Head head;
    float value;
  };
  const int value_size = attention.cache.values.size;
  const Row row = load_constant(attention.batch.rows + block_x());
  const int pages =
      attention.last_key(row) / plan::page_size - attention.first_key(row) / plan::page_size + 1;
  const float* results = attention.results.of(attention, block_x(), block_y(), 0);
  take_turn();
  for (int column = thread(); column < value_size; column += threads()) {
    Softmax softmax;
    softmax.start(attention, block_y());
    float total = 0;
    const auto read = [&](int page) {
      const float* result = results + page * PageResults::floats_for(attention.cache);
      return Result{load(reinterpret_cast<const PageResults::Head*>(result)),
                    load(result + PageResults::head_floats + column)};
    };
    const auto fold = [&](int, const Result& page) {
      total = softmax.add(page.head.top, page.head.sum).in_unit(page.head.unit).fold(total, page.value);
    };
    pages <= 4 ? Team{0, 1}.sweep<1, 4>(pages, read, fold) : Team{0, 1}.sweep<1, 16>(pages, read, fold);
    store(attention.out.row(block_x()) + block_y() * value_size + column, total * softmax.factor());
  }
}

}  // namespace norma::cuda

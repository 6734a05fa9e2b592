#include "backends/gpu/ngram_source.h"

#include "plan/ngram_lookup.h"

namespace norma::gpu {

void NgramSource::advance(std::span<const plan::Row> rows) {
  table_rows_.clear();
  for (const plan::Row& row : rows) {
    float* earlier = state(row.span->sequence).data();
    for (const plan::EmbedNgrams::Head& head : op_->heads) {
      table_rows_.push_back(next_ngram_row(*op_, head, row, earlier));
      earlier += remembered();
    }
  }
}

void NgramSource::fill(size_t index, std::span<float> out) const {
  const plan::Matrix& table = op_->table;
  const size_t heads = op_->heads.size();
  std::vector<std::byte> spare(table.row_bytes());
  for (size_t head = 0; head < heads; ++head)
    read_ngram_row(table, file_, table_rows_[index * heads + head], spare.data(), &out[head * table.inputs]);
}

}  // namespace norma::gpu

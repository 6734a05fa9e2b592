#include "plan/ngram_lookup.h"

#include "quant/dequantize.h"

namespace norma::plan {

int next_ngram_row(const EmbedNgrams& op, const EmbedNgrams::Head& head, const Row& row, float* earlier) {
  const int token = row.span->tokens[row.among_span];
  if (row.position == 0 || (op.spellings.empty() && static_cast<int>(earlier[0]) == op.boundary))
    std::fill_n(earlier, head.length - 1, op.boundary);
  uint64_t hash = op.spelling_of(token) * op.multipliers[0];
  for (int i = 1; i < head.length; ++i)
    hash ^= op.spelling_of(static_cast<int>(earlier[i - 1])) * op.multipliers[i];
  std::shift_right(earlier, earlier + head.length - 1, 1);
  earlier[0] = static_cast<float>(token);
  return head.first_row + static_cast<int>(hash % head.rows);
}

void read_ngram_row(const Matrix& table, const gguf::File* file, int index, std::byte* spare, float* out) {
  // Through the mapping, each row would leave the pages around it resident.
  if (file != nullptr) file->read({table.row(index), table.row_bytes()}, spare);
  quant::dequantize(table.type, file != nullptr ? spare : table.row(index),
                    {out, static_cast<size_t>(table.inputs)});
}

}  // namespace norma::plan

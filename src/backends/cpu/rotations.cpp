#include "backends/cpu/rotations.h"

#include <cmath>

namespace norma::cpu {

Place Rotations::reserve(const plan::Rope& op) {
  for (const Table& table : tables_) {
    if (table.op->layout == op.layout && table.op->turns_like(op)) return table.turns;
  }
  const size_t width = 4 * op.rotation.frequencies.size();
  Memory memory(width * batch_size_ * sizeof(float));
  const Place turns{memory.floats(), width};
  tables_.push_back({&op, std::move(memory), turns});
  return turns;
}

void Rotations::compute(const plan::Row& row) const {
  for (const Table& table : tables_) {
    const auto& [frequencies, gain] = table.op->rotation_for(row.span->length);
    const bool adjacent = table.op->layout == plan::Rope::Layout::Adjacent;
    float* cosines = table.turns.row(row.among_all);
    float* sines = cosines + 2 * frequencies.size();
    for (size_t pair = 0; pair < frequencies.size(); ++pair) {
      const double angle = row.position_for(*table.op, pair) * frequencies[pair];
      const size_t a = adjacent ? 2 * pair : pair;
      const size_t b = a + (adjacent ? 1 : frequencies.size());
      cosines[a] = cosines[b] = static_cast<float>(gain * std::cos(angle));
      sines[b] = static_cast<float>(gain * std::sin(angle));
      sines[a] = -sines[b];
    }
  }
}

}  // namespace norma::cpu

#include "backends/cuda/outputs.h"

namespace norma::cuda {

Outputs::Outputs(Arena& arena, Place rows, int batch_size) : selection_{rows, nullptr} {
  if (is_worth_selecting())
    selection_.out =
        arena.allocate<Candidate>(size_t{KeepBest::best} * selection_.parts() * batch_size, "buffers");
}

void Outputs::launch(const Shape& shape, Runtime& runtime) const {
  const int rows = shape.of(plan::Rows::Wanted).count;
  if (shape.best_only && rows > 0)
    runtime.launch({{rows, selection_.parts()}, max_threads, selection_bytes, selection_});
}

std::span<const float> Outputs::download(const Shape& shape, Runtime& runtime) {
  const size_t rows = shape.of(plan::Rows::Wanted).count;
  const size_t width = selection_.outputs.width;
  const auto fetch = [&]<class T>(const T* from, size_t count) {
    const std::span<T> copy = copied_.resized<T>(runtime, count);
    if (count > 0) runtime.copy(Direction::ToHost, copy.data(), from, copy.size_bytes());
    runtime.wait();
    return copy;
  };
  if (!shape.best_only) return fetch(selection_.outputs.data, rows * width);

  constexpr float lowest = std::numeric_limits<float>::lowest();
  for (const size_t index : filled_) sparse_[index] = lowest;
  filled_.clear();
  if (sparse_.size() < rows * width) sparse_.resize(rows * width, lowest);
  const size_t in_row = size_t{KeepBest::best} * selection_.parts();
  const std::span<const Candidate> candidates = fetch(selection_.out, rows * in_row);
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (candidates[i].index >= 0)
      sparse_[filled_.emplace_back(i / in_row * width + candidates[i].index)] = candidates[i].value;
  }
  return std::span(sparse_).first(rows * width);
}

}  // namespace norma::cuda

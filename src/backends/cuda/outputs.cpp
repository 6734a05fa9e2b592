#include "backends/cuda/outputs.h"

#include <limits>

namespace norma::cuda {
namespace {

/// The copy is there after the runtime's next wait().
template <class T>
std::span<const T> start_copy(const T* from, size_t count, PinnedBuffer& buffer, Runtime& runtime) {
  const std::span<T> copy = buffer.resized<T>(runtime, count);
  if (count > 0) runtime.copy(Direction::ToHost, copy.data(), from, copy.size_bytes());
  return copy;
}

}  // namespace

Outputs::Outputs(Workspace& work) : downloaded_(work.plan.outputs.size()) {
  for (const plan::Output& output : work.plan.outputs) {
    if (output.name == plan::port::result && output.rows == plan::Rows::Wanted) {
      result_ = ports_.size();
      selection_.outputs = work.place(output.node);
    }
    ports_.push_back({work.place(output.node), output.rows});
  }
  if (!is_worth_selecting()) return;
  const size_t candidates = size_t{KeepBest::best} * selection_.parts() * work.options.batch_size;
  selection_.out = work.arena.buffer<Candidate>(candidates);
}

void Outputs::launch(const Shape& shape, Runtime& runtime) const {
  const int rows = shape.of(plan::Rows::Wanted).count;
  if (shape.best_only && rows > 0)
    runtime.launch({{rows, selection_.parts()}, max_threads, selection_bytes, selection_});
}

plan::Outputs Outputs::download(const Shape& shape, Runtime& runtime) {
  const bool selects = shape.best_only && result_;
  std::span<const Candidate> candidates;
  for (size_t i = 0; i < ports_.size(); ++i) {
    Port& port = ports_[i];
    const size_t rows = shape.of(port.rows).count;
    if (selects && i == *result_) {
      candidates = start_copy(selection_.out, rows * KeepBest::best * selection_.parts(), port.copy, runtime);
    } else {
      downloaded_[i] = start_copy(port.place.data, rows * port.place.width, port.copy, runtime);
    }
  }
  runtime.wait();
  if (selects) downloaded_[*result_] = spread(candidates, shape.of(plan::Rows::Wanted).count);
  return downloaded_;
}

std::span<const float> Outputs::spread(std::span<const Candidate> candidates, size_t rows) {
  constexpr float lowest = std::numeric_limits<float>::lowest();
  const size_t width = selection_.outputs.width;
  const size_t in_row = size_t{KeepBest::best} * selection_.parts();
  for (const size_t index : filled_) sparse_[index] = lowest;
  filled_.clear();
  if (sparse_.size() < rows * width) sparse_.resize(rows * width, lowest);
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (candidates[i].index < 0) continue;
    filled_.push_back(i / in_row * width + candidates[i].index);
    sparse_[filled_.back()] = candidates[i].value;
  }
  return std::span(sparse_).first(rows * width);
}

}  // namespace norma::cuda

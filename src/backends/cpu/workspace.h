#pragma once

#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/kv_cache.h"
#include "backends/cpu/memory.h"
#include "backends/cpu/places.h"
#include "backends/cpu/recurrent_states.h"
#include "backends/cpu/rotations.h"
#include "backends/cpu/trees.h"
#include "backends/cpu/weights.h"
#include "plan/batch.h"

namespace norma::cpu {

/// Working memory that all steps use in turn. Each reserves what it needs as it is made, and then the most
/// that any needs is allocated.
class Scratch {
 public:
  void reserve_shared(size_t bytes) { shared_bytes_ = std::max(shared_bytes_, whole_lines(bytes)); }
  void reserve_per_thread(size_t bytes) { thread_bytes_ = std::max(thread_bytes_, whole_lines(bytes)); }

  void allocate(int threads, Buffers& buffers) {
    shared_ = buffers.take(shared_bytes_);
    per_thread_ = buffers.take(threads * thread_bytes_);
  }

  std::byte* shared() const { return shared_; }
  std::byte* of_thread(int thread) const { return per_thread_ + thread * thread_bytes_; }

 private:
  size_t shared_bytes_ = 0;
  size_t thread_bytes_ = 0;
  std::byte* shared_ = nullptr;
  std::byte* per_thread_ = nullptr;
};

/// The inputs of a StoreKv, for the guesses of a batch.
struct GuessedKv {
  Place keys;
  Place values;
};

/// What the steps of one plan share.
struct Workspace {
  const plan::Plan& plan;
  plan::BackendOptions options;
  Kernels kernels;
  Weights weights;
  KvCache cache;
  Places places;
  plan::Batch batch;
  Rotations rotations;
  Scratch scratch;
  RecurrentStates states = {};
  Trees* trees = nullptr;  // If the plan can run them.
  std::map<plan::NodeId, GuessedKv> guessed_kv = {};
};

}  // namespace norma::cpu

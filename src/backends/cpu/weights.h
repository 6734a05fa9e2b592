#pragma once

#include <deque>
#include <map>

#include "backends/cpu/kernels.h"
#include "backends/cpu/memory.h"
#include "backends/cpu/thread_pool.h"
#include "plan/plan.h"

namespace norma::cpu {

/// A Matrix as panels.
struct PackedMatrix {
  plan::Matrix source;
  MatMulKernels kernels;
  int panel_outputs;
  int banks;
  int panels;  // In each of the source's matrices.
  size_t panel_bytes;
  std::byte* resident = nullptr;  // Null if it stays in the file.
  bool is_packed = false;         // Until then, panels are packed whenever they are used.

  int strips() const { return (panels + strip_panels - 1) / strip_panels; }
  /// With 17 lines to spare, so that a strip's streams fall in different sets of the cache.
  size_t bank_bytes() const {
    return round_up(panel_bytes * bank_panels() * source.count, 4096) + size_t{17} * 64;
  }
  int bank_panels() const { return (panels + banks - 1) / banks; }  // Of each matrix.
  std::byte* resident_panel(size_t matrix, int panel) const;

  /// A panel's rows from `input` on. While they are packed, those of `later` panels on are fetched.
  FileWeights weights_in_file(int matrix, int panel, int input, int later) const;

  /// `product` has all but its panels, which start at `first`.
  void multiply(int matrix, int first, Product product, std::byte* scratch) const;
  size_t scratch_bytes() const { return is_packed ? 0 : strip_panels * chunk_bytes(); }
  size_t chunk_bytes() const { return whole_lines(kernels.panel_bytes(chunk_size)); }
};

/// The matrices that a plan multiplies. The file's pages are released as they are packed, so that only one
/// copy is in memory.
class Weights {
 public:
  Weights(const plan::Plan& plan, const Kernels& kernels, ThreadPool& pool,
          const plan::BackendOptions& options);

  /// Packs some of what is still to be packed, and returns how many bytes of the file that was.
  uint64_t pack_more();

  const PackedMatrix& operator[](const plan::Matrix& matrix) const { return *matrices_.at(matrix); }

  /// Whether packed weights in memory are made from the matrix's first row.
  bool has_copy_of(const plan::Matrix& matrix) const;

  plan::HostWeights in_host() const;

 private:
  struct Own {
    std::deque<PackedMatrix> matrices;
    Memory memory;
  };

  const gguf::File* file_;
  ThreadPool& pool_;
  std::shared_ptr<Own> own_ = std::make_shared<Own>();
  std::map<plan::Matrix, std::shared_ptr<const PackedMatrix>> matrices_;  // Some may be another plan's.
  std::deque<PackedMatrix*> unpacked_;                                    // In order of use.
  size_t bytes_ = 0;
};

}  // namespace norma::cpu

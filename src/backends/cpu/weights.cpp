#include "backends/cpu/weights.h"

#include <algorithm>
#include <set>

#include "plan/footprint.h"
#include "plan/fusion.h"
#include "quant/finite.h"

namespace norma::cpu {
namespace {

class PackStep final : public Step {
 public:
  PackStep(const gguf::File& file, std::atomic<bool>& is_damaged) : file_(file), is_damaged_(is_damaged) {}

  void add(const PackedMatrix& packed) {
    constexpr size_t piece_bytes = 4 << 20;
    const int most = static_cast<int>(piece_bytes / packed.panel_bytes) + 1;
    for (int matrix = 0; matrix < packed.source.count; ++matrix) {
      for (int first = 0; first < packed.panels; first += most) {
        pieces_.push_back({&packed, matrix, first, std::min(most, packed.panels - first)});
      }
    }
  }

  int prepare() override { return static_cast<int>(pieces_.size()); }

  void run(int first_task, int end_task, int) override {
    for (const auto [packed, matrix, first, count] :
         std::span(pieces_).subspan(first_task, end_task - first_task)) {
      const plan::Matrix& source = packed->source;
      const auto start_of = [&](int panel) {
        return source.row(std::min(source.outputs, panel * packed->panel_rows), matrix);
      };
      for (int panel = first; panel < first + count; ++panel) {
        packed->pack(matrix, panel, packed->resident_panel(matrix, panel));
        // While the rows are in the processor's cache.
        if (!quant::all_finite(source.type, {start_of(panel), start_of(panel + 1)})) is_damaged_ = true;
      }
      file_.release({start_of(first), start_of(first + count)});
    }
  }

 private:
  struct Piece {
    const PackedMatrix* packed;
    int matrix;
    int first;
    int count;
  };

  const gguf::File& file_;
  std::atomic<bool>& is_damaged_;
  std::vector<Piece> pieces_;
};

}  // namespace

std::byte* PackedMatrix::resident_panel(size_t matrix, int panel) const {
  return resident + panel % banks * bank_bytes() + (matrix * bank_panels() + panel / banks) * panel_bytes;
}

void PackedMatrix::pack(int matrix, int panel, std::byte* to) const {
  const int row = panel * panel_rows;
  kernels.pack(source.row(row, matrix), std::min(panel_rows, source.outputs - row), source.inputs, to);
}

PackedMatrix::Strip PackedMatrix::strip(int matrix, int first, int count, std::byte* scratch) const {
  if (resident != nullptr) return {resident_panel(matrix, first), banks == 1 ? panel_bytes : bank_bytes()};
  for (int i = 0; i < count; ++i) pack(matrix, first + i, scratch + i * panel_bytes);
  return {scratch, panel_bytes};
}

uint64_t resident_weight_bytes(const plan::Plan& plan, const Kernels& kernels) {
  uint64_t bytes = plan::footprint(plan, {}).weights;
  std::set<plan::Matrix> counted;
  for (const plan::Node& node : plan.nodes) {
    const plan::Matrix* source = plan::weights_of(node.op);
    if (source == nullptr || !counted.insert(*source).second) continue;
    const uint64_t packed_row = kernels.matmul(source->type).panel_bytes(source->inputs) / kernels.panel_rows;
    bytes += (packed_row - source->row_bytes()) * source->outputs * source->count;
  }
  return bytes;
}

Weights::Weights(const plan::Plan& plan, const Kernels& kernels, ThreadPool& pool,
                 const plan::BackendOptions& options) {
  std::vector<PackedMatrix*> in_order_of_use;
  size_t bytes = 0;
  for (const plan::Node& node : plan.nodes) {
    const plan::Matrix* source = plan::weights_of(node.op);
    if (source == nullptr || matrices_.contains(*source)) continue;
    const MatMulKernels matmul =
        (options.round_halves ? kernels.matmul_rounding_halves : kernels.matmul)(source->type);
    const int panels = (source->outputs + kernels.panel_rows - 1) / kernels.panel_rows;
    PackedMatrix& packed = matrices_[*source] = {*source,       matmul, kernels.panel_rows,
                                                 kernels.banks, panels, matmul.panel_bytes(source->inputs)};
    in_order_of_use.push_back(&packed);
    bytes += packed.banks * packed.bank_bytes();
  }
  if (!options.resident_weights) return;

  memory_ = Memory(bytes);
  std::atomic<bool> is_damaged = false;
  std::byte* next = memory_.data();
  const uint64_t round_bytes =
      (uint64_t{32} << 20) * options.threads;  // Between rounds a load can be stopped.
  for (auto each = in_order_of_use.begin(); each != in_order_of_use.end();) {
    auto packing = std::make_unique<PackStep>(*plan.file, is_damaged);
    uint64_t read = 0;
    for (; each != in_order_of_use.end() && read < round_bytes; ++each) {
      PackedMatrix& packed = **each;
      packed.resident = next;
      next += packed.banks * packed.bank_bytes();
      packing->add(packed);
      read += packed.source.row_bytes() * packed.source.outputs * packed.source.count;
    }
    const std::unique_ptr<Step> steps[] = {std::move(packing)};
    pool.run(steps);
    if (options.on_loaded) options.on_loaded(read);
  }
  if (is_damaged) fail("{}", quant::explained("the weights are not finite", *plan.file));
}

bool Weights::has_copy_of(const plan::Matrix& matrix) const {
  return std::ranges::any_of(matrices_, [&](const auto& entry) {
    return entry.second.resident != nullptr && entry.first.data == matrix.data;
  });
}

}  // namespace norma::cpu

#include "backends/cpu/weights.h"

#include <algorithm>

#include "backends/cpu/residency.h"
#include "base/os/machine.h"
#include "quant/finite.h"

namespace norma::cpu {
namespace {

class PackStep final : public Step {
 public:
  PackStep(const gguf::File* file, std::atomic<bool>& is_damaged) : file_(file), is_damaged_(is_damaged) {}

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
        return source.row(std::min(source.outputs, panel * packed->panel_outputs), matrix);
      };
      for (int panel = first; panel < first + count; ++panel) {
        packed->kernels.pack(packed->weights_in_file(matrix, panel, 0, 1), source.inputs,
                             packed->resident_panel(matrix, panel));
        // While the rows are in the processor's cache.
        if (!quant::all_finite(source.type, {start_of(panel), start_of(panel + 1)})) is_damaged_ = true;
      }
      if (file_ != nullptr) file_->release({start_of(first), start_of(first + count)});
    }
  }

 private:
  struct Piece {
    const PackedMatrix* packed;
    int matrix;
    int first;
    int count;
  };

  const gguf::File* file_;  // Null for a plan that owns its weights.
  std::atomic<bool>& is_damaged_;
  std::vector<Piece> pieces_;
};

}  // namespace

std::byte* PackedMatrix::resident_panel(size_t matrix, int panel) const {
  return resident + panel % banks * bank_bytes() + (matrix * bank_panels() + panel / banks) * panel_bytes;
}

FileWeights PackedMatrix::weights_in_file(int matrix, int panel, int input, int later) const {
  const size_t stride = source.row_bytes();
  const size_t skipped = gguf::row_bytes(source.type, input);
  const std::byte* rows = source.row(panel * panel_outputs, matrix);
  const size_t distance = panel + later < panels ? stride * later * panel_outputs : 0;
  return {rows + skipped, stride, std::min(panel_outputs, source.outputs - panel * panel_outputs),
          rows + distance + skipped * panel_outputs};
}

void PackedMatrix::multiply(int matrix, int first, Product product, std::byte* scratch) const {
  if (is_packed) {
    product.panels = resident_panel(matrix, first);
    product.panel_stride = banks == 1 ? panel_bytes : bank_bytes();
    return kernels.multiply(product);
  }

  // A chunk at a time stays in the first-level cache, and is multiplied too soon for memory to fall idle.
  constexpr int rows_worth_sharing = 8;
  const int together = product.row_count < rows_worth_sharing ? 1 : product.panel_count;
  Product chunk = product;
  chunk.panels = scratch;
  chunk.panel_stride = chunk_bytes();
  chunk.panel_count = together;
  for (int panel = first; panel < first + product.panel_count; panel += together) {
    chunk.records = product.records;
    for (int input = 0; input < product.inputs; input += chunk_size) {
      chunk.inputs = std::min(chunk_size, product.inputs - input);
      for (int i = 0; i < together; ++i)
        kernels.pack(weights_in_file(matrix, panel + i, input, together), chunk.inputs,
                     scratch + i * chunk.panel_stride);
      kernels.multiply(chunk);
      chunk.records += product.chunk_stride;
    }
    chunk.sums += panel_outputs;
  }
}

Weights::Weights(const plan::Plan& plan, const Kernels& kernels, ThreadPool& pool,
                 const plan::BackendOptions& options)
    : file_(plan.file.get()), pool_(pool) {
  for (const auto& [source, is_packed] : choose_residency(plan, kernels, options.weight_memory).choices) {
    std::weak_ptr<const void> unshared;
    std::weak_ptr<const void>& shared = options.packed_weights ? (*options.packed_weights)[source] : unshared;
    matrices_[source] = std::static_pointer_cast<const PackedMatrix>(shared.lock());
    if (matrices_[source]) continue;
    const MatMulKernels matmul =
        (options.round_halves ? kernels.matmul_rounding_halves : kernels.matmul)(source.type);
    const int panels = (source.outputs + kernels.panel_outputs - 1) / kernels.panel_outputs;
    PackedMatrix& packed = own_->matrices.emplace_back(PackedMatrix{
        source, matmul, kernels.panel_outputs, kernels.banks, panels, matmul.panel_bytes(source.inputs)});
    shared = matrices_[source] = {own_, &packed};
    if (!is_packed) continue;
    unpacked_.push_back(&packed);
    bytes_ += packed.banks * packed.bank_bytes();
  }

  own_->memory = Memory(bytes_, Memory::Use::Filled);
  static const std::set<int> nodes = os::usable_nodes();
  os::interleave_pages({own_->memory.data(), bytes_}, nodes);
  for (std::byte* next = own_->memory.data(); PackedMatrix * packed : unpacked_) {
    packed->resident = next;
    next += packed->banks * packed->bank_bytes();
  }
  while (!options.weight_memory.packs_gradually && !unpacked_.empty()) {
    const uint64_t read = pack_more();
    if (options.on_loaded) options.on_loaded(read);  // It may stop the load.
  }
}

uint64_t Weights::pack_more() {
  if (unpacked_.empty()) return 0;
  const uint64_t enough = (uint64_t{32} << 20) * pool_.size();
  std::atomic<bool> is_damaged = false;
  auto packing = std::make_unique<PackStep>(file_, is_damaged);
  uint64_t read = 0;
  auto end = unpacked_.begin();
  for (; end != unpacked_.end() && read < enough; ++end) {
    const plan::Matrix& source = (*end)->source;
    packing->add(**end);
    read += source.row_bytes() * source.outputs * source.count;
  }
  const std::unique_ptr<Step> steps[] = {std::move(packing)};
  pool_.run(steps);
  const std::string damage = "the weights are not finite";
  if (is_damaged) fail("{}", file_ != nullptr ? quant::explained(damage, *file_) : damage);
  std::for_each(unpacked_.begin(), end, [](PackedMatrix* packed) { packed->is_packed = true; });
  unpacked_.erase(unpacked_.begin(), end);
  return read;
}

bool Weights::has_copy_of(const plan::Matrix& matrix) const {
  return std::ranges::any_of(matrices_, [&](const auto& entry) {
    return entry.second->resident != nullptr && entry.first.data == matrix.data;
  });
}

plan::HostWeights Weights::in_host() const {
  plan::HostWeights weights{.packed = {{own_->memory.data(), bytes_}}};
  for (const auto& [source, matrix] : matrices_) {
    if (matrix->resident == nullptr) weights.in_file.insert(source);
  }
  return weights;
}

}  // namespace norma::cpu

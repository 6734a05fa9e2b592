#include "backends/cuda/product_launch.h"

#include <algorithm>
#include <cstdlib>

namespace norma::cuda {
namespace {

/// Past so many rows, unpacking the weights again for each 8 costs more than slabs do.
constexpr int most_narrow_rows = 2 * NarrowProduct::columns;

/// For so few, a norm in each block is quicker than a launch that does it once.
constexpr int most_staged_in_block = 2;

/// For each multiprocessor: what keeps an H100's memory busy. Loads of vectors and of code would queue behind
/// more.
constexpr int64_t bytes_in_flight = 40 << 10;

constexpr int most_slab_depth = 4;
constexpr int most_narrow_sums_bytes = 32 << 10;
constexpr size_t most_slice_sums_bytes = 16 << 20;

size_t slice_sums_bytes(const Product& product, int entries) {
  return sizeof(float) * product.input.slices() * entries * product.outputs[0].pairs() * 2 * tile_outputs;
}

int chunk_bytes_of(const ProductOutput& output) { return output.linears[0].weights.chunk_bytes; }

class ProductLauncher {
 public:
  ProductLauncher(const Workspace& work, const Product& product, int experts, int rows, Runtime& runtime)
      : work_(work),
        product_(product),
        experts_(experts),
        rows_(rows),
        runtime_(runtime),
        device_(runtime.device()) {}

  void launch() {
    // The narrow kernel reads an expert's weights again for each token that chose it.
    const bool few = rows_ <= most_narrow_rows && (experts_ == 0 || product_.entries <= 2 * experts_);
    const std::optional<SlabShape> shape = few ? std::nullopt : best_slab_shape();
    if (shape) {
      launch_in_slabs(*shape);
    } else {
      launch_narrow();
    }
  }

 private:
  std::span<const ProductOutput> outputs() const {
    return std::span(product_.outputs).first(product_.output_count);
  }

  bool is_compact() const { return product_.outputs[0].linears[0].weights.is_compact(); }

  /// With `sorted` entries, each has a vector of its own.
  void stage(bool in_slabs, const Sorted* sorted = nullptr) {
    const ProductInput& input = product_.input;
    const int vectors = sorted != nullptr ? product_.entries : product_.entries / product_.sharers;
    product_.staged = {work_.scratch.as<std::byte>(), work_.units.as<float>(),
                       in_slabs ? vectors * Slab::column_bytes : input.staged_bytes()};
    runtime_.launch({{vectors},
                     threads_for(input.size),
                     reduction_bytes,
                     StageVectors{input, product_.staged, in_slabs, sorted, product_.sharers}});
  }

  /// Gives each output `blocks_of(output)` blocks, and returns how many that makes.
  int share_out(auto blocks_of) {
    int blocks = 0;
    for (int i = 0; i < product_.output_count; ++i) {
      blocks += blocks_of(outputs()[i]);
      product_.block_ends[i] = blocks;
    }
    return blocks;
  }

  /// Shares up to `most` blocks by bytes. An output gets the fewest that take no longer, so that they end
  /// together.
  int share_out_bytes(int most) {
    const auto bytes_of = [](const ProductOutput& output) {
      return int64_t{output.pairs()} * chunk_bytes_of(output);
    };
    int64_t bytes = 0;
    for (const ProductOutput& output : outputs()) bytes += bytes_of(output);
    return share_out([&](const ProductOutput& output) {
      const int own = std::max<int>(1, most * bytes_of(output) / bytes);
      return parts_in(output.pairs(), parts_in(output.pairs(), own));
    });
  }

  /// A multiprocessor's blocks take most of its shared memory, so that no others join them and slow them
  /// down. What they leave lets attention start meanwhile.
  void launch_narrow() {
    const int warps = product_.input.slices();
    const int entries = experts_ > 0 ? 1 : std::min(rows_, NarrowProduct::columns);
    const int groups = parts_in(product_.entries, entries);
    const int resident = max_warps / warps * (experts_ == 0 && groups > 1 ? 2 : 1);
    const int blocks = share_out_bytes(device_.multiprocessors * resident / groups);
    const bool stages_own = entries <= most_staged_in_block && product_.input.fits_registers() &&
                            entries * product_.input.staged_bytes() <= device_.shared_bytes / 5;
    if (!stages_own) stage(false);

    NarrowProduct kernel{product_, entries};
    const auto slot_bytes = [&](const ProductOutput& output) {
      return NarrowProduct::tiles_in_slot(chunk_bytes_of(output)) * warps * chunk_bytes_of(output);
    };
    int largest_slot = 0;
    int most_pairs = 1;
    for (int i = 0; i < product_.output_count; ++i) {
      const int first = i == 0 ? 0 : product_.block_ends[i - 1];
      const auto [each, extra] = std::div(outputs()[i].pairs(), product_.block_ends[i] - first);
      kernel.paces[i] = {each, extra};
      largest_slot = std::max(largest_slot, slot_bytes(outputs()[i]));
      most_pairs = std::max(most_pairs, each + (extra > 0 ? 1 : 0));
    }
    const int vector_bytes = stages_own ? entries * kernel.vector_stride() : 0;
    const int most_sums_bytes =
        std::min(most_narrow_sums_bytes,
                 device_.shared_bytes - NarrowProduct::ring_offset - largest_slot - vector_bytes);
    int sums_bytes = 4 * 2 * tile_outputs * entries * warps;
    for (int pairs = 1; pairs < most_pairs && 2 * pairs <= warps && 2 * sums_bytes <= most_sums_bytes;
         pairs *= 2) {
      ++kernel.round_shift;
      sums_bytes *= 2;
    }
    const int room =
        device_.shared_bytes * 3 / 4 / resident - NarrowProduct::ring_offset - sums_bytes - vector_bytes;
    const int ring_bytes = std::max(room / 16 * 16, largest_slot);
    kernel.sums_offset = NarrowProduct::ring_offset + ring_bytes;
    kernel.vectors_offset = kernel.sums_offset + sums_bytes;
    const int in_flight = static_cast<int>(bytes_in_flight * device_.multiprocessors / groups / blocks);
    for (int i = 0; i < product_.output_count; ++i) {
      const int slot = slot_bytes(outputs()[i]);
      kernel.paces[i].slots = std::min(NarrowProduct::most_slots, ring_bytes / slot);
      kernel.paces[i].slots_in_flight = std::min(std::max(in_flight / slot, 2), kernel.paces[i].slots);
    }
    runtime_.launch({{groups, blocks},
                     warps * warp_size + fetcher_threads,
                     kernel.vectors_offset + vector_bytes,
                     is_compact() ? Kernel{CompactNarrowProduct{kernel}} : kernel});
  }

  struct SlabShape {
    int columns;
    int warps;
    int resident;  // How many blocks can share a multiprocessor.
    int cycles;    // That an H100's multiprocessor spends on one block's chunk, roughly.
  };

  int share_out_pairs(int warps) {
    return share_out([&](const ProductOutput& output) { return parts_in(output.pairs(), warps / 2); });
  }

  /// Its depth is 0 if shared memory is too small.
  SlabProduct laid_out(const SlabShape& shape) const {
    SlabProduct kernel{product_};
    kernel.columns = shape.columns;
    kernel.weights_offset = shape.columns * product_.input.planes * activation_chunk_bytes;
    const int chunk_bytes = chunk_bytes_of(std::ranges::max(outputs(), {}, chunk_bytes_of));
    kernel.buffer_bytes = kernel.weights_offset + parts_in(int64_t{shape.warps} * chunk_bytes, 1024) * 1024;
    const int least = shape.columns / Slab::columns + 1;
    const auto depth_among = [&](int blocks) {
      return (shared_bytes_among(blocks) - SlabProduct::buffers_offset) / kernel.buffer_bytes;
    };
    kernel.depth =
        depth_among(1) < least ? 0 : std::clamp(depth_among(shape.resident), least, most_slab_depth);
    return kernel;
  }

  /// CUDA keeps 1 KiB for each block, beyond the most that one may have.
  int shared_bytes_among(int blocks) const {
    return ((device_.shared_bytes + 1024) / blocks - 1024) / 1024 * 1024;
  }

  /// Of the busiest multiprocessor, if every expert has its share of the entries.
  int most_blocks_on_one(const SlabShape& shape) {
    const int matrices = std::clamp(experts_, 1, product_.entries);
    const int64_t groups = int64_t{matrices} * parts_in(parts_in(product_.entries, matrices), shape.columns);
    return parts_in(groups * share_out_pairs(shape.warps), device_.multiprocessors);
  }

  /// Large blocks do the least work, but small ones share it out more evenly.
  std::optional<SlabShape> best_slab_shape() {
    static constexpr SlabShape shapes[] = {{Slab::columns, 4, 3, 650},
                                           {Slab::columns, max_warps, 2, 950},
                                           {SlabProduct::most_columns, max_warps, 1, 1500}};
    const auto cycles_of = [&](const SlabShape& shape) {
      return int64_t{shape.cycles} * most_blocks_on_one(shape);
    };
    std::optional<SlabShape> best;
    for (const SlabShape& shape : std::span(shapes).first(is_compact()                 ? 2
                                                          : product_.input.planes == 1 ? 3
                                                                                       : 1)) {
      if (laid_out(shape).depth > 0 && (!best || cycles_of(shape) < cycles_of(*best))) best = shape;
    }
    return best;
  }

  void launch_in_slabs(SlabShape shape) {
    Grid blocks{parts_in(rows_, shape.columns), share_out_pairs(shape.warps)};
    GroupEntries sort{product_.choices, product_.entries, experts_, shape.columns};
    if (experts_ > 0) {
      sort.groups = work_.groups.as<Group>();
      sort.sorted = work_.sorted.as<Sorted>();
      runtime_.launch({{1}, max_threads, 8 * experts_, sort});
      blocks.x = sort.group_count();
    }
    stage(true, sort.sorted);

    const int blocks_on_one = most_blocks_on_one(shape);
    const bool splits = shape.warps == 4 && blocks_on_one == 1 && experts_ == 0 &&
                        product_.output_count == 1 && product_.input.chunks >= 2 * max_warps &&
                        slice_sums_bytes(product_, rows_) <= most_slice_sums_bytes;
    if (splits) {
      blocks.z = product_.input.slices();
      shape.resident = 4;
    } else {
      shape.resident = std::min(shape.resident, blocks_on_one);
    }
    SlabProduct kernel = laid_out(shape);
    kernel.groups = sort.groups;
    kernel.sorted = sort.sorted;
    kernel.slice_sums = splits ? work_.slice_sums.as<float>() : nullptr;
    // CUDA would crowd more blocks onto some multiprocessors than onto others, unless they cannot fit.
    const int shared_bytes = std::max(SlabProduct::buffers_offset + kernel.depth * kernel.buffer_bytes,
                                      shared_bytes_among(shape.resident + 1) + 1024);
    const bool medium = shape.columns == Slab::columns && product_.input.planes == 1;
    runtime_.launch({blocks, shape.warps * warp_size, shared_bytes,
                     is_compact() ? Kernel{CompactMediumProduct{kernel}}
                     : medium     ? Kernel{MediumProduct{kernel}}
                                  : WideProduct{kernel}});
    if (kernel.slice_sums != nullptr)
      runtime_.launch(
          {{rows_, parts_in(outputs()[0].outputs, max_threads)}, max_threads, 0, AddSlices{kernel}});
  }

  const Workspace& work_;
  Product product_;
  int experts_;
  int rows_;
  Runtime& runtime_;
  const DeviceInfo& device_;
};

}  // namespace

void launch_product(const Workspace& work, const Product& product, int experts, int rows, Runtime& runtime) {
  ProductLauncher(work, product, experts, rows, runtime).launch();
}

void reserve_for(Workspace& work, const Product& product, int experts) {
  const int entries = work.options.batch_size * product.entries;
  work.scratch.reserve(static_cast<size_t>(entries) * product.input.staged_bytes());
  work.units.reserve(sizeof(float) * entries);
  if (experts == 0)
    return work.slice_sums.reserve(std::min(most_slice_sums_bytes, slice_sums_bytes(product, entries)));
  const GroupEntries most{.entries = entries, .experts = experts, .columns = Slab::columns};
  work.groups.reserve(sizeof(Group) * most.group_count());
  work.sorted.reserve(sizeof(Sorted) * entries);
}

}  // namespace norma::cuda

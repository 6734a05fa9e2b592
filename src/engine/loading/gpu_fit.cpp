#include "engine/loading/gpu_fit.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/error.h"
#include "engine/loading/fit.h"
#include "plan/experts.h"

namespace norma::engine {
namespace {

/// The largest number up to `most` that fits, given that all below one that does also do. 0 is taken to.
int most_that_fit(int most, const std::function<bool(int)>& fits) {
  if (most == 0 || fits(most)) return most;
  const auto counts = std::views::iota(1, most);
  return static_cast<int>(std::ranges::partition_point(counts, std::cref(fits)) - counts.begin());
}

/// With some to spare for their buffers and caches.
uint64_t room_for_companions(const LoadOptions& options) {
  std::error_code missing;
  const uint64_t tower = options.tower && !options.mmproj.empty() ? file_size(options.mmproj, missing) : 0;
  return (options.drafter_bytes + (missing ? 0 : tower)) / 2 * 3;
}

/// The least that a cache is given before weights leave a GPU for its sake.
int least_pages(const plan::BackendOptions& sizes, const LoadOptions& options) {
  if (options.pages() > 0) return options.pages();
  if (options.context > 0) return plan::pages_for(options.context);
  return plan::pages_for(options.placement.fit ? std::min(sizes.context, options.placement.fit_ctx)
                                               : sizes.context);
}

plan::BackendOptions holding(int pages, plan::BackendOptions sizes) {
  sizes.pages = pages;
  sizes.context = static_cast<int>(std::min<int64_t>(sizes.context, int64_t{pages} * plan::page_size));
  return sizes;
}

bool has_room(const plan::Partition& partition, size_t place, const plan::BackendOptions& sizes,
              uint64_t room) {
  return partition.footprint_at(place, sizes).with_pages(sizes.pages, sizes) <= room;
}

/// The weight of each place in sharing out the layers, if the options give it.
std::optional<std::vector<double>> given_shares(const PlacementOptions& options, size_t gpus) {
  std::vector<double> shares(1 + gpus);
  if (!options.splits_layers) {
    if (std::cmp_greater_equal(options.main_gpu, gpus))
      fail("the main GPU is {}, but the last is {}", options.main_gpu, gpus - 1);
    shares[1 + options.main_gpu] = 1;
    return shares;
  }
  std::copy_n(options.tensor_split.begin(), std::min(gpus, options.tensor_split.size()), shares.begin() + 1);
  return std::ranges::max(shares) > 0 ? std::optional(shares) : std::nullopt;
}

class LayoutFitter {
 public:
  LayoutFitter(const plan::Plan& plan, std::vector<plan::Device*> devices, const LoadOptions& options)
      : plan_(plan),
        options_(options),
        layout_(Layout::whole(plan, std::move(devices), host_place)),
        layers_of_nodes_(layers_of_nodes(plan, layout_.layers.size())),
        sizes_(fitted_options(plan, options, UINT64_MAX)),
        rooms_(rooms_on(layout_.devices, options)),
        given_shares_(given_shares(options.placement, rooms_.size() - 1)) {
    sizes_ = holding(least_pages(sizes_, options), sizes_);
  }

  Layout run() && {
    share_out(options_.gpu_layers < 0 ? layer_count() : std::min(options_.gpu_layers, layer_count()));
    if (!is_fitted(options_) || all_fit()) return std::move(layout_);
    for (Layout::Layer& layer : layout_.layers) layer.experts = 0;
    if (!all_fit()) given_shares_ ? take_fewer_layers() : fill_with_layers();
    for (size_t place = 1; place < rooms_.size(); ++place) fill_with_experts(place);
    return std::move(layout_);
  }

 private:
  int layer_count() const { return static_cast<int>(layout_.layers.size()) - 1; }

  bool fits_at(size_t place) const {
    return has_room(arranged(plan_, layout_, options_.placement), place, sizes_, rooms_[place]);
  }

  bool all_fit() const {
    const plan::Partition cut = arranged(plan_, layout_, options_.placement);
    return std::ranges::all_of(std::views::iota(size_t{1}, rooms_.size()),
                               [&](size_t place) { return has_room(cut, place, sizes_, rooms_[place]); });
  }

  /// Given shares count layers, as llama.cpp's do. Those of memory count the matrices' bytes.
  std::vector<double> layer_sizes() const {
    std::vector<double> sizes(layout_.layers.size(), 1);
    if (given_shares_) {
      std::ranges::fill(sizes, 0);  // A rank's plan lacks the layers of the others.
      for (plan::NodeId id = 0; id < plan_.size(); ++id) {
        if (plan_.nodes[id].traits().weights != nullptr) sizes[layers_of_nodes_[id]] = 1;
      }
      return sizes;
    }
    const auto overridden = overridden_places(plan_, options_.placement, rooms_.size() - 1);
    for (plan::NodeId id = 0; id < plan_.size(); ++id) {
      const plan::Matrix* matrix = plan_.nodes[id].traits().weights;
      if (matrix != nullptr && !overridden[id])
        sizes[layers_of_nodes_[id]] += static_cast<double>(matrix->bytes());
    }
    return sizes;
  }

  /// Gives so many of the last layers, and with any of them the head, to the GPUs in turn.
  void share_out(int count) {
    for (Layout::Layer& layer : layout_.layers) layer.place = host_place;
    if (count == 0) return;
    std::vector<double> ends = given_shares_.value_or(std::vector<double>(rooms_.begin(), rooms_.end()));
    if (std::ranges::max(ends) == 0) ends[1] = 1;
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    const std::vector<double> sizes = layer_sizes();
    const int first = layer_count() - count;
    const double all = std::accumulate(sizes.begin() + first, sizes.end(), 0.0);
    double before = 0;
    for (int layer = first; layer <= layer_count(); before += sizes[layer++]) {
      const double at = (given_shares_ ? before : before + sizes[layer] / 2) / all;
      layout_.layers[layer].place = std::ranges::upper_bound(ends, at * ends.back()) - ends.begin();
    }
  }

  void take_fewer_layers() {
    share_out(most_that_fit(layer_count(), [this](int count) {
      share_out(count);
      return all_fit();
    }));
  }

  /// From the last GPU back, each takes as many as it can hold. The head goes only with a layer.
  void fill_with_layers() {
    share_out(0);
    int left = layer_count();
    for (size_t place = rooms_.size() - 1; place > host_place; --place) {
      const auto take = [&](int count) {
        for (int layer = 0; layer < left; ++layer)
          layout_.layers[layer].place = layer < left - count ? host_place : place;
        if (left == layer_count()) layout_.layers.back().place = count > 0 ? place : host_place;
      };
      const int count = most_that_fit(left, [&](int tried) {
        take(tried);
        return fits_at(place);
      });
      take(count);
      left -= count;
    }
  }

  /// Whole layers of them spare the most trips to the host, so only one layer's are divided.
  void fill_with_experts(size_t place) {
    std::vector<int> counts(layout_.layers.size());
    std::vector<bool> are_divisible(counts.size(), true);
    for (const plan::ExpertBlock& block : expert_blocks(plan_)) {
      const int layer = layers_of_nodes_[block.nodes.back()];
      if (layout_.layers[layer].place != place) continue;
      counts[layer] = std::max(counts[layer], block.count);
      if (!block.can_be_divided) are_divisible[layer] = false;
    }
    const auto take = [&](int count) {
      for (int layer = layer_count(); layer >= 0; count -= counts[layer--]) {
        if (layout_.layers[layer].place != place) continue;
        const int part = are_divisible[layer] ? std::max(count, 0) : 0;
        layout_.layers[layer].experts = count >= counts[layer] ? Layout::all_experts : part;
      }
    };
    take(most_that_fit(std::reduce(counts.begin(), counts.end()), [&](int count) {
      take(count);
      return fits_at(place);
    }));
  }

  const plan::Plan& plan_;
  const LoadOptions& options_;
  Layout layout_;
  std::vector<int> layers_of_nodes_;
  plan::BackendOptions sizes_;
  std::vector<uint64_t> rooms_;
  std::optional<std::vector<double>> given_shares_;
};

}  // namespace

std::optional<size_t> sole_gpu(const PlacementOptions& options) {
  if (options.splits_layers || !options.override_tensor.empty()) return std::nullopt;
  return options.main_gpu;
}

std::vector<uint64_t> rooms_on(std::span<plan::Device* const> devices, const LoadOptions& options) {
  constexpr uint64_t widest_margin = uint64_t{1} << 30;
  const PlacementOptions& asked = options.placement;
  std::vector<uint64_t> rooms(devices.size());
  for (size_t gpu = 0; gpu + 1 < devices.size(); ++gpu) {
    const bool is_main = std::cmp_equal(gpu, asked.main_gpu);
    if (sole_gpu(asked) && !is_main) continue;
    const uint64_t free = devices[1 + gpu]->free_memory();
    const size_t target = asked.fit_target.size() == 1 ? 0 : gpu;
    uint64_t margin = target < asked.fit_target.size() ? uint64_t{1} * asked.fit_target[target] << 20
                                                       : std::min(free / 20, widest_margin);
    if (is_main) margin += room_for_companions(options);
    rooms[1 + gpu] = free - std::min(free, margin);
  }
  return rooms;
}

bool is_fitted(const LoadOptions& options) {
  return options.backend == BackendKind::Auto && options.gpu_layers < 0 && options.placement.fit;
}

Layout fitted_layout(const plan::Plan& plan, std::vector<plan::Device*> devices, const LoadOptions& options) {
  return LayoutFitter(plan, std::move(devices), options).run();
}

void fit_cache_to_gpus(plan::BackendOptions& sizes, const plan::Partition& partition,
                       const LoadOptions& options) {
  const std::vector<uint64_t> rooms = rooms_on(partition.devices, options);
  const auto all_hold = [&](int pages) {
    const plan::BackendOptions tried = holding(pages, sizes);
    return std::ranges::all_of(std::views::iota(size_t{1}, rooms.size()), [&](size_t place) {
      // A GPU takes all its cache at once, so unasked it leaves most of the host's memory to other programs.
      const bool is_greedy = partition.devices[place]->shares_memory() && options.context == 0 &&
                             pages > plan::pages_for(4096) &&
                             partition.footprint_at(place, tried).page * pages > rooms[place] / 4;
      return !is_greedy && has_room(partition, place, tried, rooms[place]);
    });
  };
  const int most = std::min(sizes.pages, useful_pages(sizes.context, options.sequences));
  // Layers that were asked for leave a useful context, or else the load fails.
  const int kept = options.gpu_layers > 0 ? std::min(sizes.context, options.placement.fit_ctx) : 0;
  const int least = std::min(most, plan::pages_for(options.placement.fit ? kept : sizes.context));
  const int more = options.pages() > 0
                       ? 0
                       : most_that_fit(most - least, [&](int pages) { return all_hold(least + pages); });
  fit_cache(sizes, options, least + more, most);
}

}  // namespace norma::engine

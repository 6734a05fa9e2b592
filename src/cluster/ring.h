#pragma once

// A batch goes from rank 0 through ranks 1, 2 and so on, and back to rank 0, which has the last layers and
// the head. So logits never cross the network. Every other call of a back end goes the same way, which keeps
// them in order.

#include "cluster/network.h"
#include "plan/partition.h"

namespace norma::cluster {

/// What a rank does with the values that a batch carries, which are its spans' inputs.
struct Wiring {
  std::vector<int> widths;      // Of those that arrive, and then of the rank's own outputs.
  size_t arriving;              // How many those are.
  std::vector<size_t> sources;  // Of its own inputs, among those that arrive.
  std::vector<size_t> passed;   // To the next rank, among all.
};

/// A plan on a ring of ranks.
struct Ring {
  plan::Partition partition;    // A segment for each rank in turn, and so rank 0's last.
  std::vector<Wiring> wirings;  // For all but that.
  std::vector<plan::Port> returning;
};

/// The rank whose segment this is.
inline int rank_at(size_t segment, int ranks) { return static_cast<int>(segment + 1) % ranks; }

/// Cuts between layers, so that each rank's share of the weights is about that of its memory.
Ring ring_for(const plan::Plan& plan, std::span<const uint64_t> memory_by_rank);

/// On rank 0, with its own segment compiled. `takes_trees` says whether all the others' do.
std::unique_ptr<plan::Backend> ring_backend(const Ring& ring, std::shared_ptr<Network> network,
                                            std::unique_ptr<plan::Backend> own, bool takes_trees);

/// On any other rank. It ends only by an exception, such as JobOver.
[[noreturn]] void serve_in_ring(Network& network, const Wiring& wiring, plan::Backend& own);

}  // namespace norma::cluster

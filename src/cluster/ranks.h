#pragma once

// One model on the ranks of a job. Rank 0 describes it, and sends each of the others the plan of its layers.
// They read those weights from their own copies of the file.

#include "cluster/network.h"
#include "engine/loading/cluster.h"

namespace norma::cluster {

/// For rank 0's Runtime.
std::unique_ptr<engine::Cluster> cluster_on(std::shared_ptr<Network> network);

/// For every other rank, until the job is over. Of the options, it takes those for its own threads, memory
/// and devices.
void serve_layers(Network& network, const std::shared_ptr<const gguf::File>& file,
                  engine::LoadOptions options);

}  // namespace norma::cluster

#pragma once

#include "backends/vulkan/workspace.h"

namespace norma::vulkan {

/// Gathers row ops into one launch, in which ops that depend on one another make a chain.
class RowChains {
 public:
  RowChains(Workspace& work, plan::Rows rows) : work_(work), rows_(rows) {}

  plan::Rows rows() const { return rows_; }

  /// A stage's nodes. They come before any other op.
  void add_nodes(std::span<const plan::NodeId> nodes);

  /// The ops that are added next follow the node in its chain, or if it is in none, start a chain.
  void follow(plan::NodeId id);

  void add_norm(const plan::Normalize& op, Place x, Place result);
  void add_store(Place x, const Cache& cache, const shader::CachePart& part);
  void add(int kind, const auto& arguments, int width) {
    chains_[current_].ops.push_back({work_.put(arguments), kind});
    values_ += width;
  }

  Step step() const;

 private:
  struct Chain {
    std::vector<plan::NodeId> nodes;
    std::vector<shader::RowOp> ops = {};
  };

  Workspace& work_;
  plan::Rows rows_;
  std::vector<Chain> chains_;
  size_t current_ = 0;
  double values_ = 0;  // That the ops read of a row.
};

}  // namespace norma::vulkan

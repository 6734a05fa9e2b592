#pragma once

// The ops that store keys and values, choose among them, or attend to them.

#include "backends/reference/node_step.h"

namespace norma::reference {

plan::Floats compute(const plan::StoreKv& op, const NodeStep& step);
plan::Floats compute(const plan::Attention& op, const NodeStep& step);
plan::Floats compute(const plan::FullAttention& op, const NodeStep& step);
plan::Floats compute(const plan::SelectKeys& op, const NodeStep& step);
plan::Floats compute(const plan::StoreBlocks& op, const NodeStep& step);
plan::Floats compute(const plan::SelectBlocks& op, const NodeStep& step);
plan::Floats compute(const plan::CompressedAttention& op, const NodeStep& step);
plan::Floats compute(const plan::RankBlocks& op, const NodeStep& step);

}  // namespace norma::reference

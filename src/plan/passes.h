#pragma once

#include "plan/plan.h"

namespace norma::plan {

/// The plan whose output is `output`, less the nodes that it does not need.
Plan ending_at(Plan plan, NodeId output);

/// The plan whose output is the rows of these nodes end to end, which shows any back end's intermediates.
Plan exposing(Plan plan, const std::vector<NodeId>& nodes);

/// Marks the nodes that no state depends on as Rows::Wanted, and feeds them through KeepWanted. In a prompt
/// that spares the head and most of the last layer for all tokens but one. A FullAttention's keys and values
/// always have all rows.
Plan drop_unwanted_rows(Plan plan);

}  // namespace norma::plan

#include "plan/plan.h"

namespace norma::plan {

bool keeps_state(const Op& op) { return std::holds_alternative<StoreKv>(op); }

}  // namespace norma::plan

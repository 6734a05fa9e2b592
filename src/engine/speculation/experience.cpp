#include "engine/speculation/experience.h"

namespace norma::engine {

std::shared_ptr<Experience> Experiences::of(const Scope& scope) {
  if (scope.private_number != 0) return std::make_shared<Experience>();
  const auto known =
      std::ranges::find(latest_first_, scope.name, [](const auto& entry) -> auto& { return entry.first; });
  if (known == latest_first_.end()) {
    latest_first_.emplace_front(scope.name, std::make_shared<Experience>());
  } else {
    latest_first_.splice(latest_first_.begin(), latest_first_, known);
  }
  size_t count = 0;
  size_t bytes = 0;
  latest_first_.remove_if([&](const auto& entry) {
    return ++count > most_scopes || (bytes += entry.second->successors.bytes()) > most_bytes;
  });
  return latest_first_.front().second;
}

}  // namespace norma::engine

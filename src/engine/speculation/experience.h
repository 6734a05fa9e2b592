#pragma once

#include <list>
#include <memory>

#include "engine/kv_cache/scope.h"
#include "engine/speculation/judge.h"
#include "engine/speculation/successors.h"

namespace norma::engine {

/// What has been learned from the requests of one scope. No other scope's speed depends on it.
struct Experience {
  Successors successors;
  Judge judge;
};

/// Keeps that of the scopes that were seen last.
class Experiences {
 public:
  static constexpr size_t most_scopes = 256;
  static constexpr size_t most_bytes = 2 * Successors::most_bytes;

  std::shared_ptr<Experience> of(const Scope& scope);

 private:
  std::list<std::pair<std::string, std::shared_ptr<Experience>>> latest_first_;
};

}  // namespace norma::engine

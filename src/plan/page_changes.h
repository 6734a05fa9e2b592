#pragma once

#include <optional>

#include "plan/backend.h"

namespace norma::plan {

/// A call of Backend::copy_page() or Backend::release_page(), for a back end that hears of it later.
struct PageChange {
  int page;
  std::optional<int> copied_from;
  PagePart released = PagePart::Whole;

  void apply_to(Backend& backend) const {
    copied_from ? backend.copy_page(*copied_from, page) : backend.release_page(page, released);
  }
};

}  // namespace norma::plan

#pragma once

#include <utility>
#include <variant>

namespace norma {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

/// As std::visit, which takes the compiler five times as many functions for each alternative.
template <class Visitor, class Variant, size_t index = 0>
decltype(auto) dispatch(Visitor&& visitor, Variant&& variant) {
  if constexpr (index + 1 < std::variant_size_v<std::remove_reference_t<Variant>>) {
    if (variant.index() != index)
      return dispatch<Visitor, Variant, index + 1>(std::forward<Visitor>(visitor),
                                                   std::forward<Variant>(variant));
  }
  return visitor(std::get<index>(std::forward<Variant>(variant)));
}

/// Calls the case that takes the variant's alternative. A missing case does not compile.
template <class Variant, class... Cases>
decltype(auto) match(Variant&& variant, Cases... cases) {
  return dispatch(Overloaded<Cases...>{std::move(cases)...}, std::forward<Variant>(variant));
}

}  // namespace norma

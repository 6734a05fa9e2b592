#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace norma::gguf {

/// A file's keys and values, in the file's order.
///
/// T is bool, int, int64_t, float, std::string_view, or a std::vector of one of them. Any stored integer type
/// reads as either integer if its value fits. A key of another type is an Error that names the key.
class Metadata {
 public:
  bool contains(std::string_view key) const;
  bool is_array(std::string_view key) const;

  template <class T>
  std::optional<T> find(std::string_view key) const;

  template <class T>
  T get(std::string_view key) const {
    auto value = find<T>(key);
    if (!value) fail("the model has no key '{}'", key);
    return *std::move(value);
  }

  template <class T>
  T get(std::string_view key, T fallback) const {
    return find<T>(key).value_or(std::move(fallback));
  }
};

}  // namespace norma::gguf

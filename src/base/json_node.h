#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace norma {

/// A place in a JSON document that someone else wrote, for reading only. The place may be empty. Every Error
/// names the document and the place. A node keeps its document alive, and string views live as long as that.
class JsonNode {
 public:
  /// A place in no document.
  JsonNode() = default;

  /// `name` is what errors call the document.
  static JsonNode parse(std::string_view text, std::string name);
  static JsonNode read(const std::filesystem::path& path);

  /// A missing file reads as an empty object.
  static JsonNode read_if_present(const std::filesystem::path& path);

  /// True also of a null.
  bool exists() const { return value_ != nullptr; }

  /// Whether there is a value other than null.
  explicit operator bool() const;

  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  // In these three, a null or an empty place has no contents.
  JsonNode operator[](std::string_view key) const;
  std::vector<JsonNode> elements() const;
  std::vector<std::pair<std::string_view, JsonNode>> members() const;  // In order of key.

  /// This node if it has a value, or else `other`.
  JsonNode otherwise(const JsonNode& other) const { return *this ? *this : other; }

  /// T is bool, int, int64_t, double or std::string_view.
  template <class T>
  T get() const;

  template <class T>
  T get(T fallback) const {
    return *this ? get<T>() : fallback;
  }

  /// An integer from 1 to 2^28, so that a few can be added.
  int positive() const;

  /// Throws "<document>: '<place>' is <value>, but <expectation>".
  [[noreturn]] void refuse(std::string_view expectation = "that is not supported") const;

 private:
  struct Document;

  JsonNode at(const void* value, std::string place) const;

  std::shared_ptr<const Document> document_;
  const void* value_ = nullptr;  // Untyped, to keep the JSON library out of this header.
  std::string place_;
};

}  // namespace norma

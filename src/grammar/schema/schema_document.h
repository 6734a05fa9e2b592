#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "grammar/schema/decimals.h"
#include "json/json.h"

namespace norma::grammar {

enum class JsonKind { object, array, string, number, boolean, null };

JsonKind kind_of(const Json& value);

/// Of a number. An integer of up to 64 bits is exact.
Number number_of(const Json& value);

/// Whether it is that boolean.
bool is_flag(const Json& value, bool flag);

// Empty for a value of another kind.
std::span<const Json> elements_of(const Json& array);
std::span<const Member> members_of(const Json& object);

/// The number of its elements or members.
size_t size_of(const Json& value);

/// The members of a member.
std::span<const Member> members_at(const Json& object, std::string_view name);

/// The schemas of an array's first items, and the one for the rest. Either may be null.
std::pair<const Json*, const Json*> item_schemas(const Json& schema);

/// Equality as JSON Schema has it: the order of an object's members does not count.
bool same_value(const Json& a, const Json& b);

struct ValueHash {
  size_t operator()(const Json* value) const;
};

struct SameValue {
  bool operator()(const Json* a, const Json* b) const { return same_value(*a, *b); }
};

using ValueSet = std::unordered_set<const Json*, ValueHash, SameValue>;

/// For a message.
std::string shown(const Json& value);

/// Finds where a schema's references lead. Nothing is fetched.
class SchemaDocument {
 public:
  static constexpr int deepest = 256;

  /// An Error if the schema is too deep or wide.
  explicit SchemaDocument(const Json& root);

  /// `reference` is the value of a `$ref`. One to another document is Unenforceable.
  const Json& resolve(const Json& reference) const;

 private:
  void index(const Json& node, const Json* resource, int depth);
  const Json* find_resource(std::string_view address) const;

  const Json& root_;
  std::map<std::string_view, const Json*> resources_;  ///< By `$id`.
  std::map<std::pair<const Json*, std::string>, const Json*> anchors_;
  std::map<const Json*, const Json*> resource_of_reference_;
  size_t squared_widths_ = 0;
};

}  // namespace norma::grammar

#include "grammar/schema/schema_document.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/number.h"
#include "base/printable.h"
#include "grammar/unenforceable.h"

namespace norma::grammar {
namespace {

std::string_view text_of_member(const Json& object, std::string_view name) {
  const Json* member = object.find(name);
  return member && member->string() ? std::string_view(*member->string()) : "";
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = text[at];
    if (byte == '%' && at + 2 < text.size() &&
        std::from_chars(&text[at + 1], &text[at + 1] + 2, byte, 16).ec == std::errc())
      at += 2;
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

/// One step of a JSON pointer (RFC 6901).
const Json* child_at(const Json& parent, std::string_view step) {
  if (const Array* items = parent.array()) {
    const std::optional<size_t> index = number_in<size_t>(step);
    return index && *index < items->size() && (step == "0" || step[0] != '0') ? &(*items)[*index] : nullptr;
  }
  std::string key;
  for (size_t at = 0; at < step.size(); ++at) {
    if (step[at] != '~') {
      key += step[at];
    } else if (const auto escape = step.substr(at, 2); escape == "~0" || escape == "~1") {
      key += escape == "~0" ? '~' : '/';
      ++at;
    } else {
      return nullptr;
    }
  }
  return parent.find(key);
}

const Json* follow_pointer(const Json& root, std::string_view pointer) {
  const Json* target = &root;
  while (target && pointer.starts_with('/')) {
    const size_t end = std::min(pointer.find('/', 1), pointer.size());
    target = child_at(*target, pointer.substr(1, end - 1));
    pointer.remove_prefix(end);
  }
  return pointer.empty() ? target : nullptr;
}

}  // namespace

JsonKind kind_of(const Json& value) {
  if (value.object()) return JsonKind::object;
  if (value.array()) return JsonKind::array;
  if (value.string()) return JsonKind::string;
  if (value.number()) return JsonKind::number;
  return value.boolean() ? JsonKind::boolean : JsonKind::null;
}

Number number_of(const Json& value) {
  if (const int64_t* integer = value.integer()) return Number::of_integer(*integer);
  const auto wide = value.wide_digits() ? number_in<uint64_t>(*value.wide_digits()) : std::nullopt;
  return wide ? Number::of_integer(*wide) : *value.real();
}

bool is_flag(const Json& value, bool flag) { return value.boolean() && *value.boolean() == flag; }

std::span<const Json> elements_of(const Json& array) {
  return array.array() ? std::span(*array.array()) : std::span<const Json>();
}

std::span<const Member> members_of(const Json& object) {
  return object.object() ? std::span(*object.object()) : std::span<const Member>();
}

size_t size_of(const Json& value) { return elements_of(value).size() + members_of(value).size(); }

std::span<const Member> members_at(const Json& object, std::string_view name) {
  const Json* member = object.find(name);
  return member ? members_of(*member) : std::span<const Member>();
}

std::pair<const Json*, const Json*> item_schemas(const Json& schema) {
  const Json* items = schema.find("items");
  if (items && items->array()) return {items, schema.find("additionalItems")};  // Before 2020.
  const Json* prefix = schema.find("prefixItems");
  return {prefix && prefix->array() ? prefix : nullptr, items};
}

std::string shown(const Json& value) { return printable(value.text()); }

size_t ValueHash::operator()(const Json* value) const {
  constexpr std::hash<std::string_view> of_text;
  const auto mixed = [&](size_t first, size_t second) {
    const size_t both[] = {first, second};
    return of_text({reinterpret_cast<const char*>(both), sizeof both});
  };
  if (value->string()) return of_text(*value->string());
  if (value->number()) return std::hash<double>()(*value->number());
  size_t hash = mixed(static_cast<size_t>(kind_of(*value)), is_flag(*value, true));
  for (const Json& element : elements_of(*value)) hash = mixed(hash, (*this)(&element));
  for (const Member& member : members_of(*value)) hash += mixed(of_text(member.key), (*this)(&member.value));
  return hash;
}

bool same_value(const Json& a, const Json& b) {
  if (kind_of(a) != kind_of(b)) return false;
  if (a.string()) return *a.string() == *b.string();
  if (a.number()) return number_of(a) == number_of(b);
  if (a.boolean()) return *a.boolean() == *b.boolean();
  if (a.array()) return std::ranges::equal(*a.array(), *b.array(), same_value);
  return size_of(a) == size_of(b) && std::ranges::all_of(members_of(a), [&](const Member& member) {
           const Json* other = b.find(member.key);
           return other && same_value(member.value, *other);
         });
}

SchemaDocument::SchemaDocument(const Json& root) : root_(root) { index(root, &root, 0); }

void SchemaDocument::index(const Json& node, const Json* resource, int depth) {
  if (size_of(node) == 0) return;
  if (depth > deepest) fail("the schema nests over {} deep", deepest);
  // Some work on an object's properties compares each with all the others.
  constexpr size_t widest = 10'000;
  squared_widths_ += members_of(node).size() * members_of(node).size();
  if (squared_widths_ > widest * widest + widest * 100)
    fail("the schema has too many keys: one object may have {}, and several fewer each", widest);

  if (const std::string_view id = text_of_member(node, "$id"); id.starts_with('#')) {
    anchors_[{resource, std::string(id.substr(1))}] = &node;
  } else if (!id.empty()) {
    resource = resources_[id.substr(0, id.find('#'))] = &node;
  }
  if (const std::string_view anchor = text_of_member(node, "$anchor"); !anchor.empty())
    anchors_[{resource, std::string(anchor)}] = &node;
  if (const Json* reference = node.find("$ref")) resource_of_reference_[reference] = resource;
  for (const Json& element : elements_of(node)) index(element, resource, depth + 1);
  for (const Member& member : members_of(node)) index(member.value, resource, depth + 1);
}

/// An address and an `$id` may each be relative, so one only has to end with the other.
const Json* SchemaDocument::find_resource(std::string_view address) const {
  if (const auto exact = resources_.find(address); exact != resources_.end()) return exact->second;
  const auto is_relative_form = [](std::string_view part, std::string_view whole) {
    return whole.ends_with(part) && (part.starts_with('/') || whole[whole.size() - part.size() - 1] == '/');
  };
  for (const auto& [id, resource] : resources_) {
    if (is_relative_form(address, id) || is_relative_form(id, address)) return resource;
  }
  return nullptr;
}

const Json& SchemaDocument::resolve(const Json& reference) const {
  const std::string_view text = *reference.string();
  const std::string_view address = text.substr(0, text.find('#'));
  const std::string fragment = percent_decoded(text.substr(std::min(address.size() + 1, text.size())));
  const auto home = resource_of_reference_.find(&reference);
  const Json* target = home == resource_of_reference_.end() ? &root_ : home->second;
  if (!address.empty()) target = find_resource(address);
  if (!target) throw Unenforceable(fmt::format("'{}' leads outside the schema", printable(text)));

  const auto anchor = anchors_.find({target, fragment});
  target = anchor != anchors_.end() ? anchor->second : follow_pointer(*target, fragment);
  if (!target) fail("the schema's $ref '{}' leads nowhere", printable(text));
  return *target;
}

}  // namespace norma::grammar

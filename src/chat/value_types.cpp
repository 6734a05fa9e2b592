#include "chat/value_types.h"

#include <set>

#include "jinja/strings.h"

namespace norma::chat {
namespace {

const jinja::Value* member_of(const jinja::Value* object, std::string_view key) {
  return object && object->dict() ? object->dict()->find(key) : nullptr;
}

std::span<const jinja::Value> one_or_many(const jinja::Value& value) {
  return value.list() ? std::span(value.list()->items) : std::span(&value, 1);
}

}  // namespace

const jinja::Value* resolve_reference(const jinja::Value& document, const jinja::Value& reference) {
  if (!reference.string() || !reference.as_text().bytes().starts_with('#')) return nullptr;
  jinja::Budget budget;
  const std::vector<jinja::Value> steps =
      jinja::split(reference.as_text(), "/", -1, jinja::Side::left, budget);
  const jinja::Value* target = &document;
  for (const jinja::Value& step : std::span(steps).subspan(1)) {
    const jinja::Text slashed = jinja::replace(step.as_text(), "~1", jinja::Text("/"), -1, budget);
    target = member_of(target, jinja::replace(slashed, "~0", jinja::Text("~"), -1, budget).bytes());
  }
  return target;
}

unsigned ValueTypes::type_of(const jinja::Value& value) {
  if (value.string()) return kString;
  if (value.is_bool()) return kBoolean;
  if (value.number()) return kNumber;
  return value.list() ? kArray : value.dict() ? kObject : kNull;
}

unsigned ValueTypes::stated_by(const jinja::Dict& schema) {
  constexpr std::pair<std::string_view, Bit> kNames[] = {
      {"string", kString}, {"number", kNumber}, {"integer", kNumber}, {"boolean", kBoolean},
      {"null", kNull},     {"array", kArray},   {"object", kObject}};
  unsigned bits = 0;
  if (const jinja::Value* constant = schema.find("const")) {
    bits = type_of(*constant);
  } else if (const jinja::Value* options = schema.find("enum")) {
    for (const jinja::Value& option : one_or_many(*options)) bits |= type_of(option);
  } else if (const jinja::Value* types = schema.find("type")) {
    for (const jinja::Value& type : one_or_many(*types)) {
      for (const auto& [name, bit] : kNames)
        bits |= type.string() && type.as_text().bytes() == name ? bit : 0U;
    }
  }
  return bits;
}

ValueTypes ValueTypes::of_parameter(const jinja::Value& schema, std::string_view name) {
  const jinja::Value* reference = member_of(&schema, "$ref");
  const jinja::Value* object = reference ? resolve_reference(schema, *reference) : &schema;
  const jinja::Value* listed = member_of(member_of(object, "properties"), name);
  std::vector pending{listed ? listed : member_of(object, "additionalProperties")};
  std::set<const jinja::Value*> seen;
  unsigned bits = 0;
  while (!pending.empty()) {
    const jinja::Value* part = pending.back();
    pending.pop_back();
    if (!part || !part->dict()) return any();
    if (!seen.insert(part).second) continue;
    if (const unsigned stated = stated_by(*part->dict())) {
      bits |= stated;
      continue;
    }
    const size_t before = pending.size();
    if (const jinja::Value* next = member_of(part, "$ref"))
      pending.push_back(resolve_reference(schema, *next));
    for (const std::string_view keyword : {"anyOf", "oneOf", "allOf"}) {
      const jinja::Value* branches = member_of(part, keyword);
      if (!branches) continue;
      for (const jinja::Value& branch : one_or_many(*branches)) pending.push_back(&branch);
    }
    if (pending.size() == before) return any();
  }
  return ValueTypes(bits);
}

}  // namespace norma::chat

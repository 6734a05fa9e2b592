#include "jinja/objects.h"

#include "jinja/builtins.h"
#include "jinja/printing.h"

namespace norma::jinja {

Value Namespace::attribute(std::string_view name) const {
  const auto found = attributes.find(name);
  return found == attributes.end() ? Value() : found->second;
}

Value Namespace::call(const Call&) { fail("cannot call a namespace"); }

Value Loop::attribute(std::string_view name) const {
  const size_t size = items().size();
  if (name == "index0") return index;
  if (name == "index") return index + 1;
  if (name == "first") return index == 0;
  if (name == "last") return index + 1 == size;
  if (name == "length") return size;
  if (name == "revindex0") return size - index - 1;
  if (name == "revindex") return size - index;
  if (name == "depth0") return level_;
  if (name == "depth") return level_ + 1;
  if (name == "previtem" && index > 0) return items()[index - 1];
  if (name == "nextitem" && index + 1 < size) return items()[index + 1];
  if (name != "cycle" && name != "changed") return {};
  return make_callable(name == "cycle" ? cycle : changed,
                       Value(std::const_pointer_cast<Loop>(shared_from_this())));
}

Value Loop::call(const Call& call) {
  if (!recurse) fail("the loop is not recursive");
  return recurse(call.required(0, "items"));
}

Value Loop::cycle(const Value& self, const Call& call) {
  if (call.positional.empty()) fail("there is nothing to cycle through");
  return call.positional[static_cast<Loop*>(self.object())->index % call.positional.size()];
}

Value Loop::changed(const Value& self, const Call& call) {
  // Keeping the values themselves could make the loop refer to itself.
  const std::string spelling(to_repr(call.positional).bytes());
  call.budget.spend_on_bytes(spelling.size());
  return std::exchange(static_cast<Loop*>(self.object())->last_changed_, spelling) != spelling;
}

}  // namespace norma::jinja

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "jinja/value.h"

namespace norma::jinja {

/// An object that runs a function when it is called.
class Callback : public Object {
 public:
  explicit Callback(std::function<Value(const Call&)> function) : function_(std::move(function)) {}
  Value call(const Call& call) override { return function_(call); }

 private:
  std::function<Value(const Call&)> function_;
};

/// The one mutable object. It can form a cycle, so its maker empties it when rendering ends.
class Namespace : public Object {
 public:
  Value attribute(std::string_view name) const override;
  bool callable() const override { return false; }
  Value call(const Call& call) override;

  std::map<std::string, Value, std::less<>> attributes;
};

/// The variable `loop`.
class Loop : public Object, public std::enable_shared_from_this<Loop> {
 public:
  Loop(std::vector<Value> items, int level) : items_(std::move(items)), level_(level) {}

  const std::vector<Value>& items() const { return items_.items; }

  Value attribute(std::string_view name) const override;
  Value call(const Call& call) override;
  int depth() const override { return items_.depth; }

  size_t index = 0;
  /// Runs a recursive loop over other items.
  std::function<Value(const Value&)> recurse;

 private:
  static Value cycle(const Value& self, const Call& call);
  static Value changed(const Value& self, const Call& call);

  List items_;
  int level_;
  std::optional<std::string> last_changed_;
};

}  // namespace norma::jinja

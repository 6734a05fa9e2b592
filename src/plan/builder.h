#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/plan.h"

namespace norma::plan {

class Builder;
struct Draft;

/// An override for comparisons. Where llama.cpp's graph is not the publisher's, it selects llama.cpp's.
inline constexpr std::string_view follow_llama_cpp_key = "norma.follow_llama_cpp";

/// A value of the plan that is being recorded.
struct Value {
  Draft* draft;
  NodeId id;
  int width;

  Value named(std::string name) const;

  /// As a value of that builder's layer. Those that follow with no name are in the same layer.
  Value named(Builder owner, std::string_view site) const;
};

/// Reads a file's keys and tensors for an architecture. Naming a tensor binds it and checks its shape.
/// It is a handle: copies record into the same plan.
class Builder {
 public:
  /// Runs `describe`, which returns the model's port::result. A tensor that it leaves unbound is an Error.
  /// `context` is the most positions that a sequence will have, or 0 for the model's own limit.
  static Plan record(std::shared_ptr<const gguf::File> file, int context, Value (*describe)(Builder),
                     int image_width = 0);

  /// The same for a file that has no tokens, and whose keys start with `prefix`.
  static Plan record_tower(std::shared_ptr<const gguf::File> file, std::string_view prefix,
                           const std::function<Value(Builder)>& describe);

  /// The same for a further plan of the model, which uses only some of its tensors.
  static Plan record_part(std::shared_ptr<const gguf::File> file,
                          const std::function<Value(Builder)>& describe);

  /// The same for a network that takes the tokens and positions of `model`, from a file of its own.
  static Plan record_beside(const Plan& model, std::shared_ptr<const gguf::File> file,
                            const std::function<Value(Builder)>& describe);

  /// A builder whose tensors are those of "blk.<index>.", and whose per-layer keys are that layer's.
  Builder layer(int index) const { return {draft_, index, part_}; }
  Builder root() const { return {draft_, std::nullopt}; }
  /// A builder whose tensors, and those of its layers, have a prefix such as "enc.", which outlives it.
  Builder part(std::string_view prefix) const { return {draft_, std::nullopt, prefix}; }
  std::vector<Builder> layers() const { return layers(size("block_count")); }
  std::vector<Builder> layers(int count) const;

  /// The layers but for the last "nextn_predict_layers", which only draft tokens. Their tensors are ignored.
  std::vector<Builder> decoder_layers() const;

  /// This layer, with the ".scale" tensors of another.
  Builder with_scales_of(Builder other) const;
  /// The builder that has this one's ".scale" tensors.
  Builder scales() const { return {draft_, scales_layer_, part_}; }

  int index() const { return layer_.value_or(0); }

  int context() const;
  int vocabulary_size() const;
  bool follows_llama_cpp() const;

  /// Of a row of the tower that the model is loaded with, or 0.
  int image_width() const;

  /// These set Plan::is_prefix_lm, Plan::needs_f32_keys and Plan::sees_images_whole.
  void make_prefix_lm() const;
  void keep_f32_keys() const;
  void see_images_whole() const;

  /// For tables that are padded past the last token. Bind them first, as it changes vocabulary_size().
  void limit_vocabulary(int size) const;

  // Keys are given without the architecture's prefix. T is as for gguf::Metadata. One that is never
  // asked for goes in Plan::unread_keys.

  const gguf::Metadata& metadata() const;
  std::string full_key(std::string_view key) const;
  bool has_key(std::string_view key) const { return metadata().contains(full_key(key)); }

  /// Accepts a key, though the plan does not depend on it.
  void ignore_key(std::string_view key) const { has_key(key); }

  template <class T>
  std::optional<T> find(std::string_view key) const {
    return metadata().find<T>(full_key(key));
  }
  template <class T>
  T get(std::string_view key) const {
    return metadata().get<T>(full_key(key));
  }
  template <class T>
  T get(std::string_view key, T fallback) const {
    return find<T>(key).value_or(std::move(fallback));
  }

  /// A positive count, stored as one number or as one for each layer.
  int size(std::string_view key) const;
  int size(std::string_view key, int fallback) const;

  /// As size(), but it may be 0, and is when absent.
  int count(std::string_view key) const;

  /// A flag, stored as one or as one for each layer. Any number but 0 is true.
  std::optional<bool> flag(std::string_view key) const;

  // Tensors are given without the layer's prefix, such as "attn_q.weight".

  std::string full_name(std::string_view tensor) const;
  bool has(std::string_view tensor) const;
  const gguf::File& file() const;
  Matrix matrix(std::string_view tensor, int inputs, int outputs, int count = 1) const;
  /// A copy in F32, so that no back end rounds what it multiplies.
  Matrix exact_matrix(std::string_view tensor, int inputs, int outputs) const;
  /// The same for a stack, whose matrices are along the axes after the first two.
  Matrix exact_matrices(std::string_view tensor, const gguf::Shape& shape) const;
  /// `count` matrices whose values are not the file's.
  Matrix own_matrix(Floats values, int inputs, int count = 1) const;
  /// Integers from 0 to `end` - 1.
  std::vector<int> indices(std::string_view tensor, const gguf::Shape& shape, int end) const;
  /// The same, as a table of floats.
  Matrix index_table(std::string_view tensor, int columns, int rows, int end) const;
  Floats floats(std::string_view tensor, const gguf::Shape& shape) const;

  /// Empty when the file has no such tensor.
  Floats floats_if_present(std::string_view tensor, const gguf::Shape& shape) const;

  /// Accepts the tensors whose names start with `prefix`, though the plan does not use them.
  void ignore(std::string_view prefix) const;
  /// Optional tensors that llama.cpp loads and then forgets. On its graph they count as absent.
  void unapplied_by_llama_cpp(std::initializer_list<std::string_view> tensors) const;

  /// Records an op that has no inputs.
  Value source(Op op, int width) const;

  /// Gives the plan another port.
  Value input(std::string_view name, int width) const;
  void output(std::string_view name, Value value) const;

 private:
  friend struct Value;

  Builder(Draft* draft, std::optional<int> layer, std::string_view part = {})
      : draft_(draft), layer_(layer), scales_layer_(layer), part_(part) {}

  const gguf::Tensor& bind(std::string_view tensor, const gguf::Shape& shape,
                           bool holds_indices = false) const;

  Draft* draft_;
  std::optional<int> layer_;
  std::optional<int> scales_layer_;
  std::string_view part_;
};

/// Records an op of one or more inputs. The functions of plan/values.h work out the width and check it.
Value apply(Op op, const std::vector<Value>& inputs, int width);

/// The op that computes a value.
const Op& op_of(Value value);
Value input_of(Value value, int index);

}  // namespace norma::plan

#include "plan/builder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <unordered_set>

#include "base/error.h"
#include "plan/passes.h"
#include "quant/dequantize.h"

namespace norma::plan {

struct Draft {
  Plan plan;
  std::shared_ptr<gguf::Metadata::Keys> asked_keys = std::make_shared<gguf::Metadata::Keys>();
  gguf::Metadata metadata = plan.file->metadata().noting(asked_keys);
  std::string architecture{metadata.get<std::string_view>("general.architecture")};
  bool follows_llama_cpp = metadata.get(follow_llama_cpp_key, false);
  std::unordered_set<const gguf::Tensor*> bound = {};
  std::unordered_set<const gguf::Tensor*> absent = {};
  int image_width = 0;
};

namespace {

constexpr int max_layers = 1024;
constexpr int max_size = 1 << 24;

gguf::Shape without_trailing_ones(gguf::Shape shape) {
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
}

Value append_node(Draft* draft, Op op, std::vector<NodeId> inputs, int width) {
  return {draft, draft->plan.add({"", std::move(op), std::move(inputs), width}), width};
}

/// A value with no name of its own is called after the last named value before it, such as "blk.0.attn_q+1".
void name_the_rest(Plan& plan) {
  std::string_view last = "input";
  std::optional<int> layer;
  int distance = 0;
  for (Node& node : plan.nodes) {
    if (node.name.empty()) {
      node.name = fmt::format("{}+{}", last, ++distance);
      node.layer = layer;
    } else {
      last = node.name;
      layer = node.layer;
      distance = 0;
    }
  }
}

/// FP8 and NVFP4 files record the range of a matrix's input, or of the keys and values, for engines that
/// round those to 8 bits or fewer. Such a scale is divided out and multiplied back, and is no part of the
/// model.
bool is_calibration_scale(std::string_view tensor) {
  return tensor.ends_with(".input_scale") || tensor.ends_with(".attn_k.k_scale") ||
         tensor.ends_with(".attn_v.v_scale");
}

int embedding_rows(const gguf::File& file) {
  for (const auto* name : {"token_embd.weight", "output.weight"}) {
    const gguf::Tensor* table = file.find(name);
    if (table == nullptr) continue;
    if (table->shape.size() != 2 || table->shape[1] > max_size) {
      fail("tensor '{}' has shape {}, which is not a vocabulary's", name, gguf::to_string(table->shape));
    }
    return static_cast<int>(table->shape[1]);
  }
  fail("the model has no tensor 'token_embd.weight'");
}

template <class Integer>
std::vector<int> indices_in(const gguf::Tensor& tensor, int end) {
  std::vector<Integer> numbers(tensor.elements());
  std::memcpy(numbers.data(), tensor.data.data(), tensor.data.size());
  for (const Integer number : numbers) {
    if (number < 0 || number >= end)
      fail("tensor '{}' holds {}, outside 0 to {}", tensor.name, number, end - 1);
  }
  return {numbers.begin(), numbers.end()};
}

Draft draft_of(std::shared_ptr<const gguf::File> file) {
  return {.plan = Plan{{}, embedding_rows(*file), std::move(file)}};
}

void check_all_bound(const Draft& draft) {
  for (const gguf::Tensor& tensor : draft.plan.file->tensors()) {
    if (!draft.bound.contains(&tensor) && !is_calibration_scale(tensor.name)) {
      fail("the model has a tensor '{}', which architecture '{}' does not use", tensor.name,
           draft.architecture);
    }
  }
}

Plan finished(Plan plan, NodeId result) {
  name_the_rest(plan);
  std::vector<Output> outputs = std::move(plan.outputs);
  outputs.insert(outputs.begin(), {std::string(port::result), result});
  return with_outputs(std::move(plan), std::move(outputs));
}

}  // namespace

Value Value::named(std::string name) const {
  Node& node = draft->plan.nodes[id];
  node.name = std::move(name);
  node.layer.reset();
  return *this;
}

Value Value::named(Builder owner, std::string_view site) const {
  Node& node = draft->plan.nodes[id];
  node.name = owner.full_name(site);
  node.layer = owner.layer_;
  return *this;
}

Plan Builder::record(std::shared_ptr<const gguf::File> file, int context, Value (*describe)(Builder),
                     int image_width) {
  Draft draft = draft_of(std::move(file));
  draft.image_width = image_width;
  const Builder builder(&draft, std::nullopt);
  draft.plan.context = context > 0 ? context : builder.size("context_length");
  const Value result = describe(builder);
  if (context <= 0 && is_encoder_decoder(draft.plan))
    draft.plan.context *= 2;  // For the prompt and the reply.
  check_all_bound(draft);
  for (const auto& [key, value] : draft.plan.file->metadata().entries()) {
    if (!draft.asked_keys->contains(key)) draft.plan.unread_keys.push_back(key);
  }
  return finished(std::move(draft.plan), result.id);
}

Plan Builder::record_tower(std::shared_ptr<const gguf::File> file, std::string_view prefix,
                           const std::function<Value(Builder)>& describe) {
  Draft draft{.plan = Plan{{}, 0, std::move(file)}, .architecture = std::string(prefix)};
  const Value result = describe({&draft, std::nullopt});
  check_all_bound(draft);
  return finished(std::move(draft.plan), result.id);
}

Plan Builder::record_part(std::shared_ptr<const gguf::File> file,
                          const std::function<Value(Builder)>& describe) {
  Draft draft = draft_of(std::move(file));
  const Value result = describe({&draft, std::nullopt});
  return finished(std::move(draft.plan), result.id);
}

Plan Builder::record_beside(const Plan& model, std::shared_ptr<const gguf::File> file,
                            const std::function<Value(Builder)>& describe) {
  Draft draft{.plan = Plan{{}, model.vocabulary_size, std::move(file), model.context}};
  const Value result = describe({&draft, std::nullopt});
  check_all_bound(draft);
  return finished(std::move(draft.plan), result.id);
}

std::vector<Builder> Builder::layers(int count) const {
  if (count < 1 || count > max_layers)
    fail("the model has {} layers; the limit is 1 to {}", count, max_layers);
  std::vector<Builder> all;
  all.reserve(count);
  for (int i = 0; i < count; ++i) all.push_back(layer(i));
  return all;
}

std::vector<Builder> Builder::decoder_layers() const {
  const std::vector<Builder> all = layers();
  std::vector<Builder> decoder = layers(static_cast<int>(all.size()) - count("nextn_predict_layers"));
  for (const Builder draft_layer : std::span(all).subspan(decoder.size())) draft_layer.ignore("");
  return decoder;
}

Builder Builder::with_scales_of(Builder other) const {
  Builder scaled = *this;
  scaled.scales_layer_ = other.layer_;
  return scaled;
}

int Builder::context() const { return draft_->plan.context; }
int Builder::vocabulary_size() const { return draft_->plan.vocabulary_size; }
bool Builder::follows_llama_cpp() const { return draft_->follows_llama_cpp; }
void Builder::make_prefix_lm() const { draft_->plan.is_prefix_lm = true; }
void Builder::keep_f32_keys() const { draft_->plan.needs_f32_keys = true; }
void Builder::see_images_whole() const { draft_->plan.sees_images_whole = true; }
int Builder::image_width() const { return draft_->image_width; }
const gguf::File& Builder::file() const { return *draft_->plan.file; }
const gguf::Metadata& Builder::metadata() const { return draft_->metadata; }
std::string Builder::full_key(std::string_view key) const {
  return fmt::format("{}.{}", draft_->architecture, key);
}

void Builder::limit_vocabulary(int size) const { draft_->plan.vocabulary_size = size; }

int Builder::count(std::string_view key) const {
  int value = 0;
  if (metadata().is_array(full_key(key))) {
    const auto values = get<std::vector<int>>(key);
    if (index() >= std::ssize(values)) fail("key '{}' has no entry for layer {}", full_key(key), index());
    value = values[index()];
  } else {
    value = get<int>(key, 0);
  }
  if (value < 0 || value > max_size) fail("key '{}' is {}, outside 0 to {}", full_key(key), value, max_size);
  return value;
}

std::optional<bool> Builder::flag(std::string_view key) const {
  const gguf::Value* value = metadata().value(full_key(key));
  if (value == nullptr) return std::nullopt;
  if (const auto for_all = value->as<bool>()) return for_all;
  const auto flags = value->as<std::vector<bool>>();
  if (!flags) return count(key) != 0;
  if (index() >= std::ssize(*flags)) fail("key '{}' has no entry for layer {}", full_key(key), index());
  return (*flags)[index()];
}

int Builder::size(std::string_view key) const {
  if (!has_key(key)) fail("the model has no key '{}'", full_key(key));
  const int value = count(key);
  if (value == 0) fail("key '{}' is 0, but must be positive", full_key(key));
  return value;
}

int Builder::size(std::string_view key, int fallback) const { return has_key(key) ? size(key) : fallback; }

std::string Builder::full_name(std::string_view tensor) const {
  return layer_ ? fmt::format("{}blk.{}.{}", part_, *layer_, tensor) : fmt::format("{}{}", part_, tensor);
}

bool Builder::has(std::string_view tensor) const {
  const gguf::Tensor* found = draft_->plan.file->find(full_name(tensor));
  return found != nullptr && !draft_->absent.contains(found);
}

const gguf::Tensor& Builder::bind(std::string_view tensor, const gguf::Shape& shape,
                                  bool holds_indices) const {
  const gguf::Tensor* found = draft_->plan.file->find(full_name(tensor));
  if (found == nullptr) fail("the model has no tensor '{}'", full_name(tensor));
  if (without_trailing_ones(found->shape) != without_trailing_ones(shape)) {
    fail("tensor '{}' has shape {}, but the model's keys need {}", found->name, gguf::to_string(found->shape),
         gguf::to_string(without_trailing_ones(shape)));
  }
  if (gguf::holds_indices(found->type) != holds_indices) {
    fail("tensor '{}' is {}, but must hold {}", found->name, gguf::info(found->type).name,
         holds_indices ? "indices in I32 or I64" : "weights");
  }
  draft_->bound.insert(found);
  return *found;
}

Matrix Builder::matrix(std::string_view tensor, int inputs, int outputs, int count) const {
  const gguf::Tensor& found = bind(tensor, {inputs, outputs, count});
  return {found.type,       inputs, outputs, count, gguf::row_bytes(found.type, inputs) * outputs,
          found.data.data()};
}

Matrix Builder::exact_matrix(std::string_view tensor, int inputs, int outputs) const {
  return exact_matrices(tensor, {inputs, outputs});
}

Matrix Builder::exact_matrices(std::string_view tensor, const gguf::Shape& shape) const {
  const int64_t count = std::accumulate(shape.begin() + 2, shape.end(), int64_t{1}, std::multiplies{});
  return own_matrix(floats(tensor, shape), static_cast<int>(shape[0]), static_cast<int>(count));
}

Matrix Builder::own_matrix(Floats values, int inputs, int count) const {
  const auto kept = std::make_shared<const Floats>(std::move(values));
  draft_->plan.own_weights.push_back(kept);
  const auto bytes = std::as_bytes(std::span(*kept));
  const auto outputs = static_cast<int>(kept->size() / inputs / count);
  return {gguf::TensorType::F32, inputs, outputs, count, bytes.size() / count, bytes.data()};
}

std::vector<int> Builder::indices(std::string_view tensor, const gguf::Shape& shape, int end) const {
  const gguf::Tensor& found = bind(tensor, shape, true);
  return found.type == gguf::TensorType::I32 ? indices_in<int32_t>(found, end)
                                             : indices_in<int64_t>(found, end);
}

Matrix Builder::index_table(std::string_view tensor, int columns, int rows, int end) const {
  const std::vector<int> numbers = indices(tensor, {columns, rows}, end);
  return own_matrix({numbers.begin(), numbers.end()}, columns);
}

Floats Builder::floats(std::string_view tensor, const gguf::Shape& shape) const {
  const gguf::Tensor& found = bind(tensor, shape);
  Floats values(found.elements());
  quant::dequantize(found.type, found.data.data(), values);
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail("tensor '{}' holds a value that is not finite", found.name);
  }
  return values;
}

Floats Builder::floats_if_present(std::string_view tensor, const gguf::Shape& shape) const {
  return has(tensor) ? floats(tensor, shape) : Floats{};
}

void Builder::ignore(std::string_view prefix) const {
  const std::string start = full_name(prefix);
  for (const gguf::Tensor& tensor : draft_->plan.file->tensors()) {
    if (tensor.name.starts_with(start)) draft_->bound.insert(&tensor);
  }
}

void Builder::unapplied_by_llama_cpp(std::initializer_list<std::string_view> tensors) const {
  if (!follows_llama_cpp()) return;
  for (const std::string_view name : tensors) {
    const gguf::Tensor* tensor = draft_->plan.file->find(full_name(name));
    draft_->bound.insert(tensor);
    draft_->absent.insert(tensor);
  }
}

Value Builder::source(Op op, int width) const { return append_node(draft_, std::move(op), {}, width); }

Value Builder::input(std::string_view name, int width) const {
  draft_->plan.inputs.emplace_back(name);
  return source(Input{draft_->plan.inputs.size() - 1}, width).named(*this, name);
}

void Builder::output(std::string_view name, Value value) const {
  draft_->plan.outputs.push_back({std::string(name), value.id});
}

Value apply(Op op, const std::vector<Value>& inputs, int width) {
  std::vector<NodeId> ids(inputs.size());
  std::ranges::transform(inputs, ids.begin(), &Value::id);
  return append_node(inputs.front().draft, std::move(op), std::move(ids), width);
}

const Op& op_of(Value value) { return value.draft->plan.nodes[value.id].op; }

Value input_of(Value value, int index) {
  const auto& nodes = value.draft->plan.nodes;
  const NodeId input = nodes[value.id].inputs[index];
  return {value.draft, input, nodes[input].width};
}

}  // namespace norma::plan

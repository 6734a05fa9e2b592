#include "plan/adapter.h"

#include <cmath>
#include <set>

#include "base/error.h"
#include "base/printable.h"
#include "plan/origins.h"

namespace norma::plan {
namespace {

void check_adapter_suits(const gguf::Metadata& adapter, const gguf::Metadata& model) {
  const auto text = [&](std::string_view key) { return adapter.get<std::string_view>(key, ""); };
  if (text("general.type") != "adapter" || text("adapter.type") != "lora") fail("it is not a LoRA adapter");
  const auto architecture = model.get<std::string_view>("general.architecture");
  if (text("general.architecture") != architecture) {
    fail("it is for the architecture '{}', but the model is '{}'", printable(text("general.architecture")),
         architecture);
  }
  if (adapter.contains("adapter.alora.invocation_tokens")) fail("activated LoRA is not supported");
}

class AdapterRewrite {
 public:
  AdapterRewrite(const gguf::File& model, const gguf::File& adapter, float scale)
      : origins_(model), adapter_(adapter), scale_(scale) {
    const float alpha = adapter.metadata().get("adapter.lora.alpha", 0.0F);
    if (!std::isfinite(scale * alpha)) fail("its scale is {} and its alpha is {}", scale, alpha);
    if (alpha != 0) alpha_ = alpha;
  }

  /// Call it before run().
  void add_gain(Plan& plan) {
    gain_ = add({"lora_gain", Input{plan.inputs.size()}, {}, 1});
    plan.inputs.push_back(fmt::format("lora_gain.{}", plan.inputs.size()));
  }

  void run(Plan& plan) && {
    std::vector<NodeId> moved_to;
    for (Node& node : plan.nodes) {
      for (NodeId& input : node.inputs) input = moved_to[input];
      moved_to.push_back(add_adapted(std::move(node)));
    }
    for (const gguf::Tensor& tensor : adapter_.tensors()) {
      if (!bound_.contains(&tensor)) fail("tensor '{}' adapts nothing in the model", printable(tensor.name));
    }
    plan.nodes = std::move(nodes_);
    for (Output& output : plan.outputs) output.node = moved_to[output.node];
  }

 private:
  struct Factors {
    Matrix down;
    Matrix up;
    float scale;
  };

  NodeId add(Node node) {
    nodes_.push_back(std::move(node));
    return static_cast<NodeId>(nodes_.size()) - 1;
  }

  NodeId add_adapted(Node node) {
    const auto* lookup = std::get_if<Embed>(&node.op);
    const Matrix* weight = lookup ? &lookup->table : node.traits().weights;
    const std::optional<Factors> factors = weight ? bind_factors(*weight, lookup != nullptr) : std::nullopt;
    if (!factors || scale_ == 0) return add(std::move(node));

    const NodeId change = add_change(node, *factors);
    Node sum{node.name, Add{}, {}, node.width, node.rows, node.layer};
    node.name += ".unadapted";
    sum.inputs = {add(std::move(node)), change};
    return add(std::move(sum));
  }

  NodeId add_change(const Node& node, const Factors& factors) {
    const int rank = factors.up.inputs;
    Node down{node.name + ".lora_a", MatMul{factors.down}, node.inputs, rank, node.rows, node.layer};
    Node up{node.name + ".lora_b", MatMul{factors.up, factors.scale}, {}, node.width, node.rows, node.layer};
    if (const auto* lookup = std::get_if<Embed>(&node.op)) down.op = Embed{factors.down, lookup->index};
    const bool has_experts = std::holds_alternative<ExpertMatMul>(node.op);
    if (has_experts) {
      down.op = ExpertMatMul{factors.down};
      down.width = node.width / factors.up.outputs * rank;
      up.op = ExpertMatMul{factors.up, Floats(factors.up.count, factors.scale)};
    }
    Node gained{down.name + ".gained", Multiply{}, {}, down.width, node.rows, node.layer};
    up.inputs = {add(std::move(down))};
    if (gain_) {
      gained.inputs = {up.inputs[0], *gain_};
      up.inputs = {add(std::move(gained))};
    }
    if (has_experts) up.inputs.push_back(node.inputs[1]);
    return add(std::move(up));
  }

  std::optional<Factors> bind_factors(const Matrix& weight, bool is_lookup) {
    const gguf::Tensor* tensor = origins_.find(weight);
    // The factors of an embedding are for looking up, and leave a head that is tied to it alone.
    if (!tensor || (!is_lookup && tensor->name == "token_embd.weight")) return std::nullopt;
    const gguf::Tensor* a = adapter_.find(tensor->name + ".lora_a");
    const gguf::Tensor* b = adapter_.find(tensor->name + ".lora_b");
    if (!a && !b) return std::nullopt;
    if (!a || !b) fail("it has no tensor '{}.lora_{}'", tensor->name, a ? 'b' : 'a');
    if (weight.count != matrices_in(*tensor)) fail("tensor '{}' cannot be adapted", tensor->name);

    const int rank = static_cast<int>(std::min<int64_t>(b->shape[0], most_rank));
    const float scale = alpha_ ? scale_ * *alpha_ / static_cast<float>(rank) : scale_;
    const int rows = static_cast<int>(tensor->elements() / weight.inputs / weight.count);
    if (is_lookup) return Factors{bind(*a, rank, rows, 1), bind(*b, rank, weight.inputs, 1), scale};

    // The weight may be some of the rows of a fused tensor.
    const auto first = static_cast<int>((weight.data - tensor->data.data()) / weight.row_bytes());
    return Factors{bind(*a, weight.inputs, rank, weight.count),
                   bind(*b, rank, rows, weight.count).rows(first, weight.outputs), scale};
  }

  Matrix bind(const gguf::Tensor& tensor, int inputs, int outputs, int count) {
    gguf::Shape found = tensor.shape;
    found.resize(4, 1);
    if (found != gguf::Shape{inputs, outputs, count, 1}) {
      fail("tensor '{}' is {}, but the model needs {}", tensor.name, gguf::to_string(tensor.shape),
           gguf::to_string(count > 1 ? gguf::Shape{inputs, outputs, count} : gguf::Shape{inputs, outputs}));
    }
    bound_.insert(&tensor);
    return {tensor.type, inputs, outputs, count, tensor.data.size() / count, tensor.data.data()};
  }

  static constexpr int most_rank = 1 << 16;

  Origins origins_;
  const gguf::File& adapter_;
  float scale_;
  std::optional<float> alpha_;
  std::optional<NodeId> gain_;
  std::set<const gguf::Tensor*> bound_;
  std::vector<Node> nodes_;
};

Plan with_adapter(Plan plan, const Adapter& adapter, bool has_gain) {
  const gguf::File factors(adapter.path);
  try {
    check_adapter_suits(factors.metadata(), plan.file->metadata());
    AdapterRewrite rewrite(*plan.file, factors, adapter.scale);
    if (has_gain) rewrite.add_gain(plan);
    std::move(rewrite).run(plan);
  } catch (const Error& error) {
    fail("{}: {}", adapter.path.string(), error.what());
  }
  plan.file = std::make_shared<gguf::File>(plan.file->joined_by(factors));
  return plan;
}

}  // namespace

Plan adapted(Plan plan, const Adapter& adapter) { return with_adapter(std::move(plan), adapter, false); }

Plan adapted_with_gain(Plan plan, const Adapter& adapter) {
  return with_adapter(std::move(plan), adapter, true);
}

}  // namespace norma::plan

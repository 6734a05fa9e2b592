#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/file.h"
#include "plan/traits.h"

namespace norma::plan {

/// A node's place in its plan, which also stands for the value that it computes.
using NodeId = int;

/// Which tokens of a batch a value has rows for.
enum class Rows { All, Wanted };

struct Node {
  std::string name;
  Op op;
  std::vector<NodeId> inputs;  // Always earlier nodes.
  int width;
  Rows rows = Rows::All;
  std::optional<int> layer = {};

  Traits traits() const { return plan::traits(op); }
};

/// A value that a plan gives to its caller.
struct Output {
  std::string name;
  NodeId node;
  Rows rows = Rows::Wanted;

  bool operator==(const Output&) const = default;
};

namespace port {
// The outputs that every model has.
inline constexpr std::string_view result = "result";  // Logits, or an encoder's scores or hidden states.
inline constexpr std::string_view hidden = "hidden";  // What the model's head reads.

// The inputs of a model that takes images.
inline constexpr std::string_view image = "image";      // A tower's row, or zeros for a token of text.
inline constexpr std::string_view is_text = "is_text";  // 1 or 0.
}  // namespace port

/// What a model, or a part of one, computes from a batch's tokens and inputs. It names no architecture and
/// no device.
struct Plan {
  std::vector<Node> nodes;
  int vocabulary_size;
  std::shared_ptr<const gguf::File> file;  // Keeps alive every Matrix that is not in `own_weights`.
  int context = 0;                         // The most positions in a sequence.
  bool is_prefix_lm = false;       // Its prompt is one Span that is read both ways, and the rest is causal.
  bool needs_f32_keys = false;     // Its scores are small differences of huge products, which need floats.
  bool sees_images_whole = false;  // An image's tokens see one another, so they must be in one Span.

  /// Its ports. An Input op takes its rows from one of the first.
  std::vector<std::string> inputs = {};
  std::vector<Output> outputs = {};

  std::vector<std::shared_ptr<const Floats>> own_weights = {};
  std::vector<std::string> unread_keys = {};

  NodeId size() const { return static_cast<NodeId>(nodes.size()); }
  const Node& input(const Node& node, int index) const { return nodes[node.inputs[index]]; }
  int output_width(size_t port = 0) const { return nodes[outputs[port].node].width; }

  /// Returns the new node's id.
  NodeId add(Node node);
};

/// Whether it attends to keys OfPrompt. All that those are made from is its encoder.
bool is_encoder_decoder(const Plan& plan);

/// Whether its tokens see those after them, through a FullAttention. Such a plan keeps no state.
bool is_encoder(const Plan& plan);

/// The length past which LongRoPE turns all of a sequence otherwise, or INT_MAX.
int original_context(const Plan& plan);

/// The nodes that read each value.
class Readers {
 public:
  explicit Readers(const Plan& plan);

  /// A node is listed once for each time that it reads the value.
  const std::vector<NodeId>& of(NodeId id) const { return readers_[id]; }
  bool is_output(NodeId id) const { return is_output_[id]; }

  /// The one reader of a value that nothing else needs, which can therefore be fused away.
  std::optional<NodeId> only(NodeId id) const;

 private:
  std::vector<std::vector<NodeId>> readers_;
  std::vector<bool> is_output_;
};

}  // namespace norma::plan

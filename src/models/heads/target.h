#pragma once

#include <vector>

#include "blocks/linear.h"

namespace norma::models {

/// The inputs of a head's plan, as DraftHead describes them.
struct HeadInputs {
  plan::Value features;
  plan::Value state;
  plan::Value is_guess;
};

/// The model that a head drafts for. All is found in its finished plan, so no architecture needs to know.
class Target {
 public:
  explicit Target(const plan::Plan& model);

  const plan::Plan& plan() const { return plan_; }
  int width() const { return embedding_.table.inputs; }
  int layers() const { return layers_; }
  std::string_view architecture() const {
    return plan_.file->metadata().get<std::string_view>("general.architecture");
  }

  /// Fails unless the head's key states the model's width.
  void expect_width(plan::Builder head, std::string_view key) const;
  void expect_architecture(std::string_view name) const;

  /// The residual stream as it enters a layer, counted from 0. At layers() it enters the final norm.
  plan::NodeId layer_input(int layer) const;

  /// The same for each of a head's "target_layers", where an id means that layer's input.
  std::vector<plan::NodeId> layer_inputs(std::vector<int> ids) const;

  /// The result of the final norm.
  plan::NodeId hidden() const { return plan_.nodes[output_].inputs[0]; }

  /// Gives the head its inputs, whose features are these values of the model, end to end.
  HeadInputs feed(plan::Builder head, std::vector<plan::NodeId> taps, int state_width);
  const std::vector<plan::NodeId>& taps() const { return taps_; }

  /// The tokens' rows of the model's own table, unscaled.
  plan::Value models_embedding(plan::Builder head) const;

  /// The same from the head's "token_embd", if it has that.
  plan::Value embedding(plan::Builder head) const;

  /// From the head's "output", or else the model's. With a "d2t" they are for its tokens, which go in
  /// `tokens`.
  plan::Value logits(plan::Builder head, plan::Value x, std::vector<int>& tokens) const;

 private:
  const plan::Plan& plan_;
  plan::Embed embedding_;
  plan::NodeId output_;  // The product that gives the logits.
  int layers_ = 0;
  std::vector<plan::NodeId> taps_;
};

}  // namespace norma::models

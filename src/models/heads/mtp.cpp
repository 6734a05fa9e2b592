// Multi-token prediction, as in DeepSeek V3. The model's hidden state and the next token's embedding are
// projected to one row, which passes through one more of the model's own layers and then its head.
// Of several such layers only the first runs, for every guess.

#include "base/error.h"
#include "blocks/norm.h"
#include "gguf/layer_name.h"
#include "models/architecture.h"
#include "models/heads/design.h"

namespace norma::models {
namespace {

using namespace blocks;

const MtpLayer& mtp_layer_of(const gguf::File& file) {
  const auto architecture = file.metadata().get<std::string_view>("general.architecture");
  const MtpLayer& mtp = architecture_named(architecture).mtp;
  if (mtp.describe == nullptr) fail("the MTP layers of architecture '{}' are not supported", architecture);
  return mtp;
}

Value mtp_final_norm(Builder layer, Value x, const NormStyle& norm) {
  for (const char* site : {"nextn.shared_head_norm", "layer_output_norm"}) {
    if (layer.has(fmt::format("{}.weight", site))) return norm(layer, site, x);
  }
  return norm(layer.root(), "output_norm", x);
}

Value describe_mtp(Builder b, Target& model, DraftHead& head) {
  const MtpLayer& mtp = mtp_layer_of(b.file());
  model.expect_width(b, "embedding_length");
  if (const int depth = b.size("block_count") - b.size("nextn_predict_layers"); depth != model.layers())
    fail("the draft head is for a model of {} layers, but this model has {}", depth, model.layers());
  for (const gguf::Tensor& tensor : b.file().tensors()) {
    if (!gguf::LayerName(tensor.name).layer) b.ignore(tensor.name);
  }
  const bool reads_normed = mtp.reads == MtpLayer::Reads::Normed;
  const HeadInputs in =
      model.feed(b, {reads_normed ? model.hidden() : model.layer_input(model.layers())}, model.width());
  const Builder layer = b.layer(model.layers());
  const NormStyle norm = rms_norm(b);

  const Value token =
      layer.has("nextn.embed_tokens.weight") ? embed_tokens(layer, "nextn.embed_tokens") : model.embedding(b);
  const Value embedding = norm(layer, "nextn.enorm", token);
  const Value hidden = norm(layer, "nextn.hnorm", in.features + in.state);  // One of the two is zeros.
  const Value x =
      mtp.describe(layer, linear(layer, "nextn.eh_proj", plan::concat({embedding, hidden}), model.width()));

  const Value normed = mtp_final_norm(layer, x, norm);
  b.output("state", reads_normed ? normed : x);
  if (!layer.has("nextn.shared_head_head.weight")) return model.logits(b, normed, head.tokens);
  return linear(layer, "nextn.shared_head_head", normed, b.vocabulary_size());
}

}  // namespace

extern const HeadDesign mtp_design{"", "MTP", DraftHead::Kind::Chained, describe_mtp};

gguf::File with_models_tensors(const gguf::File& file, const Target& model) {
  model.expect_architecture(file.metadata().get<std::string_view>("general.architecture"));
  const gguf::File& models = *model.plan().file;
  gguf::Metadata metadata = models.metadata();
  for (const auto& [key, value] : file.metadata().entries()) metadata.set(key, value);

  std::vector<gguf::Tensor> tensors;
  for (const gguf::Tensor& tensor : file.tensors()) {
    if (gguf::LayerName(tensor.name).layer.value_or(model.layers()) == model.layers())
      tensors.push_back(tensor);
  }
  for (const gguf::Tensor& tensor : models.tensors()) {
    if (!gguf::LayerName(tensor.name).layer && file.find(tensor.name) == nullptr) tensors.push_back(tensor);
  }
  return file.with(std::move(metadata), std::move(tensors), nullptr);
}

}  // namespace norma::models

#include "convert/convert.h"

#include <algorithm>
#include <cstring>

#include "base/printable.h"
#include "convert/fp8.h"
#include "convert/safetensors.h"
#include "convert/sentence_transformers.h"
#include "convert/sources.h"
#include "convert/stream.h"
#include "convert/targets.h"
#include "convert/ternary.h"
#include "convert/tokenizer.h"
#include "gguf/file.h"
#include "gguf/layer_name.h"
#include "gguf/writer.h"
#include "json/document.h"
#include "models/architecture.h"
#include "models/checkpoint/wrappers.h"
#include "models/heads/design.h"

namespace norma::convert {
namespace {

namespace fs = std::filesystem;

constexpr int most_embeddings = 1 << 24;

const models::Architecture* architecture_with_class(std::string_view name) {
  for (const models::Architecture* architecture : models::architectures()) {
    if (!name.empty() && std::ranges::count(architecture->checkpoint.classes, name)) return architecture;
  }
  return nullptr;
}

const models::Architecture& architecture_of(const Field& config) {
  const std::vector<Field> classes = config["architectures"].elements();
  if (classes.empty()) config["architectures"].refuse("it should name the model's class");
  const auto name = classes[0].get<std::string_view>();
  const models::Architecture* found = architecture_with_class(name);
  if (const Field inner = config["text_config"]["model_type"]; !found && inner) {
    const auto type = inner.get<std::string_view>();
    found = architecture_with_class(fmt::format("{}/{}", name, type));
    if (!found && models::is_wrapper(name)) {
      found = architecture_with_class(models::wrapped_class(type));
      if (!found) inner.refuse("no such decoder converts from this class");
    }
  }
  // A decoder that embeds is often saved without its head, as a "Qwen3Model".
  if (constexpr std::string_view bare = "Model"; !found && name.ends_with(bare))
    found = architecture_with_class(fmt::format("{}ForCausalLM", name.substr(0, name.size() - bare.size())));
  if (!found) fail("cannot convert a model of the class '{}'", printable(name));
  return *found;
}

/// Some heads name the class of a model, and only their "draft_vocab_size" tells them from one.
const models::HeadDesign* head_design_of(const Field& config) {
  const std::vector<Field> classes = config["architectures"].elements();
  const auto name = classes.empty() ? "" : classes[0].get<std::string_view>();
  for (const models::HeadDesign* design : models::head_designs()) {
    const auto has = [&](std::string_view each) {
      return std::ranges::count(design->checkpoint.classes, each) > 0;
    };
    if (!name.empty() && (has(name) || (config["draft_vocab_size"] && has(fmt::format("{}/draft", name)))))
      return design;
  }
  return nullptr;
}

bool is_for_head(const models::Mapping& mapping) { return head_design_of(mapping.whole_config()) != nullptr; }

models::Mapping map_configuration(const fs::path& folder) {
  if (std::error_code error; !fs::is_directory(folder, error)) {
    fail("'{}' is not a folder: a checkpoint is a folder with a config.json", folder.string());
  }
  const Field config = read_document(folder / "config.json");
  if (const Field quantization = config["quantization_config"];
      quantization && quantization["quant_method"].get<std::string_view>("") != "mxfp4" &&
      !is_ternary(quantization) && !is_fp8(quantization)) {
    quantization.refuse(
        "only checkpoints in F32, F16, BF16, FP8, MXFP4 or BitNet's ternary can be converted");
  }
  if (const models::HeadDesign* design = head_design_of(config)) {
    if (exists(folder / "mask_embedding.pt"))
      fail("cannot convert a draft head that has a 'mask_embedding.pt'");
    models::Mapping mapping(design->architecture, config);
    design->checkpoint.map(mapping);
    return mapping;
  }
  const models::Architecture& architecture = architecture_of(config);
  models::Mapping mapping(architecture.name, config);
  choose_thinker(mapping);
  architecture.checkpoint.map(mapping);
  if (models::is_wrapper(mapping.model_class())) map_wrapper(mapping, config);
  if (!is_encoder(mapping)) mapping.expect("is_causal", true);
  map_sentence_settings(mapping, folder);
  return mapping;
}

/// MTP layers that do not convert are left out, as the model is whole without them.
models::Mapping with_mtp_layers(const models::Mapping& mapping,
                                const std::vector<SourceTensor>& sources) try {
  constexpr int most_layers = 8;
  if (is_for_head(mapping) || models::architecture_named(mapping.architecture()).mtp.describe == nullptr)
    return mapping;
  models::Mapping wider = mapping;
  wider.map_mtp_tensors();
  int count = 0;
  bool has_projection = false;
  for (const Target& target : plan_targets(sources, wider)) {
    const gguf::LayerName name(target.tensor.name);
    count = std::max(count, name.layer.value_or(0) + 1 - mapping.layers());
    has_projection |= name.layer == mapping.layers() && name.site == "nextn.eh_proj.weight";
  }
  if (!has_projection || count > most_layers) return mapping;
  wider.map_mtp_keys(count);
  return wider;
} catch (const Error&) {
  return mapping;
}

void add_sampling_defaults(gguf::Metadata& metadata, const Field& generation) {
  if (generation["top_k"]) metadata.set("general.sampling.top_k", generation["top_k"].get<int>());
  for (const auto& [setting, key] : {std::pair{"top_p", "top_p"},
                                     {"min_p", "min_p"},
                                     {"temperature", "temp"},
                                     {"repetition_penalty", "penalty_repeat"}}) {
    if (!generation[setting]) continue;
    metadata.set(fmt::format("general.sampling.{}", key),
                 static_cast<float>(generation[setting].get<double>()));
  }
}

/// A draft head need not know it, and then has 0.
int vocabulary_size_of(const std::vector<Target>& targets, const models::Mapping& mapping) {
  const auto embedding = std::ranges::find_if(
      targets, [](const Target& target) { return target.tensor.name == "token_embd.weight"; });
  if (embedding == targets.end() && is_for_head(mapping))
    return std::clamp(mapping["vocab_size"].get(0), 0, most_embeddings);
  if (embedding == targets.end()) fail("the checkpoint has no token embedding");
  const gguf::Shape& shape = embedding->tensor.shape;
  if (shape.size() != 2 || shape[1] > most_embeddings)
    fail("the token embedding is {}", gguf::to_string(shape));
  return static_cast<int>(shape[1]);
}

/// Takes out of the targets the one that each layer has of this name, which holds one value.
std::vector<float> take_layer_values(std::vector<Target>& targets, std::string_view name) {
  std::vector<float> values;
  std::erase_if(targets, [&](const Target& target) {
    if (target.tensor.name != fmt::format("blk.{}.{}", values.size(), name)) return false;
    if (target.tensor.elements() != 1)
      fail("tensor '{}' should hold one value", target.parts.front().source.name);
    std::get<OutputTensor::ReadValues>(output_for(target).read)(0, {&values.emplace_back(), 1});
    return true;
  });
  return values;
}

std::vector<uint64_t> integers_of(const std::vector<SourceTensor>& sources, std::string_view ending) {
  const auto found =
      std::ranges::find_if(sources, [&](const SourceTensor& s) { return s.name.ends_with(ending); });
  if (found == sources.end()) fail("the checkpoint has no tensor '{}'", ending);
  std::vector<uint64_t> integers(found->data.size() / sizeof(uint64_t));
  if (found->dtype != "I64" || integers.empty() || found->shape != std::vector<int64_t>{std::ssize(integers)})
    fail("tensor '{}' should be a list of 64-bit integers", printable(found->name));
  std::memcpy(integers.data(), found->data.data(), integers.size() * sizeof(uint64_t));
  return integers;
}

gguf::Metadata describe_checkpoint(const fs::path& folder, const models::Mapping& mapping,
                                   int vocabulary_size, const std::string& name, Mix mix) {
  const Field generation = read_document_if_present(folder / "generation_config.json");
  const std::string folder_name =
      (fs::absolute(folder) / "").lexically_normal().parent_path().filename().string();

  gguf::Metadata metadata;
  metadata.set("general.architecture", mapping.architecture());
  metadata.set("general.type", "model");
  metadata.set("general.name", name.empty() ? folder_name : name);
  label_with(metadata, mix);
  add_sampling_defaults(metadata, generation);
  for (const auto& [key, value] : mapping.metadata().entries()) metadata.set(key, value);
  if (vocabulary_size == 0) return metadata;
  metadata.set(fmt::format("{}.vocab_size", mapping.architecture()), static_cast<uint32_t>(vocabulary_size));
  add_tokenizer(metadata, folder, mapping, generation, vocabulary_size);
  add_sentence_casing(metadata, folder);
  return metadata;
}

/// The architecture's graph knows which tensors there must be, and their shapes.
void check_model_loads(const fs::path& path) {
  try {
    models::describe(std::make_shared<gguf::File>(path), 0);
  } catch (const Error& error) {
    fail("the checkpoint does not fit its architecture: {}", error.what());
  }
}

}  // namespace

void convert_checkpoint(const fs::path& folder, const fs::path& output, const Options& options) {
  models::Mapping mapping = map_configuration(folder);
  check_output_is_no_input(folder, output);
  std::vector<SourceTensor> sources = read_safetensors(folder);
  SourceFiles files;
  files.add_those_of(sources);
  if (const Field quantization = mapping["quantization_config"]; is_ternary(quantization))
    mark_ternary(sources, quantization);
  // A model that also takes images states this beside its language model's settings.
  if (const Field quantization = read_document(folder / "config.json")["quantization_config"];
      is_fp8(quantization))
    join_fp8_scales(sources, quantization);
  append_dense_tensors(sources, folder, mapping);
  files.add_those_of(sources);
  mapping = with_mtp_layers(mapping, sources);
  std::vector<Target> targets = plan_targets(sources, mapping);
  const Mix mix = options.mix.value_or(natural_mix(sources));
  gguf::Metadata metadata =
      describe_checkpoint(folder, mapping, vocabulary_size_of(targets, mapping), options.name, mix);
  for (const std::string_view key : mapping.keys_from_layers())
    metadata.set(key, take_layer_values(targets, key));
  for (const auto& [tensor, key] : mapping.keys_from_integers())
    metadata.set(fmt::format("{}.{}", mapping.architecture(), key), integers_of(sources, tensor));

  std::vector<gguf::Tensor> tensors;
  tensors.reserve(targets.size());
  for (const Target& target : targets) tensors.push_back(target.tensor);
  choose_types(tensors, metadata, {mix});
  std::vector<OutputTensor> outputs;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].tensor.type == gguf::TensorType::MXFP4) tensors[i].type = gguf::TensorType::MXFP4;
    targets[i].tensor.type = tensors[i].type;
    outputs.push_back(output_for(targets[i]));
  }

  gguf::Writer writer(output, metadata, tensors);
  const std::string task = fmt::format("Converting to {}", name_of(mix));
  while_unchanged(files, [&] { write_tensors(writer, outputs, task, options.effort); });
  if (!is_for_head(mapping)) check_model_loads(writer.temporary_path());  // A head's graph needs its model.
  writer.commit();
}

void check_settings(const fs::path& folder) {
  const models::Mapping mapping = map_configuration(folder);
  if (const Field size = mapping["vocab_size"]) {
    if (size.positive() > most_embeddings) size.refuse();
    describe_checkpoint(folder, mapping, size.positive(), "", Mix::F16);
  }
}

bool is_settings_file(std::string_view path) {
  static constexpr std::string_view names[] = {"config.json",
                                               "generation_config.json",
                                               "model.safetensors.index.json",
                                               "tokenizer.json",
                                               "tokenizer.model",
                                               "tokenizer_config.json",
                                               "special_tokens_map.json",
                                               "added_tokens.json",
                                               "chat_template.json",
                                               "chat_template.jinja",
                                               "preprocessor_config.json",
                                               "processor_config.json",
                                               "mask_embedding.pt",
                                               "merges.txt",
                                               "vocab.txt"};
  return std::ranges::count(names, path) || is_sentence_settings_file(path) ||
         (path.starts_with("additional_chat_templates/") && path.ends_with(".jinja"));
}

}  // namespace norma::convert

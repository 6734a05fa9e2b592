#include "convert/tower.h"

#include <algorithm>

#include "convert/sources.h"
#include "convert/stream.h"
#include "json/document.h"
#include "models/towers/kind.h"

namespace norma::convert {
namespace {

const models::TowerKind* tower_kind_of(const Field& config) {
  const std::vector<Field> classes = config["architectures"].elements();
  if (classes.empty() || classes[0].string().empty() || !config["vision_config"]) return nullptr;
  for (const models::TowerKind* kind : models::tower_kinds()) {
    if (std::ranges::count(kind->checkpoint.classes, classes[0].string()) > 0) return kind;
  }
  return nullptr;
}

/// Newer checkpoints keep them among the settings of the whole processor.
Field image_processor_of(const std::filesystem::path& folder) {
  const Field nested = read_document_if_present(folder / "processor_config.json")["image_processor"];
  return nested ? nested : read_document(folder / "preprocessor_config.json");
}

/// Each is named from its module on, whatever that lies within.
std::vector<SourceTensor> tensors_of_modules(std::vector<SourceTensor> all,
                                             std::span<const std::string_view> modules) {
  std::vector<SourceTensor> chosen;
  for (SourceTensor& source : all) {
    const std::string path = "." + source.name;
    size_t start = path.npos;
    for (const std::string_view module : modules)
      start = std::min(start, path.find(fmt::format(".{}.", module)));
    if (start == path.npos) continue;
    source.name.erase(0, start);
    models::replace_part(source.name, "vision_tower.vision_model.",
                         "vision_tower.");  // Before transformers 5.
    chosen.push_back(std::move(source));
  }
  return chosen;
}

gguf::Metadata describe_tower(const models::TowerKind& kind, const models::Mapping& mapping,
                              const Field& processor) {
  gguf::Metadata metadata;
  metadata.set("general.architecture", "clip");
  metadata.set("general.type", "mmproj");
  metadata.set("clip.has_vision_encoder", true);
  metadata.set("clip.projector_type", kind.type);
  metadata.set(mapping["hidden_act"].string("") == "silu" ? "clip.use_silu" : "clip.use_gelu", true);
  for (const auto& [key, value] : mapping.metadata().entries()) metadata.set(key, value);
  for (const auto& [setting, neutral] : {std::pair{"image_mean", 0.0f}, {"image_std", 1.0f}}) {
    std::vector<float> colours(3, neutral);
    if (processor["do_normalize"].get(true)) {
      colours.clear();
      for (const Field& value : processor[setting].some_elements())
        colours.push_back(static_cast<float>(value.get<double>()));
    }
    metadata.set(fmt::format("clip.vision.{}", setting), colours);
  }
  return metadata;
}

/// Tables and kernels stay exact, and a matrix that cannot be cut into blocks takes F16.
gguf::TensorType type_in_tower(const gguf::Tensor& tensor, Mix mix) {
  if (tensor.shape.size() != 2 || tensor.name.find("_embd.") != std::string::npos)
    return gguf::TensorType::F32;
  const bool is_read_by_columns = tensor.name == "mm.input_projection.weight" && mix != Mix::F32;
  const bool fits = tensor.shape[0] % gguf::info(main_type(mix)).block_values == 0;
  return fits && !is_read_by_columns ? main_type(mix) : gguf::TensorType::F16;
}

void sum_frames(std::vector<OutputTensor>& outputs) {
  const auto find = [&](std::string_view name) {
    const auto found =
        std::ranges::find_if(outputs, [&](const OutputTensor& output) { return output.tensor.name == name; });
    if (found == outputs.end()) fail("the checkpoint has no patch embedding");
    return found;
  };
  const auto second = find("v.patch_embd.weight.1");
  auto& read = std::get<OutputTensor::ReadValues>(find("v.patch_embd.weight")->read);
  read = [read, read_more = std::get<OutputTensor::ReadValues>(second->read)](int64_t first,
                                                                              std::span<float> values) {
    std::vector<float> more(values.size());
    read(first, values);
    read_more(first, more);
    std::ranges::transform(values, more, values.begin(), std::plus{});
  };
  outputs.erase(second);
}

}  // namespace

bool has_tower(const std::filesystem::path& folder) {
  return tower_kind_of(read_document(folder / "config.json")) != nullptr;
}

void convert_tower(const std::filesystem::path& folder, const std::filesystem::path& output,
                   const Options& options) {
  const Field config = read_document(folder / "config.json");
  const models::TowerKind* kind = tower_kind_of(config);
  if (kind == nullptr) fail("'{}' has no image tower of a kind that can be converted", folder.string());
  check_output_is_no_input(folder, output);
  const Field processor = image_processor_of(folder);
  models::Mapping mapping("clip.vision", config["vision_config"]);
  kind->checkpoint.map(mapping, {config, processor, folder});

  const std::vector<SourceTensor> sources =
      tensors_of_modules(read_safetensors(folder), kind->checkpoint.modules);
  SourceFiles files;
  files.add_those_of(sources);
  const Mix mix = options.mix.value_or(natural_mix(sources));
  if (mix != Mix::F32 && mix != Mix::F16 && mix != Mix::BF16 && mix != Mix::Q8_0)
    fail("a tower is converted to F32, F16, BF16 or Q8_0, not to {}", name_of(mix));
  gguf::Metadata metadata = describe_tower(*kind, mapping, processor);
  label_with(metadata, mix);

  std::vector<Target> targets = plan_targets(sources, mapping);
  std::vector<OutputTensor> outputs;
  for (Target& target : targets) {
    if (target.tensor.name.starts_with("blk.")) target.tensor.name.insert(0, "v.");
    target.tensor.type = type_in_tower(target.tensor, mix);
    outputs.push_back(output_for(target));
  }
  if (kind->checkpoint.sums_frames) sum_frames(outputs);

  std::vector<gguf::Tensor> tensors(outputs.size());
  std::ranges::transform(outputs, tensors.begin(), &OutputTensor::tensor);
  gguf::Writer writer(output, metadata, tensors);
  while_unchanged(files,
                  [&] { write_tensors(writer, outputs, "Converting the image tower", options.effort); });
  try {
    const models::Tower loaded(gguf::File(writer.temporary_path()), {});
  } catch (const Error& error) {
    fail("the checkpoint does not fit its image tower: {}", error.what());
  }
  writer.commit();
}

}  // namespace norma::convert

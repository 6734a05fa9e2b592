#include "cli/flags/model_flags.h"

#include <algorithm>
#include <tuple>

#include "api/foreign/device_names.h"
#include "base/number.h"
#include "base/option_names.h"
#include "base/printable.h"
#include "cli/flags/lora_flags.h"
#include "cli/flags/override_flags.h"
#include "cli/flags/placement_flags.h"
#include "cli/flags/words.h"
#include "cli/io/console.h"

namespace norma::cli {
namespace {

int gpu_layers_from(std::string_view text) {
  if (text == "auto") return -1;
  if (text == "all") return ModelOptions::max_context;  // The most that the engine takes.
  if (const std::optional<int> count = number_in<int>(text)) return *count;
  fail("-ngl is '{}', but must be a whole number, auto or all", printable(text));
}

/// llama.cpp has more types, each of which gets one that is at least as exact.
void add_cache_type_flag(Flags& flags, std::string_view names, CacheType& type, std::string_view what) {
  using Choice = std::pair<CacheType, const char*>;  // With the name of the type that it stands in for.
  std::vector<std::pair<std::string, Choice>> choices;
  for (const auto& [name, exact] : cache_type_names) choices.emplace_back(name, Choice(exact, nullptr));
  for (const char* name : {"q5_1", "q5_0", "q4_1"}) choices.emplace_back(name, Choice(CacheType::Q8_0, name));
  choices.emplace_back("iq4_nl", Choice(CacheType::Q4_0, nullptr));  // It has those levels.
  const auto choose = [&type, what](const Choice& choice) {
    type = choice.first;
    if (choice.second)
      report_notice(
          fmt::format("{} are cached as q8_0, which is larger and more exact than {}", what, choice.second));
  };
  flags.on_choice<Choice>(names, choose, choices, fmt::format("How {} are cached; f16 by default", what));
}

void add_loading_flags(Flags& flags, ModelOptions& options) {
  flags.flag("--repack", options.repack, "Rearrange the weights at load, as by default");
  flags.flag("-nr,--no-repack", options.repack, "Leave them in the file: a quicker start, and slower tokens",
             false);
  flags.flag("--mmap", options.mmap, "Read from the file what is not rearranged, as by default");
  flags.flag("--no-mmap", options.mmap, "Copy that too, so that the file does not matter once it is loaded",
             false);
  flags.flag("--mlock", options.mlock, "Keep the weights from being paged out");
  using Mode = std::pair<bool, bool>;
  flags.on_choice<Mode>(
      "-lm,--load-mode", [&options](const Mode& mode) { std::tie(options.mmap, options.mlock) = mode; },
      {{"auto", {true, false}},
       {"mmap", {true, false}},
       {"mmap+mlock", {true, true}},
       {"mlock", {false, true}},
       {"none", {false, false}},
       {"dio", {false, false}}},
      "Those three in one word");
}

void refuse_checkpoint(const std::filesystem::path& folder) {
  if (std::error_code missing; !folder.empty() && exists(folder / "config.json", missing))
    fail("'{}' is a checkpoint's folder, which 'norma convert' makes into a model",
         printable(folder.string()));
}

void add_device_flags(Flags& flags, ModelOptions& options) {
  flags.choice("--backend", options.backend,
               {{"cpu", BackendKind::Cpu}, {"reference", BackendKind::Reference}},
               "The reference is slow, and there to check against");
  const auto place = [&flags, &options](const std::string& list) {
    ModelOptions placed = options;
    if (list.find("CUDA") != list.npos) {  // A variable's or a preset's numbers are not for this list.
      if (!flags.given("-sm")) placed.placement.splits_layers = true;
      if (!flags.given("-mg")) placed.placement.main_gpu = 0;
      if (!flags.given("-ts")) placed.placement.tensor_split.clear();
    }
    if (!keep_to_devices(list_items(list, ','), placed))
      fail("-dev is '{}', but must be auto, cpu, cuda, vulkan, or names such as CUDA0,CUDA2",
           printable(list));
    if (!flags.given("--backend")) {
      options.backend = placed.backend;
      options.placement = placed.placement;
    } else if (placed.backend == BackendKind::Cuda || placed.backend == BackendKind::Vulkan) {
      fail("--device names a GPU, but --backend {} runs on the CPU", name_in(backend_names, options.backend));
    }
  };
  flags.option("-dev,--device", "auto|cpu|cuda|vulkan|CUDA1,...", place,
               "Where the model runs; by default on a GPU that passes its self-check");
  flags.only_last();
  flags.option(
      "-ngl,--gpu-layers,--n-gpu-layers", "N|auto|all",
      [&options](const std::string& count) { options.gpu_layers = gpu_layers_from(count); },
      "How many of the last layers go to the GPU; by default as many as fit, or all if --device names a GPU");
  flags.query("--list-devices", describe_devices, "Show the devices and exit");
  options.on_notice = report_notice;
}

}  // namespace

ModelSource::ModelSource(Flags& flags, Use use) {
  flags.admit_foreign();
  flags.option("MODEL", name_, "A name from 'norma list', a GGUF file, or owner/repo[:quant] to download");
  flags.option("-m,--model", file_, "A GGUF file, or the first shard of one");
  flags.single();
  flags.option("-hf,-hfr,-mu,--model-url,--hf-repo", repository_,
               "A model on Hugging Face, as owner/repo[:quant]");
  flags.single();
  flags.option("-hff,--hf-file", repository_file_, "The file to take from that repository");
  flags.single();
  flags.option("-hft,--hf-token", token_, "A token for Hugging Face, in place of HF_TOKEN");
  flags.flag("--offline", offline_, "Use only models that are already downloaded");
  add_key_flag(flags, overrides_.keys);
  if (use == Use::Running) add_rope_flags(flags, overrides_);
}

void ModelSource::prefer_given(const Flags& flags) {
  if (!name_.empty() && !flags.given("-m") && !flags.given("-hf")) {
    file_.clear();
    repository_.clear();
  }
  if (flags.given("-m") != flags.given("-hf")) (flags.given("-m") ? repository_ : file_).clear();
  if ((flags.given("-m") || !name_.empty()) && !flags.given("-hff")) repository_file_.clear();
}

std::string ModelSource::repository() const {
  return repository_file_.empty() ? repository_
                                  : repository_.substr(0, repository_.find(':')) + ":" + repository_file_;
}

hub::LocalModel ModelSource::downloaded(const std::string& name, hub::Companions wanted) const {
  const hub::ModelFiles files = hub::resolve(hub_settings(), name, repository_file_, wanted);
  return {.name = name,
          .origin = hub::Origin::Cache,
          .path = files.model,
          .tower = files.tower,
          .draft_head = files.draft_head};
}

hub::LocalModel ModelSource::named_model(hub::Companions wanted) const {
  if (!file_.empty() || !repository_.empty())
    fail("unknown argument '{}', as -m or -hf names the model", printable(name_));
  if (std::error_code missing; std::filesystem::is_regular_file(name_, missing)) {
    if (!repository_file_.empty()) fail("name only one model: -hff goes with -hf, not with a file");
    return {.path = name_};
  }
  const hub::Catalog models = hub::catalog(hub_settings());
  const hub::LocalModel* known = hub::find_model(models, name_);
  if (known != nullptr && known->path.empty())
    fail("'{}' is made from '{}', which is gone, or is only in a server's --models-dir", known->name,
         known->base);
  // One in norma's cache may need mending, or its tower.
  if (known != nullptr) return known->origin == hub::Origin::Cache ? downloaded(known->name, wanted) : *known;
  refuse_checkpoint(name_);
  if (name_.find('/') != name_.npos && (!name_.ends_with(".gguf") || name_.find(':') != name_.npos))
    return downloaded(name_, wanted);
  fail("there is no file or model called '{}'; give owner/repo to download one from Hugging Face{}",
       printable(name_), models.empty() ? "" : "; the models are " + hub::names_in(models));
}

hub::LocalModel ModelSource::model(hub::Companions wanted) const {
  refuse_checkpoint(file_);
  if (!name_.empty()) return named_model(wanted);
  if (file_.empty() == repository_.empty())
    fail("name one model, as 'norma list' does, or with -m FILE or -hf OWNER/REPO");
  if (repository_.empty() && !repository_file_.empty()) fail("-hff goes with -hf, not with -m");
  return repository_.empty() ? hub::LocalModel{.path = file_} : downloaded(repository_, wanted);
}

std::filesystem::path ModelSource::path() const {
  const hub::LocalModel files = model({});
  if (!files.adapters.empty()) report_notice("only 'run' and 'serve' apply the adapter that the model has");
  return files.path;
}

std::filesystem::path ModelSource::from_hub(std::string_view repository, std::string_view file) const {
  return hub::resolve(hub_settings(), repository, file);
}

hub::Settings ModelSource::hub_settings() const {
  hub::Settings settings = hub::Settings::from_environment();
  settings.offline |= offline_;
  settings.on_progress = progress_bar();
  if (!token_.empty()) {
    if (std::ranges::any_of(token_, [](unsigned char c) { return c <= ' '; }))
      fail("--hf-token has a space or a line break in it");
    settings.token = token_;
    settings.token_source = "--hf-token";
  }
  return settings;
}

Model ModelSource::load(const std::filesystem::path& path, ModelOptions options) const {
  options.overrides = overrides_;
  return Model(path, options);
}

void add_model_options(Flags& flags, ModelOptions& options) {
  flags.option("-t,--threads", options.threads,
               "Threads, up to the processors that are allowed; 0 or -1 for one on each core");
  flags.option("-c,--ctx-size", options.context,
               options.context == 0 ? "The most tokens in a sequence; 0 for the model's own"
                                    : "The tokens in a chunk");
  flags.option("-ub,--ubatch-size", options.batch_size, "The most tokens computed together");
  add_cache_type_flag(flags, "-ctk,--cache-type-k", options.key_type, "keys");
  add_cache_type_flag(flags, "-ctv,--cache-type-v", options.value_type, "values");
  add_loading_flags(flags, options);
  add_placement_flags(flags, options.placement);
  add_device_flags(flags, options);  // Later, as -dev says which GPUs those count among.
  add_lora_flags(flags, options.adapters);
}

GeneratorFlags::GeneratorFlags(Flags& flags) {
  add_model_options(flags, options_);
  flags.choice("--speculate", options_.speculate, {{"auto", true}, {"off", false}},
               "Check guessed tokens along with each new one. The text is the same either way");
  flags.option("-md,--spec-draft-model,--model-draft", draft_file_,
               "A small model with the same vocabulary, to make the guesses");
  flags.single();
  flags.option("-hfd,-hfrd,--spec-draft-hf,--hf-repo-draft", draft_repository_, "The same, on Hugging Face");
  flags.single();
}

std::filesystem::path GeneratorFlags::draft_path(const ModelSource& source) const {
  // As in llama.cpp, -md then names a file of that repository.
  return draft_repository_.empty() ? std::filesystem::path(draft_file_)
                                   : source.from_hub(draft_repository_, draft_file_);
}

}  // namespace norma::cli

#include "cli/flags/placement_flags.h"

#include <algorithm>

#include "base/number.h"
#include "base/printable.h"
#include "cli/flags/words.h"
#include "cli/io/console.h"

namespace norma::cli {
namespace {

/// One for each GPU, with commas or slashes between.
template <class T>
void add_numbers_flag(Flags& flags, std::string_view names, std::string_view kind, std::vector<T>& target,
                      std::string_view help) {
  const auto read = [&target, flag = names.substr(0, names.find(','))](std::string text) {
    std::ranges::replace(text, '/', ',');
    target.clear();
    for (const std::string& item : list_items(text, ',')) {
      const std::optional<T> number = number_in<T>(item);
      if (!number) fail("{} has '{}', but must list a number for each GPU", flag, printable(item));
      target.push_back(*number);
    }
  };
  flags.option(names, kind, read, help);
}

void add_layer_count_flag(Flags& flags, std::string_view names, int& target, std::string_view help) {
  const auto read = [&target, flag = names.substr(0, names.find(','))](const std::string& text) {
    const std::optional<int> count = number_in<int>(text);
    if (!count || *count < 0) fail("{} is '{}', but must be a number of layers", flag, printable(text));
    if (target >= 0) target = *count;  // --cpu-moe has taken them all.
  };
  flags.option(names, "N", read, help);
}

}  // namespace

void add_placement_flags(Flags& flags, PlacementOptions& options) {
  flags.flag("-cmoe,--cpu-moe", [&options] { options.n_cpu_moe = -1; }, "Keep all experts on the CPU");
  add_layer_count_flag(flags, "-ncmoe,--n-cpu-moe", options.n_cpu_moe,
                       "Keep those of the first N layers there");
  add_layer_count_flag(flags, "-ncffn,--n-cpu-ffn", options.n_cpu_ffn,
                       "The same for dense feed-forward matrices");
  const auto add_overrides = [&options](const std::string& list) {
    for (std::string& rule : list_items(list, ',')) options.override_tensor.push_back(std::move(rule));
  };
  flags.option("-ot,--override-tensor", "PATTERN=DEVICE,...", add_overrides,
               "Put the matrices whose names match on CPU, or on a GPU such as CUDA1");
  add_numbers_flag(flags, "-ts,--tensor-split", "N,...", options.tensor_split,
                   "Each GPU's share of the layers; by default that of their free memory");
  const auto split = [&options](const std::string_view& mode) {
    options.splits_layers = mode != "none";
    if (mode == "row" || mode == "tensor")
      report_notice(fmt::format("-sm {}: several GPUs share a model by layers", mode));
  };
  flags.on_choice<std::string_view>(
      "-sm,--split-mode", split, {{"none", "none"}, {"layer", "layer"}, {"row", "row"}, {"tensor", "tensor"}},
      "With none, only the main GPU is used. The others all split by layers");
  flags.option("-mg,--main-gpu", options.main_gpu, "The GPU for -sm none, a draft model and a tower");
  const auto fit = [&options](const std::string& word) {
    const std::optional<bool> is_on = switch_in(word);
    if (!is_on) fail("--fit is '{}', but must be on or off", printable(word));
    options.fit = *is_on;
  };
  flags.option("-fit,--fit", "on|off", fit, "Leave on the CPU what the GPUs cannot hold, as by default");
  add_numbers_flag(flags, "-fitt,--fit-target", "MiB,...", options.fit_target,
                   "What to leave free on each GPU; by default a twentieth, and at most 1024");
  flags.option("-fitc,--fit-ctx", options.fit_ctx, "The context to keep room for, unless -c is given");
}

}  // namespace norma::cli

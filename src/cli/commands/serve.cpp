#include <algorithm>

#include "base/environment.h"
#include "base/os/signals.h"
#include "cli/commands/commands.h"
#include "cli/flags/chat_flags.h"
#include "cli/flags/environment_flags.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/mpi_flags.h"
#include "cli/flags/output_flags.h"
#include "cli/flags/router_flags.h"
#include "cli/flags/sampling_flags.h"
#include "cli/flags/setting_files.h"
#include "cli/flags/task_flags.h"
#include "cli/flags/tower_flags.h"
#include "cli/flags/words.h"
#include "cli/io/console.h"
#include "cli/io/input.h"
#include "json/json.h"
#include "server/disk_cache.h"
#include "server/server.h"

namespace norma::cli {
namespace {

constexpr int seconds_in_day = 86400;

template <class T>
T within(T value, T least, T most, std::string_view flag) {
  if (!(value >= least && value <= most))
    fail("{} is {}, but must be from {} to {}", flag, value, least, most);
  return value;
}

struct ServeFlags {
  explicit ServeFlags(Flags& flags)
      : source(flags),
        generator(flags),
        mpi(flags),
        tower(flags),
        output(flags),
        sampling(flags),
        chat(flags),
        task(flags),
        router(flags) {
    flags.heading("Serving");
    flags.option("--host", settings.host, "The address to listen on");
    flags.option("--port", settings.port, "0 for any that is free");
    flags.flag("--ready-json", prints_address,
               "Once the model has loaded, print the URL and the port as JSON on stdout");
    flags.option("-a,--alias", alias, "The model's name for clients; by default its file's");
    flags.option("-np,--parallel", sequences, "Completions that run at once");
    flags.option("--queue", max_waiting, "Requests that may wait; any more get 429");
    flags.option("--kv-size", kv_tokens, "Tokens of KV cache for all requests; 0 to fit the machine");
    flags.option("-cram,--cache-ram", cache_mebibytes, "MiB for prefixes not in use; -1 for no limit");
    flags.option("--cache-disk", disk_mebibytes, "MiB for prefixes in norma's cache folder; 0 for none");
    flags.flag("--lora-init-without-apply", applies_adapters, "Use an adapter only for requests that ask",
               false);
    flags.option("-to,--timeout", timeout, "Seconds that a client may stall or stay idle");
    flags.option("--sse-ping-interval", ping_interval,
                 "Seconds of silence before a stream gets a keep-alive; -1 for none");
    flags.flag("--ui,--webui", settings.has_page, "Serve the chat page, as by default");
    flags.flag("--no-ui,--no-webui", settings.has_page, "Serve no chat page", false);
    flags.option("--kv-unified-per-slot", sequence_tokens, "The most tokens in a sequence, in place of -c");
    flags.flag("--cache-prompt", caches_prompts, "Reuse what was computed for a prefix, as by default");
    flags.flag("--no-cache-prompt", caches_prompts, "Do so only for requests that ask", false);

    flags.heading("Access");
    const auto add_keys = [this](const std::vector<std::string>& keys) {
      if (keys.empty()) fail("the API key is empty");
      settings.guard.api_keys.insert(settings.guard.api_keys.end(), keys.begin(), keys.end());
    };
    flags.option(
        "--api-key", "KEY", [add_keys](const std::string& keys) { add_keys(list_items(keys, ',')); },
        "A key that clients must give, or several with commas between");
    flags.option(
        "--api-key-file", "FILE", [add_keys](const std::string& path) { add_keys(read_api_keys(path)); },
        "The same, one a line; a word that starts with # begins a comment");
    flags.flag("--no-api-key", settings.is_open_to_all, "Listen beyond this machine with no key");
    flags.option("--allow-host", settings.guard.hosts, "A name by which clients reach the server, or *");
    flags.option("--allow-origin", settings.guard.origins, "A site whose pages may use the server, or *");
    const auto add_origins = [this](const std::string& list) {
      if (list == "localhost") return;  // llama.cpp's word for the server's own.
      for (const std::string& origin : list_items(list, ',')) settings.guard.origins.push_back(origin);
    };
    flags.option("--cors-origins", "ORIGIN,...", add_origins, "The same, with commas between");
  }

  server::ModelSettings model_settings() const {
    server::ModelSettings model{
        .alias = alias, .options = generator.model_options(), .truncates_texts = task.truncates()};
    ModelOptions& options = model.options;
    task.apply_to(options);
    options.overrides = source.overrides();
    options.switches_adapters = true;
    for (Adapter& adapter : options.adapters) adapter.scale = applies_adapters ? adapter.scale : 0;
    options.chat_template = chat.template_source;
    if (sequences != -1) options.sequences = within(sequences, 1, ModelOptions::max_sequences, "-np");
    if (sequence_tokens != 0) options.context = sequence_tokens;
    options.cache_tokens = within(kv_tokens, 0, ModelOptions::max_cache_tokens, "--kv-size");
    options.max_waiting = within(max_waiting, 0, 1 << 20, "--queue");
    const uint64_t mebibytes = within(cache_mebibytes, -1, 1 << 30, "--cache-ram");
    options.cache_bytes = cache_mebibytes == -1 ? UINT64_MAX : mebibytes << 20;

    server::CompletionRequest& defaults = model.defaults;
    defaults.chat = chat.request();
    defaults.generation = output.options();
    defaults.generation.truncate = task.truncates();
    defaults.generation.reuse_prefix = caches_prompts;
    defaults.generation.sampling = sampling.options();
    defaults.inlines_reasoning = !chat.separates_reasoning;
    defaults.generation.reasoning_budget = chat.reasoning_budget();
    if (sampling.constraint())
      fail("a server takes no constraint; give 'grammar', 'json_schema' or 'regex' in the requests");
    return model;
  }

  std::shared_ptr<PrefixStore> prefix_store() const {
    const uint64_t mebibytes = within(disk_mebibytes, 0, 1 << 30, "--cache-disk");
    try {
      return mebibytes == 0 ? nullptr
                            : server::disk_cache(cache_folder() / ".prefixes", mebibytes << 20, report);
    } catch (const Error& error) {
      report_notice(fmt::format("no prefix is cached on disk: {}", error.what()));
      return nullptr;
    }
  }

  /// Adds what may take a download.
  server::ModelSettings completed(server::ModelSettings model, std::shared_ptr<PrefixStore> store) const {
    model.options.draft_model = generator.draft_path(source);
    tower.apply_to(model.options, source);
    model.options.prefix_store = std::move(store);
    return model;
  }

  ModelSource source;
  GeneratorFlags generator;
  MpiFlags mpi;
  TowerFlags tower;
  OutputFlags output;
  SamplingFlags sampling;
  ChatFlags chat;
  TaskFlags task;
  RouterFlags router;
  server::ServerSettings settings;
  std::string alias;
  int sequence_tokens = 0;
  bool caches_prompts = true;
  bool applies_adapters = true;
  bool prints_address = false;
  int sequences = ModelOptions().sequences;
  int max_waiting = ModelOptions().max_waiting;
  int kv_tokens = 0;
  int cache_mebibytes = static_cast<int>(ModelOptions().cache_bytes >> 20);
  int disk_mebibytes = 2048;
  int timeout = static_cast<int>(settings.timeout.count());
  float ping_interval = static_cast<float>(settings.ping_interval.count());
};

/// The flags of `below`, changed by these arguments.
ServeFlags overlaid(const std::optional<ServeFlags>& below, std::vector<std::string> words,
                    void (Flags::*parse)()) {
  std::vector<char*> arguments(words.size());
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  Flags flags("serve", "", arguments);
  ServeFlags settings(flags);
  if (below) settings = *below;
  (flags.*parse)();
  return settings;
}

ServeFlags settings_from_environment(const Flags& known) {
  const std::vector<std::string> words = flags_in_environment(known);
  try {
    return overlaid(std::nullopt, words, &Flags::parse);
  } catch (const Error& error) {
    fail("in the LLAMA_* variables: {}", error.what());
  }
}

/// A model's own section overrides "*", which overrides the variables. The command line overrides them all.
void add_presets(server::RouterSettings& router, const std::string& path, const Flags& flags,
                 const ServeFlags& inherited) {
  const std::shared_ptr<PrefixStore> store = router.common.options.prefix_store;
  std::optional<ServeFlags> for_all;
  for (const PresetSection& section : read_presets(path, flags)) {
    try {
      const ServeFlags own = overlaid(for_all.value_or(inherited), section.words, &Flags::parse);
      const ServeFlags all =
          overlaid(own, {flags.arguments().begin(), flags.arguments().end()}, &Flags::parse_again);
      server::ModelSettings model = all.completed(all.model_settings(), store);
      model.path = own.source.file();
      if (for_all) {
        router.presets.push_back(
            {section.name, std::move(model), own.source.repository(), section.loads_at_start});
      } else {
        router.common = std::move(model);
        for_all = own;
      }
    } catch (const Error& error) {
      fail("in [{}] of '{}': {}", section.name, path, error.what());
    }
  }
}

}  // namespace

void serve_command(Flags& flags) {
  ServeFlags given(flags);
  const ServeFlags inherited = settings_from_environment(flags);
  given = inherited;
  std::vector<std::string> inherited_keys = std::exchange(given.settings.guard.api_keys, {});
  flags.parse();
  given.source.prefer_given(flags);

  server::ServerSettings settings = given.settings;
  if (settings.guard.api_keys.empty()) settings.guard.api_keys = std::move(inherited_keys);
  within(settings.port, 0, 65535, "--port");
  settings.timeout = std::chrono::seconds(within(given.timeout, 1, seconds_in_day, "--timeout"));
  const float silence = given.ping_interval == -1 ? seconds_in_day : given.ping_interval;
  settings.ping_interval = Seconds(within<float>(silence, 0.001f, seconds_in_day, "--sse-ping-interval"));
  // A log that cannot be written is no reason to stop.
  os::ignore_broken_pipes();
  settings.log = report;
  if (given.prints_address) {
    settings.on_ready = [](std::string_view url, int port) {
      write_answer(Json(Object{{"url", url}, {"port", port}}).text() + "\n");
    };
  }
  const auto job = given.mpi.join(given.source, given.generator.options());
  server::ModelSettings model = given.model_settings();
  const std::shared_ptr<PrefixStore> store = given.prefix_store();
  if (!given.source.is_empty()) {
    given.router.check_unused();
    return server::serve(std::move(settings), [&] {
      const hub::LocalModel files =
          given.source.model({given.tower.wanted(), given.generator.wants_draft_head()});
      model = given.completed(std::move(model), store);
      model.path = files.path;
      model.recipe = files.recipe;
      if (model.alias.empty() && given.source.is_named()) model.alias = files.name;
      files.add_companions(model.options);
      return model;
    });
  }

  if (given.tower.names_one()) fail("--mmproj is for one model, so give -m or -hf, or put it in a preset");
  server::RouterSettings router = given.router.settings();
  router.hub = given.source.hub_settings();
  router.common = given.completed(model, store);
  if (const std::string& path = given.router.preset_file(); !path.empty())
    add_presets(router, path, flags, inherited);
  server::serve(std::move(settings), [&] { return router; });
}

}  // namespace norma::cli

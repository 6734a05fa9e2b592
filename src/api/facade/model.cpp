#include "norma/model.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <random>

#include "api/events/request_list.h"
#include "api/facade/identity.h"
#include "api/facade/model_thread.h"
#include "api/facade/parts.h"
#include "api/facade/truncation.h"
#include "api/json/reading.h"
#include "base/match.h"
#include "engine/engine.h"
#include "engine/images/opening.h"
#include "engine/loading/overrides.h"
#include "gguf/fingerprint.h"
#include "models/towers/tower.h"
#include "text/sampling/recommended_sampling.h"
#include "text/tokenizer/pretokenizer_choice.h"

namespace norma {
namespace {

/// How long a call goes without asking whether it is cancelled.
constexpr std::chrono::milliseconds watch_interval(50);

void stop_if_cancelled(const Callbacks& callbacks) {
  if (callbacks.is_cancelled && callbacks.is_cancelled()) throw Interrupted();
}

void tell_progress(const Callbacks& callbacks, const Progress& progress) {
  if (callbacks.on_progress) callbacks.on_progress(progress);
}

void tell_event(const Callbacks& callbacks, size_t prompt, const Event& event) {
  if (callbacks.on_event) callbacks.on_event(prompt, event);
  if (const auto* done = std::get_if<Done>(&event); done && callbacks.on_log)
    callbacks.on_log(describe(*done));
  if (!callbacks.on_text || prompt != 0) return;
  std::visit(
      [&](const auto& news) {
        if constexpr (requires { news.deltas; }) {
          for (const chat::Delta& delta : news.deltas) {
            if (news.completion == 0 && delta.kind == chat::Delta::Kind::content)
              callbacks.on_text(delta.text);
          }
        }
      },
      event);
}

uint64_t weight_bytes(const gguf::File& file) {
  uint64_t bytes = 0;
  for (const gguf::Tensor& tensor : file.tensors()) bytes += tensor.data.size();
  return bytes;
}

std::string main_weight_type(const gguf::File& file) {
  std::map<std::string_view, int64_t> counts;
  for (const gguf::Tensor& tensor : file.tensors()) counts[gguf::info(tensor.type).name] += tensor.elements();
  const auto most = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  return std::string(most->first);
}

ModelInfo info_of(const gguf::File& file, const engine::Sizing& sizing, const engine::LoadOptions& options,
                  uint64_t fingerprint) {
  const gguf::Metadata& metadata = file.metadata();
  const plan::BackendOptions& chosen = sizing.sizes;
  const std::string architecture(metadata.get<std::string_view>("general.architecture"));
  int64_t parameters = 0;
  for (const gguf::Tensor& tensor : file.tensors()) parameters += tensor.elements();
  return {.architecture = architecture,
          .parameters = parameters,
          .task = sizing.task,
          .dimensions = 0,
          .vocabulary_size = sizing.vocabulary_size,
          .has_vocabulary = text::Tokenizer::present_in(metadata),
          .has_chat_template = !options.chat_template.empty() || chat::ChatTemplate::present_in(metadata),
          .context = chosen.context,
          .trained_context = metadata.get(architecture + ".context_length", chosen.context),
          .threads = chosen.threads,
          .sequences = chosen.sequences,
          .cache_tokens = int64_t{chosen.pages} * plan::page_size,
          .weight_bytes = static_cast<int64_t>(weight_bytes(file)),
          .weight_type = main_weight_type(file),
          .fingerprint = fingerprint,
          .image_tower = std::string(options.tower ? options.tower->type() : ""),
          .memory_bytes = static_cast<int64_t>(sizing.memory)};
}

std::shared_ptr<const gguf::File> open_draft(const ModelOptions& options) {
  return options.draft_model.empty() ? nullptr : engine::open_model(options.draft_model, {});
}

/// A draft model that nobody asked for is left out, if the model loads without it but not with it.
auto with_draft_if_it_works(const ModelOptions& options, const std::function<void(std::string_view)>& notify,
                            auto load) {
  ModelOptions strict = options;
  strict.requires_draft_model = true;
  try {
    return load(strict);
  } catch (const Error& error) {
    strict.draft_model.clear();
    auto alone = load(strict);
    if (notify)
      notify(fmt::format("'{}' is not used: {}", options.draft_model.filename().string(), error.what()));
    return alone;
  }
}

bool has_optional_draft(const ModelOptions& options) {
  return !options.draft_model.empty() && !options.requires_draft_model;
}

}  // namespace

class [[gnu::visibility("hidden")]] Model::Parts {
 public:
  Parts(std::shared_ptr<const gguf::File> file, const std::shared_ptr<const gguf::File>& draft,
        const engine::LoadOptions& options, uint64_t fingerprint, std::string why_no_images)
      : engine_(std::move(file), options, draft),
        info_(info_of(engine_.model().file(), engine_.sizing(options), options, fingerprint)),
        public_metadata_(std::make_shared<Metadata::Parts>(Metadata::Parts{metadata()})),
        template_source_(options.chat_template),
        tower_(options.tower),
        why_no_images_(std::move(why_no_images)) {
    info_.dimensions = engine_.dimensions();
    if (info_.has_vocabulary)
      tokenizer_ =
          Tokenizer(std::make_shared<Tokenizer::Parts>(Tokenizer::Parts{engine_.tokenizer(), metadata()}));
    if (!template_source_.empty()) chat_template();
    if (info_.has_vocabulary) tell_of_guesses(options);
  }

  /// Unloading waits for the model's thread to end, which neither that thread nor a forked child can do.
  static void unload(const Parts* parts) {
    if (!parts->thread_.is_in_this_process()) return;
    if (!parts->thread_.is_current()) return delete parts;
    try {
      std::thread([parts] { delete parts; }).detach();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a leak is better than an abort.
    }
  }

  ModelThread& thread() { return thread_; }

  engine::Engine& engine() {
    thread_.expect_in_this_process();
    return engine_;
  }

  const ModelInfo& info() const { return info_; }
  const Metadata& public_metadata() const { return public_metadata_; }

  void check_files() {
    engine().model().file().check_unchanged();
    if (tower_) tower_->file().check_unchanged();
  }

  const Tokenizer& tokenizer() const {
    engine_.tokenizer();  // Throws if there is none.
    return *tokenizer_;
  }

  /// Read when it is first needed, so that a file with a broken template can still continue texts.
  const chat::ChatTemplate& chat_template() {
    thread_.expect_in_this_process();  // The lock may have been held at the fork.
    const std::scoped_lock lock(template_mutex_);
    return template_ ? *template_ : template_.emplace(metadata(), engine_.tokenizer(), template_source_);
  }

  chat::ImageFormat image_format() {
    std::optional<chat::ImageFormat> format = engine().image_format();
    if (!format) fail("the model cannot read images: {}", why_no_images_);
    return *std::move(format);
  }

  chat::Prompt render(const chat::Request& conversation) {
    const auto has_images = [](const chat::Message& message) { return !message.images.empty(); };
    if (std::ranges::none_of(conversation.messages, has_images)) return chat_template().prompt(conversation);
    const chat::ImageFormat format = image_format();
    return chat_template().prompt(conversation, &format);
  }

  SamplingOptions sampling(const SamplingOptions& options) const {
    return text::with_recommended(options, metadata());
  }

  /// A request with no prompt yet.
  engine::Request request_for(const GenerateOptions& options) const {
    engine::Request request{options};
    request.sampling = sampling(options.sampling);
    if (!request.sampling.seed) request.sampling.seed = std::random_device()();
    return request;
  }

  PreparedPrompt prepare(const Prompt& prompt, const GenerateOptions& options) {
    const Truncation truncation(options, info_.context);
    const std::optional<Token> bos = tokenizer_ ? tokenizer_->bos() : std::nullopt;
    return match(
        prompt, [&](const std::string& text) { return truncation.of_tokens(tokenizer().encode(text), bos); },
        [&](const std::vector<Token>& tokens) { return truncation.of_tokens(tokens, bos); },
        [&](chat::Request conversation) {
          copy_content_schema(options, conversation);
          return truncation.of_chat(std::move(conversation),
                                    [this](const chat::Request& turns) { return render(turns); });
        },
        [&](const chat::Prompt& rendered) {
          const bool is_text = !rendered.reply && !rendered.images.empty();
          if (!is_text && !chat::is_made_with(rendered, engine_.tokenizer()))
            fail("this model did not render the prompt");
          return truncation.whole(rendered.tokens, rendered);
        });
  }

  /// The request with its prompt, which is checked.
  engine::Request filled(engine::Request request, const Prompt& prompt) {
    engine_.expect_task(Task::Generate);
    PreparedPrompt prepared = prepare(prompt, request);
    request.prompt = std::move(prepared.tokens);
    if (prepared.chat) request.images = prepared.chat->images;
    if (prepared.chat && prepared.chat->reply) request.chat = std::move(prepared.chat);
    request.truncated_tokens = prepared.truncated_tokens;
    if (request.prompt.empty()) fail("the prompt is empty");
    if (const int context = prepared.context; context < info_.context) {
      if (std::ssize(request.prompt) > context) throw ContextExceeded(request.prompt.size(), context);
      const int room = context - static_cast<int>(request.prompt.size());
      request.max_tokens = std::min(request.max_tokens.value_or(room), room);
    }
    engine_.model().check_prompt(request.prompt);
    return request;
  }

  std::vector<Result> run(std::vector<engine::Request> requests, const Callbacks& callbacks) {
    // With some in waiting, a place that comes free is taken in the very next batch.
    RequestList list(requests.size(), 2 * info_.sequences, [&](size_t index, Listener listener) {
      return engine().submit(requests[index], std::move(listener));
    });
    if (!callbacks.on_text && !callbacks.on_event) list.sleep_through_tokens();
    std::vector<Result> results(requests.size());
    uint64_t finished = 0;
    while (!list.is_over()) {
      stop_if_cancelled(callbacks);
      thread_.check_wait();  // Each time, as a callback may fork.
      try {
        list.top_up();
      } catch (const QueueFull&) {  // NOLINT(bugprone-empty-catch): other callers' requests will make room.
      }
      list.receive(watch_interval, [&](size_t index, const Event& event) {
        results[index].add(event);
        tell_event(callbacks, index, event);
        if (is_last(event)) tell_progress(callbacks, {"Generating", ++finished, requests.size()});
      });
    }
    return results;
  }

  engine::InputsDone watcher_of_texts(const Callbacks& callbacks, std::string_view task, size_t total) const {
    return [this, &callbacks, task, total](size_t done) {
      stop_if_cancelled(callbacks);
      tell_progress(callbacks, {task, done, total});
      thread_.check_wait();
    };
  }

 private:
  const gguf::Metadata& metadata() const { return engine_.model().file().metadata(); }

  /// Says what was taken for a pre-tokenizer or a template that the file does not give.
  void tell_of_guesses(const engine::LoadOptions& options) const {
    if (const auto notice = text::pretokenizer_notice(metadata())) options.notify(*notice);
    if (info_.task != Task::Generate || !template_source_.empty()) return;
    if (const auto notice = chat::ChatTemplate::notice(metadata(), engine_.tokenizer()))
      options.notify(*notice);
  }

  ModelThread thread_;
  engine::Engine engine_;
  ModelInfo info_;
  Metadata public_metadata_;
  std::optional<Tokenizer> tokenizer_;
  std::string template_source_;
  std::shared_ptr<const models::Tower> tower_;
  std::string why_no_images_;
  std::mutex template_mutex_;
  std::optional<chat::ChatTemplate> template_;
};

Model::Model(const std::filesystem::path& path, const ModelOptions& options, const Callbacks& callbacks) {
  if (has_optional_draft(options)) {
    const auto load = [&](const ModelOptions& chosen) { return Model(path, chosen, callbacks).parts_; };
    parts_ = with_draft_if_it_works(options, options.on_notice ? options.on_notice : callbacks.on_log, load);
    return;
  }
  const gguf::File stored(path);
  const auto file = engine::open_model(stored, options.overrides);
  const auto draft = open_draft(options);
  engine::LoadOptions settings = options;
  if (!settings.on_notice) settings.on_notice = callbacks.on_log;
  const engine::TowerChoice tower = engine::open_tower(path, stored, file, settings);
  settings.tower = tower.tower;
  const uint64_t total = weight_bytes(*file) + (draft ? weight_bytes(*draft) : 0);
  Progress progress{"Loading", 0, total};
  const auto reach = [&](uint64_t done) {
    progress.done = done;
    tell_progress(callbacks, progress);
    stop_if_cancelled(callbacks);
  };
  // An adapter's bytes are not in the total, which only the last report may reach.
  settings.on_loaded = [&](uint64_t bytes) { reach(std::min(progress.done + bytes, total - 1)); };
  reach(0);
  while_unchanged(*file, [&] {
    const uint64_t fingerprint = fingerprint_of(*file);
    if (options.prefix_store)
      settings.identity = fmt::format("{} {}", fingerprint, identity_of(path, settings));
    parts_.reset(new Parts(file, draft, settings, fingerprint, tower.why_none), Parts::unload);
  });
  if (draft && (!options.speculate || info().task != Task::Generate))
    settings.notify("the draft model is not used, as nothing is speculated");
  reach(total);
  if (callbacks.on_log) callbacks.on_log(describe(info()));
}

const ModelInfo& Model::info() const { return parts_->info(); }
const Metadata& Model::metadata() const { return parts_->public_metadata(); }
void Model::check_files() const { parts_->check_files(); }
Statistics Model::statistics() const { return parts_->engine().statistics(); }
SamplingOptions Model::sampling(const SamplingOptions& options) const { return parts_->sampling(options); }
const Tokenizer& Model::tokenizer() const { return parts_->tokenizer(); }
std::string_view Model::chat_template() const { return parts_->chat_template().source(); }

chat::Prompt Model::render(const chat::Request& conversation) const { return parts_->render(conversation); }

chat::Prompt Model::render(std::string_view text, std::span<const Image> images) const {
  const chat::ImageFormat format = parts_->image_format();
  if (images.empty()) fail("there are no images for the text");
  return chat::text_with_images(text, images, format, parts_->engine().tokenizer());
}

PreparedPrompt Model::prepare(const Prompt& prompt, const GenerateOptions& options) const {
  return parts_->prepare(prompt, options);
}

// A call with callbacks holds the parts itself, as a callback may destroy the Model.

Result Model::complete(const Prompt& prompt, const GenerateOptions& options,
                       const Callbacks& callbacks) const {
  const std::shared_ptr<Parts> parts = parts_;
  return std::move(parts->run({parts->filled(parts->request_for(options), prompt)}, callbacks).front());
}

std::vector<Result> Model::complete_all(const std::vector<Prompt>& prompts, const GenerateOptions& options,
                                        const Callbacks& callbacks) const {
  const std::shared_ptr<Parts> parts = parts_;
  std::vector<engine::Request> requests;
  requests.reserve(prompts.size());
  for (size_t index = 0; index < prompts.size(); ++index) {
    stop_if_cancelled(callbacks);
    try {
      requests.push_back(parts->filled(parts->request_for(options), prompts[index]));
    } catch (const ContextExceeded& error) {
      throw InputTooLong("prompt", index, error.prompt_tokens, error.context);
    } catch (const Error& error) {
      fail("prompt {}: {}", index, error.what());
    }
  }
  return parts->run(std::move(requests), callbacks);
}

Logits Model::logits(const Prompt& prompt, const Callbacks& callbacks) const {
  const std::shared_ptr<Parts> parts = parts_;
  engine::Request request = parts->filled({{.max_tokens = 0}}, prompt);
  // Shared, as the model's thread may still write to it after a cancelled call has returned.
  const auto logits = std::make_shared<Logits>(Logits{size_t(info().vocabulary_size), {}});
  logits->values.reserve(request.prompt.size() * logits->vocabulary_size);
  request.on_prompt_logits = [logits](std::span<const float> row) {
    text::check_finite(row);
    logits->values.insert(logits->values.end(), row.begin(), row.end());
  };
  parts->run({std::move(request)}, callbacks);
  return std::move(*logits);
}

Embeddings Model::embed(const EmbeddingRequest& request, const Callbacks& callbacks) const {
  const std::shared_ptr<Parts> parts = parts_;
  return parts->engine().embed(request,
                               parts->watcher_of_texts(callbacks, "Embedding", request.inputs.size()));
}

void Model::check(const EmbeddingRequest& request) const { parts_->engine().check(request); }

Ranking Model::rerank(const RerankRequest& request, const Callbacks& callbacks) const {
  const std::shared_ptr<Parts> parts = parts_;
  return parts->engine().rerank(request,
                                parts->watcher_of_texts(callbacks, "Reranking", request.documents.size()));
}

Stream Model::stream(const Prompt& prompt, const GenerateOptions& options) const {
  auto stream = std::make_unique<Stream::Parts>(Stream::Parts{{parts_, &parts_->thread()}});
  stream->ticket =
      submit(prompt, options, [events = stream->events](Event event) { events->push(0, std::move(event)); });
  return Stream(std::move(stream));
}

Ticket Model::submit(const Prompt& prompt, const GenerateOptions& options, Listener listener) const {
  if (!listener) fail("the listener is empty");
  return parts_->engine().submit(parts_->filled(parts_->request_for(options), prompt),
                                 [listener = std::move(listener), &thread = parts_->thread()](Event event) {
                                   thread.note_as_current();
                                   try {
                                     listener(std::move(event));
                                   } catch (...) {  // NOLINT(bugprone-empty-catch): it would end the process.
                                   }
                                 });
}

ModelInfo preview(const std::filesystem::path& path, const ModelOptions& options) {
  if (has_optional_draft(options))
    return with_draft_if_it_works(options, {},
                                  [&](const ModelOptions& chosen) { return preview(path, chosen); });
  const gguf::File stored(path);
  const auto file = engine::open_model(stored, options.overrides);
  engine::LoadOptions quiet = options;
  quiet.on_notice = {};
  quiet.tower = engine::open_tower(path, stored, file, quiet).tower;
  return while_unchanged(*file, [&] {
    return info_of(*file, engine::foreseen_sizing(file, quiet, open_draft(options)), quiet,
                   fingerprint_of(*file));
  });
}

std::shared_ptr<engine::Runtime> shared_runtime(uint64_t memory) {
  return std::make_shared<engine::Runtime>(memory);
}

std::string describe_devices() { return engine::describe_devices(); }
std::string describe_defaults(const SamplingOptions& sampling) {
  return text::describe_recommended(sampling);
}
std::vector<SamplingStep> sampling_steps_from(std::string_view names) {
  return text::parse_sampling_order(names);
}

}  // namespace norma

#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "norma/metadata.h"
#include "norma/model_options.h"
#include "norma/prefix_store.h"
#include "norma/results.h"
#include "norma/tokenizer.h"

namespace norma {

/// A text to continue, its tokens, a conversation to reply to, or one that Model::render() has prepared.
using Prompt = std::variant<std::string, std::vector<Token>, chat::Request, chat::Prompt>;

/// A prompt as the model will read it.
struct PreparedPrompt {
  std::vector<Token> tokens;
  std::optional<chat::Prompt> chat = {};  ///< For a conversation. It has the same tokens.
  int truncated_tokens = 0;
  int context = 0;      ///< The model's, or that of the options.
  int most_tokens = 0;  ///< A longer prompt would leave no room for the output that is wanted.
};

/// Ways to watch and stop a call. Any may be empty. They run on the calling thread, only during the call, and
/// may use the Model. An exception from one cancels the work and reaches the caller.
struct Callbacks {
  /// Each piece of the first completion's content as it comes, in whole characters.
  std::function<void(std::string_view text)> on_text = {};
  /// Every event, with the place of its prompt in the call's list.
  std::function<void(size_t prompt, const Event& event)> on_event = {};
  ProgressCallback on_progress = {};
  /// Lines that say what was chosen and how fast it ran. None holds a prompt or an answer.
  std::function<void(std::string_view line)> on_log = {};
  /// Asked as the work goes on. Once it is true, the call throws Interrupted.
  std::function<bool()> is_cancelled = {};
};

/// A request's events, for one thread at a time to wait for. It keeps its Model loaded, and destroying it
/// cancels the request.
class NORMA_EXPORT Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  /// Empty once the last event has been taken, or if none came within `patience`.
  std::optional<Event> next(std::optional<Seconds> patience = {});
  bool is_over() const;

  /// The work stops within one batch. Events may come until the last one does.
  void cancel();

 private:
  friend class Model;
  struct Parts;

  explicit Stream(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

/// A loaded model, with the threads that run it. Copies share it, and the last one unloads it.
///
/// Any number of threads may call it at once. Their work is batched together, and no result depends on what
/// else is running. Whatever is wrong with a file or a request throws an Error, and the Model stays usable.
///
///     const norma::Model model("model.gguf");
///     std::cout << model.chat({.messages = {{"user", "Hello"}}}, {.max_tokens = 100}).text();
class NORMA_EXPORT Model {
 public:
  explicit Model(const std::filesystem::path& path, const ModelOptions& options = {},
                 const Callbacks& callbacks = {});

  // With no moves, so that no Model is ever empty.
  Model(const Model&) = default;
  Model& operator=(const Model&) = default;

  const ModelInfo& info() const;
  /// With the overrides.
  const Metadata& metadata() const;
  Statistics statistics() const;

  /// Throws if a file that the model still reads has changed. Every call then fails, until it is loaded
  /// again.
  void check_files() const;

  /// What a call with these options samples by: the file's defaults fill in what was not given.
  SamplingOptions sampling(const SamplingOptions& options = SamplingOptions()) const;

  // These three throw if the model has no vocabulary.
  const Tokenizer& tokenizer() const;
  /// The Jinja in use.
  std::string_view chat_template() const;
  chat::Prompt render(const chat::Request& conversation) const;

  /// A text to continue, with an image in place of each "<__media__>", or else of each mark that the model's
  /// template writes for one. The result has no `reply`, and is never truncated.
  chat::Prompt render(std::string_view text, std::span<const Image> images) const;

  /// Tokenizes or renders a prompt, and truncates it if the options say so. It may still be too long.
  PreparedPrompt prepare(const Prompt& prompt, const GenerateOptions& options = {}) const;

  // Calls that wait for their result, and for room in the queue.

  Result complete(const Prompt& prompt, const GenerateOptions& options = {},
                  const Callbacks& callbacks = {}) const;

  Result chat(const chat::Request& conversation, const GenerateOptions& options = {},
              const Callbacks& callbacks = {}) const {
    return complete(conversation, options, callbacks);
  }

  /// Runs any number of prompts, several at a time. Each result is what complete() gives with the same seed.
  /// A prompt that is too long is refused before any runs.
  std::vector<Result> complete_all(const std::vector<Prompt>& prompts, const GenerateOptions& options = {},
                                   const Callbacks& callbacks = {}) const;

  Logits logits(const Prompt& prompt, const Callbacks& callbacks = {}) const;

  // Calls that wait for their result, or throw QueueFull. A text that is too long is refused before any runs.

  Embeddings embed(const EmbeddingRequest& request, const Callbacks& callbacks = {}) const;
  Ranking rerank(const RerankRequest& request, const Callbacks& callbacks = {}) const;

  /// Throws what embed() would for these inputs, at the cost of tokenizing them.
  void check(const EmbeddingRequest& request) const;

  // Calls that return at once, or throw QueueFull.

  Stream stream(const Prompt& prompt, const GenerateOptions& options = {}) const;

  /// The listener gets exactly one last event. It runs on the model's own thread, so a call that waits
  /// for the Model throws there. An exception from it is dropped.
  Ticket submit(const Prompt& prompt, const GenerateOptions& options, Listener listener) const;

 private:
  class Parts;

  std::shared_ptr<Parts> parts_;
};

/// What info() would be on the CPU, but for `dimensions`. It reads the file's header and next to no weights.
NORMA_EXPORT ModelInfo preview(const std::filesystem::path& path, const ModelOptions& options = {});

/// A line for each device: what it is, or why it cannot be used.
NORMA_EXPORT std::string describe_devices();

/// Reads llama.cpp's names with ';' between, such as "top_k;temperature".
NORMA_EXPORT std::vector<SamplingStep> sampling_steps_from(std::string_view names);

}  // namespace norma

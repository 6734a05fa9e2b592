#include "engine/engine.h"

#include <climits>
#include <cmath>
#include <condition_variable>
#include <list>
#include <set>
#include <thread>

#include "base/os/machine.h"
#include "base/os/threads.h"
#include "engine/embedding/embedder.h"
#include "engine/generation/scheduler.h"
#include "engine/images/image_encoder.h"
#include "engine/loading/adapter_switch.h"
#include "engine/loading/fit.h"
#include "engine/speculation/drafting.h"
#include "quant/finite.h"

namespace norma::engine {
namespace {

std::optional<text::Tokenizer> tokenizer_of(const gguf::File& file) {
  if (!text::Tokenizer::present_in(file.metadata())) return std::nullopt;
  return text::Tokenizer(file.metadata());
}

GrammarLimits grammar_limits(const ModelRunner& model, const RequestMemory& memory) {
  constexpr uint64_t most_bytes = 128 << 20;
  constexpr Allowance::Rate least;
  const plan::BackendOptions& sizes = model.options();
  // A step takes about as long as reading 2 b of weights, so this is a sixteenth of a batch's time.
  const uint64_t steps = model.is_on_gpu() ? 0 : plan::footprint(model.plan(), sizes).weights / 32'000;
  return {.slow_lane = std::make_shared<SlowLane>(std::max(0, os::usable_processors() - sizes.threads)),
          .allowance = {std::max(least.per_batch, steps), std::max(least.most, 8 * steps)},
          .compiled_bytes = std::min(memory.grammars, most_bytes),
          .learned_bytes = std::clamp<uint64_t>(memory.masks / 2 / sizes.sequences, 1 << 20,
                                                grammar::Matcher::learned_bytes_limit),
          .slow_mask_bytes = std::min(memory.masks / 2, most_bytes)};
}

SchedulerOptions scheduler_options(DraftedModel& models, const LoadOptions& options,
                                   const RequestMemory& memory) {
  const ModelRunner& model = models.model();
  model.expect_logits();
  return {.sizes = model.options(),
          .footprint = plan::footprint(model.plan(), model.options()),
          .vocabulary_size = model.vocabulary_size(),
          .cached_prefixes = options.cached_prefixes,
          .cache_bytes = cache_bytes_for(options),
          .grammars = grammar_limits(model, memory),
          .original_context = plan::original_context(model.plan()),
          .is_prefix_lm = model.plan().is_prefix_lm,
          .image_width = options.tower ? options.tower->width() : 0,
          .store = options.prefix_store,
          .has_spare_processor = model.options().threads < os::usable_processors(),
          .identity =
              fmt::format("{} {} {} {} {}", model.runtime()->cpu().name(), model.plan().context,
                          int(model.options().key_type), int(model.options().value_type), options.identity),
          .head = models.head_cache()};
}

/// Gives the request a scale for each adapter that can be switched, and keeps what it computes from requests
/// with other scales.
void settle_adapters(Request& request, std::span<const Adapter> switchable) {
  std::vector<float>& scales = request.adapter_scales;
  if (scales.empty()) std::ranges::transform(switchable, std::back_inserter(scales), &Adapter::scale);
  if (scales.size() != switchable.size())
    fail("{} adapters are given scales, but the model can switch {}", scales.size(), switchable.size());
  for (const float scale : scales) {
    if (!std::isfinite(scale)) fail("an adapter's scale is {}", scale);
    request.scope += fmt::format(" {}", scale);
  }
}

/// Within a handler, ends a request with that exception. Its listener hears nothing more.
void abandon(Job& job, const char* message) noexcept {
  job.cancelled = true;
  try {
    if (const Listener listener = std::exchange(job.listener, {})) listener(Failed{message});
  } catch (...) {  // NOLINT(bugprone-empty-catch): there is nobody left to tell.
  }
}

/// A listener that throws, if only for want of memory, ends its own request and no other.
void tell(Job& job, Event event) noexcept {
  try {
    if (job.listener) job.listener(std::move(event));
  } catch (const std::exception& error) {
    abandon(job, error.what());
  } catch (...) {
    abandon(job, "the listener threw an exception");
  }
}

Seconds steady_time() { return std::chrono::steady_clock::now().time_since_epoch(); }

}  // namespace

class Engine::Worker {
 public:
  Worker(std::shared_ptr<const gguf::File> file, const LoadOptions& options,
         const std::shared_ptr<const gguf::File>& draft, const RequestMemory& memory)
      : images_(options.tower ? std::make_unique<ImageEncoder>(options) : nullptr),
        models_({std::move(file), options, draft}, options),
        speculates_(options.speculate),
        switchable_(switches_adapters(model_.plan(), options) ? options.adapters : std::vector<Adapter>()),
        options_(scheduler_options(models_, options, memory)),
        inputs_(model_.vocabulary_size(), model_.options().context, tokenizer_of(model_.file()),
                options_.grammars, {images_.get(), model_.plan().sees_images_whole}),
        scheduler_(new_scheduler()),
        capacity_(size_t{0} + options.max_waiting + model_.options().sequences),
        statistics_(scheduler_->statistics()),
        thread_([this](const std::stop_token& stop) { os::with_deep_stack([&] { work(stop); }); }) {}

  const ModelRunner& model() const { return model_; }
  const DraftedModel& models() const { return models_; }
  std::span<const Adapter> switchable_adapters() const { return switchable_; }
  const InputProcessor& inputs() const { return inputs_; }
  const ImageEncoder* images() const { return images_.get(); }
  bool is_this_thread() const { return std::this_thread::get_id() == worker_; }

  void submit(const std::shared_ptr<Job>& job) {
    const std::scoped_lock lock(mutex_);
    if (unfinished_.size() >= capacity_) throw QueueFull("too many requests are waiting");
    std::list arrival{job};  // Made first, so that a job is in both or in neither.
    unfinished_.insert(job);
    inbox_.splice(inbox_.end(), arrival);
    arrival_.notify_one();
  }

  Statistics statistics() const {
    const std::scoped_lock lock(mutex_);
    Statistics now = statistics_;
    now.waiting += static_cast<int>(inbox_.size());
    return now;
  }

 private:
  std::unique_ptr<Speculator> new_speculator() {
    const bool has_text = text::Tokenizer::present_in(model_.file().metadata());
    return std::make_unique<Speculator>(
        SpeculatorOptions{steady_time, has_text ? Phrasebook(inputs_.tokenizer()) : Phrasebook(),
                          models_.new_drafter(steady_time)});
  }

  std::unique_ptr<Scheduler> new_scheduler() {
    return std::make_unique<Scheduler>(model_.backend(), options_, speculates_ ? new_speculator() : nullptr);
  }

  void work(const std::stop_token& stop) {
    worker_ = std::this_thread::get_id();
    std::unique_lock lock(mutex_);
    const auto has_work = [this] { return !unfinished_.empty() || (scheduler_ && scheduler_->is_storing()); };
    while (arrival_.wait(lock, stop, has_work)) {
      if (stop.stop_requested()) {
        for (const std::shared_ptr<Job>& job : unfinished_) job->cancelled = true;
      }
      lock.unlock();
      try {
        step();
      } catch (const std::exception& error) {
        fail_all(error);
      }
      lock.lock();
    }
  }

  void step() {
    take_arrivals();
    std::vector<Notice> notices = scheduler_->step();
    for (Notice& notice : notices) name_any_damage(notice.event);
    deliver(std::move(notices));
  }

  /// If the scheduler itself runs out of memory, its requests fail, and later ones get a new scheduler.
  void fail_all(const std::exception& error) {
    scheduler_.reset();
    std::unique_lock lock(mutex_);
    statistics_.running = statistics_.waiting = statistics_.pages_in_use = statistics_.pages_cached = 0;
    std::set<std::shared_ptr<Job>> jobs = std::exchange(unfinished_, {});
    for (const std::shared_ptr<Job>& later : inbox_) unfinished_.insert(jobs.extract(later));
    lock.unlock();
    for (const std::shared_ptr<Job>& job : jobs) abandon(*job, error.what());
  }

  /// Loading does not read every weight. The rest are read at the first sign of damage.
  void name_any_damage(Event& event) {
    auto* failed = std::get_if<Failed>(&event);
    if (failed == nullptr || !failed->cause) return;
    try {
      std::rethrow_exception(failed->cause);
    } catch (const text::NotFinite&) {
      if (diagnosis_.empty()) diagnosis_ = quant::explained(text::not_finite, model_.file());
      failed->message = diagnosis_;
      failed->cause = std::make_exception_ptr(Error(diagnosis_));
    } catch (...) {
      return;
    }
  }

  void take_arrivals() {
    const std::scoped_lock lock(mutex_);
    if (inbox_.empty()) return;
    std::list<std::shared_ptr<Job>> arrivals =
        std::exchange(inbox_, {});  // A failure from here on is theirs too.
    if (!scheduler_) scheduler_ = new_scheduler();
    for (std::shared_ptr<Job>& job : arrivals) scheduler_->submit(std::move(job));
    statistics_ = scheduler_->statistics();
  }

  /// The counts come first, so that a listener sees its own request in them.
  void deliver(std::vector<Notice> notices) {
    {
      const std::scoped_lock lock(mutex_);
      statistics_ = scheduler_->statistics();
      for (const Notice& notice : notices) {
        if (is_last(notice.event)) unfinished_.erase(notice.job);
      }
    }
    for (Notice& notice : notices) tell(*notice.job, std::move(notice.event));
  }

  std::unique_ptr<ImageEncoder> images_;  // First, so that the model's cache leaves room for the tower.
  DraftedModel models_;
  ModelRunner& model_ = models_.model();
  bool speculates_;
  std::vector<Adapter> switchable_;
  SchedulerOptions options_;
  InputProcessor inputs_;
  std::unique_ptr<Scheduler> scheduler_;
  size_t capacity_;
  std::string diagnosis_;

  mutable std::mutex mutex_;  // For the next four.
  std::condition_variable_any arrival_;
  std::list<std::shared_ptr<Job>> inbox_;
  std::set<std::shared_ptr<Job>> unfinished_;
  Statistics statistics_;

  std::atomic<std::thread::id> worker_;
  std::jthread thread_;
};

Sizing foreseen_sizing(std::shared_ptr<const gguf::File> file, LoadOptions options,
                       std::shared_ptr<const gguf::File> draft) {
  const Purpose purpose = purpose_of(*file, options.task, options.pooling);
  const std::optional<uint64_t> budget = options.runtime ? options.runtime->budget() : std::nullopt;
  const uint64_t memory = budget.value_or(os::usable_memory());
  const auto sizing_of = [&](const plan::Plan& plan, const LoadOptions& own) {
    const plan::BackendOptions sizes = fitted_options(plan, own, memory);
    return Sizing{purpose.task, plan.vocabulary_size, sizes,
                  memory_needed(plan, sizes, own) + memory_for_images(own)};
  };
  if (purpose.task != Task::Generate)
    return sizing_of(embedder_plan(purpose, std::move(file), options), options);
  const DraftedPlan plans(std::move(file), options, std::move(draft));
  Sizing sizing = sizing_of(plans.model, plans.beside_drafter(options));
  sizing.memory += plans.drafter_memory(sizing.sizes, options, memory);
  return sizing;
}

Engine::Engine(std::shared_ptr<const gguf::File> file, const LoadOptions& options,
               const std::shared_ptr<const gguf::File>& draft) {
  check_size(options.max_waiting, 0, INT_MAX, "number of requests that may wait");
  const Purpose purpose = purpose_of(*file, options.task, options.pooling);
  if (purpose.task == Task::Generate) {
    LoadOptions shared = options;
    if (!shared.runtime) shared.runtime = std::make_shared<Runtime>();
    worker_ = std::make_unique<Worker>(std::move(file), shared, draft, RequestMemory());
  } else {
    embedder_ = std::make_unique<Embedder>(std::move(file), options, purpose);
  }
}

Engine::~Engine() = default;

const ModelRunner& Engine::model() const { return worker_ ? worker_->model() : embedder_->model(); }

Sizing Engine::sizing(const LoadOptions& options) const {
  const uint64_t drafter = worker_ ? worker_->models().drafter_memory(options) : 0;
  return {task(), model().vocabulary_size(), model().options(),
          memory_needed(model().plan(), model().options(), options) + drafter + memory_for_images(options)};
}

const text::Tokenizer& Engine::tokenizer() const {
  return worker_ ? worker_->inputs().tokenizer() : embedder_->tokenizer();
}
std::optional<chat::ImageFormat> Engine::image_format() const {
  if (!worker_ || worker_->images() == nullptr) return std::nullopt;
  return worker_->images()->format(tokenizer());
}

Statistics Engine::statistics() const { return worker_ ? worker_->statistics() : embedder_->statistics(); }
Task Engine::task() const { return worker_ ? Task::Generate : embedder_->purpose().task; }
int Engine::dimensions() const { return task() == Task::Embed ? embedder_->width() : 0; }

void Engine::expect_task(Task task) const {
  if (task != this->task()) refuse_task(this->task(), task);
}

Embeddings Engine::embed(const EmbeddingRequest& request, const InputsDone& progress) {
  expect_task(Task::Embed);
  return embedder_->embed(request, progress);
}

void Engine::check(const EmbeddingRequest& request) const {
  expect_task(Task::Embed);
  embedder_->accept(request);
}

Ranking Engine::rerank(const RerankRequest& request, const InputsDone& progress) {
  expect_task(Task::Rerank);
  return embedder_->rerank(request, progress);
}

Ticket Engine::submit(Request request, Listener listener) {
  expect_task(Task::Generate);
  if (request.prompt_logprobs) model().expect_to_follow_text();
  settle_adapters(request, worker_->switchable_adapters());
  const std::shared_ptr<Job> job = worker_->inputs().accept(std::move(request), !worker_->is_this_thread());
  job->listener = std::move(listener);
  Ticket ticket([weak = std::weak_ptr(job)] {
    if (const std::shared_ptr<Job> alive = weak.lock()) alive->cancelled = true;
  });
  worker_->submit(job);
  return ticket;
}

}  // namespace norma::engine

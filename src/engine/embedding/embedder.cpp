#include "engine/embedding/embedder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "models/architecture.h"
#include "models/pooled_heads.h"
#include "quant/finite.h"

namespace norma::engine {
namespace {

/// Each has pages and any recurrent state of its own.
constexpr int decoder_texts_in_a_batch = 32;
constexpr int texts_in_head = 64;

/// The length that the model was tuned for, which may be less than it has positions. 0 if it states none.
int tuned_length(const gguf::Metadata& metadata) {
  const auto architecture = metadata.get<std::string_view>("general.architecture");
  return metadata.get(fmt::format("{}.max_sequence_length", architecture), 0);
}

void check_encoder_scores(Task task, const plan::Plan& plan) {
  if (const int labels = plan.output_width(); task == Task::Rerank && labels != 1)
    fail("the model is a classifier with {} labels, but a reranker has one", labels);
  if (plan.file->find("cls.weight") == nullptr) {
    fail(
        "the file cannot give the model's scores: it lacks BERT's pooler, 'cls.weight', which llama.cpp's "
        "converter drops; convert the original checkpoint with 'norma convert' or -hf");
  }
}

ModelRunner model_for(Purpose purpose, std::shared_ptr<const gguf::File> file, LoadOptions options) {
  plan::Plan plan = embedder_plan(purpose, std::move(file), options);
  return {std::move(plan), options};
}

std::optional<plan::Plan> head_for(Task task, const ModelRunner& model) {
  const plan::Plan& plan = model.plan();
  if (task == Task::Embed) return models::describe_dense_modules(plan.file, plan.output_width());
  if (is_encoder(plan)) return std::nullopt;
  if (!model.file().metadata().contains(pair_template_key))
    fail("a decoder reranks only with a prompt, under key '{}'", pair_template_key);
  return models::describe_yes_or_no(plan.file, plan.output_width());
}

/// A score is read at an encoder's first token, or at a decoder's last.
Pooling pooling_for(Purpose purpose, const plan::Plan& plan) {
  if (purpose.task == Task::Embed) return purpose.pooling;
  return is_encoder(plan) ? Pooling::First : Pooling::Last;
}

int64_t tokens_in(const std::vector<FramedText>& texts) {
  return std::transform_reduce(texts.begin(), texts.end(), int64_t{0}, std::plus{},
                               [](const FramedText& text) { return std::ssize(text.tokens); });
}

std::vector<int> truncated_among(const std::vector<FramedText>& texts) {
  std::vector<int> places;
  for (int place = 0; place < std::ssize(texts); ++place) {
    if (texts[place].is_truncated) places.push_back(place);
  }
  return places;
}

/// A vector of zeros stays as it is.
void scale_to_unit_length(std::span<float> vector) {
  double squares = 0;
  for (const double value : vector) squares += value * value;
  const double factor = squares > 0 ? 1 / std::sqrt(squares) : 0;
  for (float& value : vector) value = static_cast<float>(value * factor);
}

}  // namespace

plan::Plan embedder_plan(Purpose purpose, std::shared_ptr<const gguf::File> file, LoadOptions& options) {
  options.switches_adapters = false;
  if (options.context == 0) options.context = tuned_length(file->metadata());
  const bool gives_scores = purpose.gives_logits || (purpose.task == Task::Rerank &&
                                                     is_encoder(models::describe(file, options.context)));
  plan::Plan plan =
      checked_plan(std::move(file), options, gives_scores ? plan::port::result : plan::port::hidden);
  if (gives_scores) check_encoder_scores(purpose.task, plan);

  options.sequences = is_encoder(plan) ? options.batch_size : decoder_texts_in_a_batch;
  if (is_encoder(plan)) options.batch_size = std::max(options.batch_size, plan.context);
  return plan;
}

Embedder::Embedder(std::shared_ptr<const gguf::File> file, const LoadOptions& options, Purpose purpose)
    : purpose_(purpose),
      model_(model_for(purpose, std::move(file), options)),
      width_(model_.plan().output_width()),
      framing_(model_.file().metadata(), model_.vocabulary_size(), model_.options().context),
      queue_(model_.backend(), {.sizes = model_.options(),
                                .batch_tokens = options.batch_size,
                                .is_encoder = is_encoder(model_.plan()),
                                .width = model_.plan().output_width(),
                                .pooling = pooling_for(purpose, model_.plan()),
                                .max_requests = size_t{0} + options.max_waiting + options.sequences}) {
  std::optional<plan::Plan> head =
      while_unchanged(model_.file(), [&] { return head_for(purpose.task, model_); });
  if (!head) return;
  width_ = head->output_width();
  head_ = model_.runtime()->cpu().compile(*std::move(head),
                                          {.threads = model_.options().threads, .batch_size = texts_in_head});
}

std::vector<float> Embedder::through_head(std::vector<float> pooled) {
  if (!head_) return pooled;
  const size_t width = model_.plan().output_width();
  std::vector<float> rows;
  for (size_t first = 0; first < pooled.size(); first += texts_in_head * width) {
    const int count = static_cast<int>(std::min<size_t>(texts_in_head, (pooled.size() - first) / width));
    const plan::InputRows input{&pooled[first], count};
    const plan::Span span{.wanted = count, .inputs = {&input, 1}};
    const std::scoped_lock lock(head_mutex_);
    const std::span<const float> output = head_->run({&span, 1}).front();
    rows.insert(rows.end(), output.begin(), output.end());
  }
  return rows;
}

std::vector<float> Embedder::finite_rows(std::vector<FramedText> texts, const InputsDone& progress) {
  std::vector<float> rows = through_head(queue_.run(std::move(texts), progress));
  const auto bad = std::ranges::find_if(rows, [](float value) { return !std::isfinite(value); });
  if (bad == rows.end()) return rows;
  std::call_once(searched_for_damage_, [this] { damage_ = quant::explained("", model_.file()); });
  fail("the model's output for input {} is not finite{}", (bad - rows.begin()) / width(), damage_);
}

std::vector<FramedText> Embedder::accept(const EmbeddingRequest& request) const {
  check_size(request.dimensions.value_or(width()), 1, width(), "number of dimensions");
  return framing_.frame(request);
}

Embeddings Embedder::embed(const EmbeddingRequest& request, const InputsDone& progress) {
  std::vector<FramedText> texts = accept(request);
  Embeddings result{.dimensions = request.dimensions.value_or(width()),
                    .tokens = tokens_in(texts),
                    .truncated = truncated_among(texts)};
  result.values = finite_rows(std::move(texts), progress);

  const size_t size = result.dimensions;
  for (size_t input = 0; input < request.inputs.size(); ++input) {
    float* vector = &result.values[input * size];
    std::memmove(vector, &result.values[input * width()], size * sizeof(float));
    if (request.normalize && !purpose_.gives_logits) scale_to_unit_length({vector, size});
  }
  result.values.resize(request.inputs.size() * size);
  return result;
}

Ranking Embedder::rerank(const RerankRequest& request, const InputsDone& progress) {
  std::vector<FramedText> texts = framing_.frame(request);
  Ranking result{.order = std::vector<int>(texts.size()),
                 .tokens = tokens_in(texts),
                 .truncated = truncated_among(texts)};
  result.scores = finite_rows(std::move(texts), progress);
  std::iota(result.order.begin(), result.order.end(), 0);
  std::ranges::stable_sort(result.order, std::greater{},
                           [&](int document) { return result.scores[document]; });
  return result;
}

}  // namespace norma::engine

#include "engine/engine.h"
#include "engine/speculation/drafting.h"
#include "rig.h"
#include "support/architectures.h"
#include "support/draft_heads.h"
#include "support/events.h"

namespace norma::engine {
namespace {

/// Tells what a drafter says after each text, and then gives the true logits so that guesses are right.
class Informer final : public Drafter {
 public:
  using Truth = std::function<std::vector<float>(std::span<const Token>)>;
  using Said = std::vector<std::pair<std::vector<Token>, std::vector<float>>>;

  Informer(std::unique_ptr<Drafter> inner, Truth truth, Said& said)
      : inner_(std::move(inner)), truth_(std::move(truth)), said_(said) {}

  void begin(int slot) override { inner_->begin(slot); }
  void observe(const Text& text, std::span<const float> features, int position) override {
    inner_->observe(text, features, position);
  }
  void settle(const Text& text) override { inner_->settle(text); }
  Seconds step_time() const override { return {}; }

  std::span<const float> follow(const Text& text, int /*ahead*/) override {
    text_.assign(text.tokens.begin(), text.tokens.end());
    const std::span<const float> logits = inner_->follow(text, 2);
    if (!logits.empty()) said_.push_back({text_, {logits.begin(), logits.end()}});
    return logits_ = truth_(text_);
  }

  std::span<const float> look_ahead(Token token) override {
    inner_->look_ahead(token);
    text_.push_back(token);
    return logits_ = truth_(text_);
  }

 private:
  std::unique_ptr<Drafter> inner_;
  Truth truth_;
  Said& said_;
  std::vector<Token> text_;
  std::vector<float> logits_;
};

Seconds stopped() { return {}; }

class WithHead : public ::testing::TestWithParam<std::string> {
 protected:
  static LoadOptions options_for(int sequences) {
    return ModelOptions{.threads = 1,
                        .context = 192,
                        .batch_size = 48,
                        .sequences = sequences,
                        .key_type = CacheType::F32,
                        .value_type = CacheType::F32,
                        .backend = BackendKind::Cpu};
  }

  DraftedModel loaded(const LoadOptions& options) const {
    return {{fixture.model_file, options, fixture.head_file}, options};
  }

  /// The model reads all but the last token from the start, on pages that nothing else has used.
  static std::vector<float> fresh_logits(DraftedModel& models, std::span<const Token> tokens, int ahead,
                                         std::span<const Token> guesses = {}) {
    const std::unique_ptr<Drafter> drafter = models.new_drafter(stopped);
    ModelRunner& model = models.model();
    PagePool pool(model.backend(), plan::footprint(model.plan(), model.options()), model.options().pages);
    Prefix prefix(pool, {});
    prefix.reserve(model.options().context);
    const Drafter::Text text{0, prefix, tokens};
    for (auto rest = tokens.first(tokens.size() - 1); !rest.empty();) {
      const auto chunk = rest.first(std::min<size_t>(rest.size(), 48));
      const plan::Span span{0, prefix.pages(), prefix.size(), chunk, 0};
      const std::span<const float> features = model.run({&span, 1}).back();
      prefix.append(chunk);
      drafter->observe(text, features, span.position);
      rest = rest.subspan(chunk.size());
    }
    std::vector<float> rows;
    std::ranges::copy(drafter->follow(text, ahead), std::back_inserter(rows));
    for (const Token guess : guesses) std::ranges::copy(drafter->look_ahead(guess), std::back_inserter(rows));
    std::ranges::replace(rows, std::numeric_limits<float>::lowest(), -INFINITY);
    return rows;
  }

  /// Every step takes as long, so guesses are free.
  static Scheduler informing(DraftedModel& models, const Informer::Truth& truth, Informer::Said& said) {
    ModelRunner& model = models.model();
    return Scheduler(model.backend(),
                     {.sizes = model.options(),
                      .footprint = plan::footprint(model.plan(), model.options()),
                      .vocabulary_size = model.vocabulary_size(),
                      .cached_prefixes = 4,
                      .cache_bytes = UINT64_MAX,
                      .head = models.head_cache()},
                     std::make_unique<Speculator>(SpeculatorOptions{
                         .now = [ticks = 0]() mutable { return Seconds(++ticks); },
                         .drafter = std::make_unique<Informer>(models.new_drafter(stopped), truth, said)}));
  }

  testing::HeadFixture fixture{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Speculation, WithHead,
                         ::testing::Values("mtp-qwen35", "mtp-deepseek2", "eagle3-listed-tokens",
                                           "gemma4-assistant", "dflash", "dflash-causal"),
                         testing::test_name);

TEST_P(WithHead, TheDrafterGivesLibllamasLogits) {
  DraftedModel models = loaded(options_for(1));
  const size_t vocabulary = models.model().vocabulary_size();
  const std::span<const Token> tokens = fixture.tokens;
  const size_t known = tokens.size() - testing::HeadFixture::ahead + 1;
  const auto expected =
      std::span(fixture.logits).subspan(vocabulary * (GetParam().starts_with("dflash") ? 1 : known - 2));
  const auto rows = static_cast<int>(expected.size() / vocabulary);
  // A block reads no guess, so any will do.
  const std::vector<float> found = fresh_logits(models, tokens.first(known), rows, tokens.last(rows - 1));
  EXPECT_LT(testing::largest_difference(found, expected), 1e-4);
}

TEST_P(WithHead, ItFollowsTreesAndReusedPrefixesInACrowd) {
  DraftedModel models = loaded(options_for(2));
  DraftedModel fresh = loaded(options_for(1));
  ModelRunner& model = models.model();
  const std::vector<int> pages = {0, 1, 2};
  const auto truth = [&](std::span<const Token> tokens) {
    std::span<const float> logits;
    for (size_t at = 0; at < tokens.size(); at += 48) {
      const plan::Span span{0, pages, static_cast<int>(at),
                            tokens.subspan(at, std::min<size_t>(48, tokens.size() - at)), 1};
      logits = fresh.model().run({&span, 1}).front();
    }
    return std::vector(logits.begin(), logits.end());
  };
  Informer::Said said;
  Scheduler scheduler = informing(models, truth, said);
  const InputProcessor inputs(model.vocabulary_size(), model.options().context, {});

  std::vector<Request> requests = {request_for(random_tokens(50, 1), 24),
                                   request_for(random_tokens(9, 2), 24)};
  for (int turn = 0; turn < 2; ++turn) {
    std::map<std::shared_ptr<Job>, Outcome> outcomes;
    for (Request& request : requests) {
      request.sampling = {.top_k = 3, .temperature = 5};
      scheduler.submit(inputs.accept(request));
    }
    while (!scheduler.is_idle()) {
      for (const Notice& notice : scheduler.step()) outcomes[notice.job].add(notice.event);
    }
    requests.clear();
    for (const auto& [job, outcome] : outcomes) {
      EXPECT_EQ(outcome.outputs, expected_from(job->request, model.options().context, truth).outputs);
      EXPECT_EQ(outcome.done().cached_tokens > 0, turn > 0);
      requests.push_back(
          request_for(joined(joined(job->request.prompt, outcome.outputs[0].tokens), {3, 4}), 12));
    }
  }
  EXPECT_GT(scheduler.statistics().accepted_tokens, 20);

  ASSERT_GT(said.size(), 8);
  for (auto& [tokens, logits] : said) {
    std::ranges::replace(logits, std::numeric_limits<float>::lowest(), -INFINITY);
    EXPECT_EQ(testing::largest_difference(logits, fresh_logits(fresh, tokens, 2)), 0) << tokens.size();
  }
}

TEST_P(WithHead, ItLeavesNoKeyOfAnotherScopeInASharedPrompt) {
  const auto said_after = [&](unsigned other_text) {
    DraftedModel models = loaded(options_for(2));
    fresh_logits(models, random_tokens(60, other_text), 2);  // As on a GPU, its keys stay on the first page.
    Informer::Said said;
    Scheduler scheduler = informing(models, [&](auto) { return std::vector<float>(12); }, said);
    Request request = request_for(random_tokens(20, 1), 8);
    request.completions = 2;
    scheduler.submit(InputProcessor(models.model().vocabulary_size(), 192, {}).accept(request));
    while (!scheduler.is_idle()) scheduler.step();
    EXPECT_FALSE(said.empty());
    return said;
  };
  EXPECT_EQ(said_after(2), said_after(3));
}

TEST_P(WithHead, ItWorksWithoutMapping) {
  const auto first_logits = [&](bool maps) {
    fixture = testing::HeadFixture(GetParam());
    LoadOptions options = options_for(1);
    options.mmap = maps;
    DraftedModel models = loaded(options);
    return fresh_logits(models, fixture.tokens, 2);
  };
  EXPECT_EQ(first_logits(false), first_logits(true));
}

TEST(Speculation, AModelsOwnHeadIsUsedUnlessItIsSwitchedOff) {
  const testing::HeadFixture fixture("mtp-qwen35");
  LoadOptions options =
      ModelOptions{.threads = 1, .context = 64, .sequences = 1, .backend = BackendKind::Cpu};
  const auto memory = [&] {
    const uint64_t foreseen = foreseen_sizing(fixture.model_file, options, nullptr).memory;
    EXPECT_EQ(Engine(fixture.model_file, options).sizing(options).memory, foreseen);
    return foreseen;
  };
  EXPECT_TRUE(DraftedPlan(fixture.model_file, options, nullptr).head);
  const uint64_t with_head = memory();
  options.speculate = false;
  EXPECT_FALSE(DraftedPlan(fixture.model_file, options, nullptr).head);
  EXPECT_GT(with_head, memory());
}

}  // namespace
}  // namespace norma::engine

// Runs models on the tuning prompts by a simulated clock, so that a change to the guessing shows with no
// noise. It prints the gain and what each source adds, and then the judge's weights fitted to all that came.
//
//   simulate_speculation ROW_COST WEIGHTS.inc MODEL[,DRAFT] PROMPTS [MODEL[,DRAFT] PROMPTS]...
//
// A step costs 1, and ROW_COST more for each row after its first. A line of PROMPTS is a prompt's tokens, as
// `python -m tools.speculation.prompts` writes them.

#include <fmt/format.h>
#include <fmt/os.h>

#include <fstream>
#include <random>
#include <sstream>

#include "engine/generation/scheduler.h"
#include "engine/loading/overrides.h"
#include "engine/speculation/drafting.h"

namespace norma::engine {
namespace {

struct Outcome {
  Ballot ballot;
  Token next;
};

/// Adds each decoding step's cost to a clock.
class Costed final : public plan::Backend {
 public:
  Costed(Backend& inner, double row_cost) : inner_(inner), row_cost_(row_cost) {}

  plan::Outputs run(std::span<const plan::Span> batch) override {
    if (batch.front().wanted == batch.front().size())
      clock += Seconds(1 + row_cost_ * (batch.front().size() - 1));
    return inner_.run(batch);
  }
  bool takes_trees() const override { return inner_.takes_trees(); }
  void keep(std::span<const int> last) override { inner_.keep(last); }
  void copy_page(int from, int to) override { inner_.copy_page(from, to); }
  void release_page(int page, plan::PagePart part) override { inner_.release_page(page, part); }
  void save_state(int sequence, std::vector<float>& state) const override {
    inner_.save_state(sequence, state);
  }
  void restore_state(int sequence, std::span<const float> state) override {
    inner_.restore_state(sequence, state);
  }

  Seconds clock{};

 private:
  Backend& inner_;
  double row_cost_;
};

/// Every other prompt is sampled. One in four starts with nothing learned.
void simulate(const std::string& files, const char* prompts, double row_cost,
              std::vector<Outcome>& outcomes) {
  constexpr double drafter_cost = 0.08;
  const size_t comma = files.find(',');
  const LoadOptions options({.context = 1024, .sequences = 1});
  DraftedModel models({open_model(files.substr(0, comma), {}), options,
                       comma == files.npos ? nullptr : open_model(files.substr(comma + 1), {})},
                      options);
  ModelRunner& model = models.model();
  const text::Tokenizer tokenizer(model.file().metadata());
  Costed backend(model.backend(), row_cost);
  // A drafter reads its clock before and after each token.
  const Stopwatch drafting = [&backend] { return backend.clock += Seconds(drafter_cost / 2); };
  const GrammarLimits grammars;
  const SchedulerOptions scheduling{.sizes = model.options(),
                                    .footprint = plan::footprint(model.plan(), model.options()),
                                    .vocabulary_size = model.vocabulary_size(),
                                    .cached_prefixes = 4,
                                    .cache_bytes = UINT64_MAX,
                                    .grammars = grammars,
                                    .head = models.head_cache()};
  Scheduler scheduler(backend, scheduling,
                      std::make_unique<Speculator>(SpeculatorOptions{
                          [&] { return backend.clock; }, Phrasebook(tokenizer), models.new_drafter(drafting),
                          [&](const Ballot& ballot, Token next) { outcomes.push_back({ballot, next}); }}));
  const InputProcessor inputs(model.vocabulary_size(), options.context, tokenizer);

  std::map<std::string, std::pair<double, Seconds>> totals;
  std::ifstream lines(prompts);
  uint64_t index = 0;
  for (std::string line; std::getline(lines, line); ++index) {
    std::istringstream numbers(line);
    Request request{{.max_tokens = 160}, {std::istream_iterator<Token>(numbers), {}}};
    const bool is_sampled = index % 2 == 1;
    request.sampling.temperature = is_sampled ? 0.8f : 0;
    request.sampling.seed = index;
    request.reuse_prefix = index % 8 >= 2;
    const std::shared_ptr<Job> job = inputs.accept(request);
    const Seconds start = backend.clock;
    for (scheduler.submit(job); !scheduler.is_idle();) scheduler.step();
    auto& [tokens, time] = totals[fmt::format("{}, {}", request.reuse_prefix ? "in one scope" : "alone",
                                              is_sampled ? "sampled" : "greedy")];
    tokens += job->totals.generated_tokens - 1;
    time += backend.clock - start;
  }
  fmt::print("{}\n", files);
  for (const auto& [kind, total] : totals)
    fmt::print("  {:<22}{:.2f}x\n", kind, total.first / total.second.count());
}

Judge fitted_to(std::vector<Outcome> outcomes) {
  Judge judge;
  std::mt19937 random(outcomes.size());
  for (const float rate : {0.03f, 0.02f, 0.01f, 0.005f, 0.002f, 0.001f}) {
    std::ranges::shuffle(outcomes, random);
    for (const auto& [ballot, next] : outcomes) judge.learn(ballot, next, rate);
  }
  return judge;
}

/// How often the judge's first choice is right, and one of its first three, if a source is left out.
void print_hits(std::vector<Outcome> outcomes, std::string_view name, int left_out) {
  for (Outcome& outcome : outcomes)
    std::erase_if(outcome.ballot.votes,
                  [=](const Ballot::Vote& vote) { return static_cast<int>(vote.source) == left_out; });
  const Judge judge = fitted_to(outcomes);
  std::array<double, 2> hits{};
  for (const auto& [ballot, next] : outcomes) {
    const std::vector<Hint> chances = judge.chances(ballot);
    const auto found = std::ranges::find(chances, next, &Hint::token);
    for (size_t i = 0; found != chances.end() && i < hits.size(); ++i)
      hits[i] +=
          found - chances.begin() < (i == 0 ? 1 : 3) ? 100.0 / static_cast<double>(outcomes.size()) : 0;
  }
  fmt::print("without {:<12}{:.1f}% first, {:.1f}% in three\n", name, hits[0], hits[1]);
}

void run(std::span<char*> arguments) {
  if (arguments.size() < 4 || arguments.size() % 2 != 0)
    fail("the arguments are ROW_COST WEIGHTS.inc MODEL[,DRAFT] PROMPTS...");
  std::vector<Outcome> outcomes;
  for (size_t i = 2; i < arguments.size(); i += 2)
    simulate(arguments[i], arguments[i + 1], std::stod(arguments[0]), outcomes);

  constexpr std::array<std::string_view, Ballot::sources + 1> names = {
      "after_one", "after_two", "after_three", "repetition", "phrase",
      "runner_up", "drafter",   "imitation",   "grammar",    "nothing"};
  for (int source = 0; source < std::ssize(names); ++source) print_hits(outcomes, names[source], source);

  auto table = fmt::output_file(arguments[1]);
  table.print("// Written by simulate_speculation: a Judge::Table.\n");
  const Judge judge = fitted_to(outcomes);
  for (const Judge::Weights& weights : judge.weights())
    table.print("{{{:.2f}f}},\n", fmt::join(weights, "f, "));
}

}  // namespace
}  // namespace norma::engine

int main(int count, char** arguments) try {
  norma::engine::run(std::span(arguments, count).subspan(1));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}

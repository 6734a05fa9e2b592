#include <gtest/gtest.h>

#include <random>

#include "backends/cpu/backend.h"
#include "support/architectures.h"
#include "support/fixtures.h"
#include "support/running.h"

namespace norma::testing {
namespace {

/// A sequence that goes on by random paths through random trees.
struct Climber {
  int sequence;
  std::vector<int> pages;
  std::vector<Token> text;
  std::vector<Token> tokens = {};
  std::vector<int> parents = {};

  plan::Span next_tree(std::minstd_rand& random, int vocabulary_size) {
    tokens.resize(2 + random() % 13);
    for (Token& token : tokens) token = static_cast<Token>(random() % vocabulary_size);
    parents.clear();
    for (int index = 1; index < std::ssize(tokens); ++index)
      parents.push_back(random() % 2 == 0 ? index - 1 : static_cast<int>(random() % index));
    return {.sequence = sequence,
            .pages = pages,
            .position = static_cast<int>(text.size()),
            .tokens = tokens,
            .wanted = static_cast<int>(tokens.size()),
            .parents = parents};
  }

  std::vector<Token> path_to(int index) const {
    std::vector<Token> path = {tokens[index]};
    while (index > 0) path.insert(path.begin(), tokens[index = parents[index - 1]]);
    return path;
  }
};

/// Each row of a tree must have the bits that its path has as a plain span, in a back end that never saw a
/// guess.
void expect_bits_of_plain_spans(const plan::Plan& plan, const plan::BackendOptions& options, int start,
                                int rounds) {
  cpu::Device device;
  const auto guessing = device.compile(plan, options);
  const auto plain = device.compile(plan, options);
  std::minstd_rand random(plan.size());
  std::vector<Climber> climbers;
  const auto run_plain = [](plan::Backend& backend, const Climber& climber, std::span<const Token> tokens) {
    const plan::Span span{climber.sequence, climber.pages, static_cast<int>(climber.text.size()), tokens, 1};
    return backend.run({&span, 1}).front();
  };
  for (int sequence = 0; sequence < 2; ++sequence) {
    Climber& climber = climbers.emplace_back(Climber{sequence, plan::pages_of(sequence, options), {}});
    std::vector<Token> prompt(start + sequence);
    for (Token& token : prompt) token = static_cast<Token>(random() % plan.vocabulary_size);
    for (plan::Backend* backend : {guessing.get(), plain.get()}) run_plain(*backend, climber, prompt);
    climber.text = prompt;
  }

  for (int round = 0; round < rounds; ++round) {
    std::vector<plan::Span> batch;
    std::vector<int> last;
    for (Climber& climber : climbers) {
      batch.push_back(climber.next_tree(random, plan.vocabulary_size));
      last.push_back(static_cast<int>(random() % climber.tokens.size()));
    }
    std::span<const float> rows = guessing->run(batch).front();
    guessing->keep(last);
    for (Climber& climber : climbers) {
      std::vector<float> state;
      plain->save_state(climber.sequence, state);
      for (int index = 0; index < std::ssize(climber.tokens); ++index) {
        const std::span<const float> expected = run_plain(*plain, climber, climber.path_to(index));
        ASSERT_EQ(largest_difference(rows.first(expected.size()), expected), 0)
            << "round " << round << ", row " << index;
        rows = rows.subspan(expected.size());
        plain->restore_state(climber.sequence, state);
      }
      const std::vector<Token> kept = climber.path_to(last[climber.sequence]);
      run_plain(*plain, climber, kept);
      climber.text.insert(climber.text.end(), kept.begin(), kept.end());
    }
  }
}

class Trees : public ::testing::TestWithParam<std::string> {};

TEST_P(Trees, EachRowHasTheBitsOfItsOwnPath) {
  const plan::Plan plan = Fixture(GetParam()).plan();
  const plan::BackendOptions options{.batch_size = 32, .context = 64, .sequences = 2, .pages = 2};
  if (cpu::compile(plan, options)->takes_trees()) expect_bits_of_plain_spans(plan, options, 9, 3);
}

INSTANTIATE_TEST_SUITE_P(, Trees, ::testing::ValuesIn(fixture_names()), test_name);

TEST(LongTrees, CrossPagesAndSegmentsInEveryCache) {
  for (const char* name : {"llama", "gemma3", "gemma4", "deepseek2", "qwen35", "nemotron_h"}) {
    const plan::Plan plan = models::describe(Fixture(name).file, 1024);
    for (const CacheType type : {CacheType::F16, CacheType::Q8_0, CacheType::Q4_0}) {
      const plan::BackendOptions options{.threads = type == CacheType::F16 ? 3 : 1,
                                         .batch_size = 512,
                                         .context = 1024,
                                         .sequences = 2,
                                         .pages = 32,
                                         .key_type = type,
                                         .value_type = type};
      ASSERT_TRUE(cpu::compile(plan, options)->takes_trees()) << name;
      SCOPED_TRACE(name);
      expect_bits_of_plain_spans(plan, options, 503, 8);
    }
  }
}

}  // namespace
}  // namespace norma::testing

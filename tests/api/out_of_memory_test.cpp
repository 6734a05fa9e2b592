// Memory runs out at each allocation of a call in turn, on whichever thread makes it.

#include <gtest/gtest.h>

#include <thread>

#include "norma/model.h"
#include "support/allocations.h"
#include "support/fixtures.h"

namespace norma {
namespace {

enum class Shortage { Brief, Lasting };

/// Lets that many allocations succeed, and refuses the next, or all from then on.
class Ration {
 public:
  Ration(int allocations, Shortage shortage) {
    left_ = allocations;
    lasts_ = shortage == Shortage::Lasting;
    testing::allocation_watcher = [] {
      if (const int left = left_--; left == 0 || (left < 0 && lasts_)) throw std::bad_alloc();
    };
  }
  Ration(const Ration&) = delete;
  Ration& operator=(const Ration&) = delete;
  ~Ration() { testing::allocation_watcher = nullptr; }

  static bool ran_out() { return left_ < 0; }

 private:
  static inline std::atomic<int> left_;
  static inline std::atomic<bool> lasts_;
};

/// `call` may throw bad_alloc, but must not hang, give another answer, or spoil the next call.
void starve(const char* fixture, auto call) {
  const Model model(testing::fixture_folder() / fixture, {.threads = 2, .context = 128, .sequences = 2});
  const auto expected = call(model);
  for (const Shortage shortage : {Shortage::Brief, Shortage::Lasting}) {
    int allocations = 0;
    do {
      std::optional<std::remove_const_t<decltype(expected)>> answer;
      try {
        const Ration ration(allocations++, shortage);
        answer = call(model);
      } catch (const std::bad_alloc&) {
        ASSERT_TRUE(Ration::ran_out());
      }
      while (model.statistics().running + model.statistics().waiting > 0) std::this_thread::yield();
      ASSERT_EQ(answer.value_or(expected), expected) << allocations;
      ASSERT_EQ(call(model), expected) << allocations;
    } while (Ration::ran_out());
    EXPECT_GT(allocations, 50);
  }
}

std::vector<Token> tokens_of(const Result& result) {
  std::vector<Token> tokens;
  for (const Output& output : result.outputs)
    tokens.insert(tokens.end(), output.tokens.begin(), output.tokens.end());
  return tokens;
}

class OutOfMemory : public ::testing::Test {
 protected:
  const Prompt prompt = std::vector<Token>{1, 2, 3, 1, 2};
  const GenerateOptions options{.max_tokens = 3, .sampling = {.seed = 1}, .completions = 2};
};

TEST_F(OutOfMemory, ACallFailsAndTheModelCarriesOn) {
  for (const char* fixture : {"llama.gguf", "qwen35.gguf"})
    starve(fixture, [&](const Model& model) { return tokens_of(model.complete(prompt, options)); });
}

/// The second request arrives while an allocation for the first is about to fail.
TEST_F(OutOfMemory, ALaterRequestIsSpared) {
  static const std::thread::id caller = std::this_thread::get_id();
  static std::atomic<int> left;
  const Model model(testing::fixture_folder() / "llama.gguf", {.threads = 1, .context = 128, .sequences = 2});
  const std::vector<Token> expected = tokens_of(model.complete(prompt, options));
  for (int allocations = 0; allocations < 12; ++allocations) {
    left = allocations;
    testing::allocation_watcher = [] {
      if (std::this_thread::get_id() == caller || left-- != 0) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      throw std::bad_alloc();
    };
    const Stream first = model.stream(prompt, options);
    while (left >= 0) std::this_thread::yield();
    testing::allocation_watcher = nullptr;
    EXPECT_EQ(tokens_of(model.complete(prompt, options)), expected) << allocations;
  }
}

TEST_F(OutOfMemory, AStreamStillEnds) {
  starve("llama.gguf", [&](const Model& model) {
    Result result;
    for (Stream stream = model.stream(prompt, options); !stream.is_over();) result.add(*stream.next());
    return tokens_of(result);
  });
}

}  // namespace
}  // namespace norma

#include <fstream>

#include "cpu/plans.h"
#include "gguf/writer.h"
#include "support/scratch.h"

namespace norma::testing {
namespace {

/// How much of a mapped file the system counts as resident in this process.
size_t resident_bytes(const std::filesystem::path& file) {
  std::ifstream maps("/proc/self/smaps");
  std::string word;
  while (maps >> word && !word.ends_with(file.filename().string())) continue;
  while (maps >> word && word != "Rss:") continue;
  size_t kibibytes = 0;
  EXPECT_TRUE(maps >> kibibytes);
  return kibibytes << 10;
}

TEST(Memory, ATableThatTheHeadSharesIsResidentOnce) {
  constexpr int width = 1024;
  constexpr int vocabulary = 4096;
  PlanMaker maker;
  plan::Matrix table = maker.random_matrix(gguf::TensorType::Q8_0, width, vocabulary);
  const Scratch scratch;
  const gguf::Tensor tensor{"table", table.type, {width, vocabulary}, {table.data, table.stride}};
  gguf::write_file(scratch / "shared-table.gguf", {}, {&tensor, 1});
  const auto file = std::make_shared<gguf::File>(scratch / "shared-table.gguf");
  table.data = file->find("table")->data.data();

  maker.add(plan::MatMul{table}, {maker.add(plan::Embed{table}, {}, width)}, vocabulary);
  plan::Plan plan = maker.plan();
  plan.file = file;
  std::vector<Token> tokens;
  for (Token token = 0; token < vocabulary; token += 65) tokens.push_back(token);
  plan::BackendOptions options{.threads = 2, .batch_size = 64, .context = 64, .sequences = 1, .pages = 1};
  const auto run = [&] { return in_chunks(*cpu::compile(plan, options), options, tokens, 64); };

  const std::vector<float> found = run();
  EXPECT_LT(resident_bytes(scratch / "shared-table.gguf"), table.stride / 10);
  options.weight_memory.packed = 0;
  EXPECT_EQ(largest_difference(found, run()), 0);
}

TEST(Memory, ATableOfNgramsStaysInTheFile) {
  constexpr int width = 160;
  constexpr int rows = 20000;
  PlanMaker maker;
  plan::Matrix table = maker.random_matrix(gguf::TensorType::Q8_0, width, rows);
  const Scratch scratch;
  const gguf::Tensor tensor{"table", table.type, {width, rows}, {table.data, table.stride}};
  gguf::write_file(scratch / "ngrams.gguf", {}, {&tensor, 1});
  const auto file = std::make_shared<gguf::File>(scratch / "ngrams.gguf");
  table.data = file->find("table")->data.data();

  maker.add(plan::EmbedNgrams{table, {{2, 0, 9973}, {4, 9973, 10007}}, {7919, 1ULL << 44 | 5, 31, 977}, 3},
            {}, 2 * width);
  plan::Plan plan = maker.plan();
  plan.file = file;
  std::vector<Token> tokens(64);
  for (int i = 0; i < std::ssize(tokens); ++i) tokens[i] = i * i % 23;
  const plan::BackendOptions options{
      .threads = 2, .batch_size = 64, .context = 64, .sequences = 1, .pages = 1};

  const std::vector<float> found = in_chunks(*cpu::compile(plan, options), options, tokens, 5);
  EXPECT_LT(resident_bytes(scratch / "ngrams.gguf"), table.stride / 10);
  EXPECT_EQ(largest_difference(found, in_chunks(*reference::compile(plan, options), options, tokens, 64)), 0);
}

}  // namespace
}  // namespace norma::testing

// Published vocabularies, against the ids that Hugging Face's tokenizers gave for the same strings.

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

#include "gguf/file.h"
#include "text/tokenizer.h"

namespace norma::text {
namespace {

std::vector<std::string> read_records(const std::string& path, std::string_view separator) {
  std::ifstream file(path, std::ios::binary);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  std::vector<std::string> records;
  for (size_t at = 0, end = 0; (end = text.find(separator, at)) != text.npos; at = end + separator.size()) {
    records.push_back(text.substr(at, end - at));
  }
  return records;
}

TEST(PublishedVocabularies, GiveTheExpectedIdsAndTheTextBack) {
  const char* data = std::getenv("NORMA_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "NORMA_TEST_DATA is not set";

  int checked = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(std::filesystem::path(data) / "vocabularies")) {
    if (entry.path().extension() != ".inp") continue;
    const std::string path = std::filesystem::path(entry.path()).replace_extension();
    SCOPED_TRACE(path);
    const gguf::File file(path);
    const Tokenizer tokenizer(file.metadata());
    const bool is_lossless = file.metadata().get<std::string_view>("tokenizer.ggml.model") != "bert";
    const auto texts = read_records(path + ".inp", "\n__ggml_vocab_test__\n");
    const auto lines = read_records(path + ".out", "\n");
    ASSERT_EQ(texts.size(), lines.size());
    for (size_t i = 0; i < texts.size(); ++i, ++checked) {
      std::istringstream line(lines[i]);
      const std::vector<Token> expected(std::istream_iterator<Token>(line), {});
      EXPECT_EQ(tokenizer.encode(texts[i], {.add_special = false, .parse_special = false}), expected)
          << texts[i];
      EXPECT_TRUE(!is_lossless || tokenizer.decode(expected) == texts[i]) << texts[i];
    }
  }
  EXPECT_GT(checked, 0);
}

}  // namespace
}  // namespace norma::text

#include <sstream>

#include "support/architectures.h"

namespace norma::testing {
namespace {

TEST(Registry, IsInOrderOfNameWithNoRepeats) {
  const std::vector<std::string> names = architecture_names();
  EXPECT_EQ(std::ranges::adjacent_find(names, std::greater_equal{}), names.end());
}

TEST(Registry, EveryFixtureIsNamedForItsArchitecture) {
  size_t count = 0;
  for (const std::string& architecture : architecture_names()) count += fixtures_of(architecture).size();
  EXPECT_EQ(count, fixture_names().size());
}

/// Such as "`gpt2` | 1 | L, T", from the first and the last two cells of each row under "## Architectures".
std::vector<std::string> documented_evidence() {
  const MappedFile page(std::filesystem::path(NORMA_TESTS_DIR) / "../docs/models.md");
  const size_t start = page.text().find("\n## Architectures");
  std::istringstream section{
      std::string(page.text().substr(start, page.text().find("\n## ", start + 1) - start))};
  std::vector<std::string> rows;
  for (std::string line; std::getline(section, line);) {
    if (!line.starts_with("| `")) continue;
    line = line.substr(2, line.size() - 4);
    rows.push_back(line.substr(0, line.find(" |")) + line.substr(line.rfind(" |", line.rfind(" |") - 1)));
  }
  return rows;
}

TEST(Registry, TheManualListsEveryArchitectureWithItsEvidence) {
  std::vector<std::string> rows;
  for (const std::string& name : architecture_names()) {
    const auto has = [&](const char* suffix) { return exists(fixture_folder() / (name + suffix)); };
    rows.push_back(fmt::format("`{}` | {} | {}{}", name, fixtures_of(name).size(),
                               has(".gelu-table.npy") ? "G" : "L", has(".transformers.npy") ? ", T" : ""));
  }
  EXPECT_EQ(documented_evidence(), rows);
}

}  // namespace
}  // namespace norma::testing

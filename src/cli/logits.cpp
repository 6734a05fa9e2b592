#include <charconv>

#include "base/output_file.h"
#include "base/printable.h"
#include "cli/commands.h"
#include "cli/lora_flags.h"
#include "cli/model_flags.h"
#include "cli/npy.h"
#include "engine/feed.h"
#include "gguf/shard.h"

namespace norma::cli {
namespace {

std::vector<Token> token_list(std::string_view text) {
  constexpr std::string_view separators = ", []\t\r\n";
  std::vector<Token> tokens;
  for (size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const std::string_view word = text.substr(at, text.find_first_of(separators, at) - at);
    const auto [end, error] = std::from_chars(word.begin(), word.end(), tokens.emplace_back());
    if (error != std::errc{} || end != word.end())
      fail("--tokens has '{}', which is not a token id", printable(word));
    at = text.find_first_not_of(separators, at + word.size());
  }
  if (tokens.empty()) fail("--tokens lists no token");
  return tokens;
}

}  // namespace

void logits_command(Flags& flags) {
  const ModelSource source(flags);
  std::string ids;
  std::string path;
  engine::ModelOptions options;
  flags.option("--tokens", ids, "Token ids, with commas between");
  flags.required();
  flags.option("-o,--output", path, "The .npy file to write: float32, with a row for each position");
  flags.required();
  add_model_options(flags, options);
  flags.parse();

  const std::vector<Token> tokens = token_list(ids);
  const std::filesystem::path model_path = source.path();
  gguf::check_is_no_input(path, with_adapters({model_path}, options.adapters));
  engine::Model model(std::make_shared<gguf::File>(model_path), options);
  model.check_prompt(tokens);

  OutputFile output(path);
  output.write(npy_header(tokens.size(), model.vocabulary_size()));
  const int count = static_cast<int>(tokens.size());
  engine::Feed(model, 0, count).append(tokens, count, [&](std::span<const float> logits) {
    model.check_logits(logits);
    output.write(std::as_bytes(logits));
  });
  output.commit();
}

}  // namespace norma::cli

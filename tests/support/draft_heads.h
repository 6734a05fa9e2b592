#pragma once

// The tiny draft heads of tests/fixtures/heads, each with its model and libllama's draft logits.

#include "models/heads/draft_head.h"
#include "support/fixtures.h"
#include "support/running.h"

namespace norma::testing {

inline std::vector<std::string> head_fixture_names() { return fixture_names("heads"); }

struct HeadFixture {
  /// The model reads all the tokens but so many. The first of those comes next, and the others are guesses.
  static constexpr int ahead = 4;

  explicit HeadFixture(const std::string& name) : model_path(fixture_folder() / "heads" / (name + ".gguf")) {
    const gguf::File file(model_path);
    tokens = file.metadata().get<std::vector<int>>("norma.fixture.tokens");
    logits = read_npy(fixture_folder() / "heads" / (name + ".npy"));
    if (const auto other = file.metadata().find<std::string_view>("norma.fixture.model")) {
      head_path = model_path;
      head_file = std::make_shared<gguf::File>(file);
      model_path = fixture_folder() / (std::string(*other) + ".gguf");
    }
    model_file = following_llama_cpp(gguf::File(model_path));
  }

  std::filesystem::path model_path;
  std::filesystem::path head_path;  // Empty if the head is in the model's file.
  std::shared_ptr<const gguf::File> model_file;
  std::shared_ptr<const gguf::File> head_file;  // Null in that case.
  std::vector<Token> tokens;
  std::vector<float> logits;
};

/// Runs a head by its contract. The result has a row of the model's vocabulary for each of the model's rows
/// and each guess, or for each row of a block. Tokens that the head cannot guess have -inf.
inline std::vector<float> draft_logits(Compile compile, const HeadFixture& fixture, int chunk = 64) {
  using Kind = models::DraftHead::Kind;
  plan::Plan model = models::describe(fixture.model_file, Fixture::context);
  const models::DraftHead head = models::attach_head(model, fixture.head_file).value();
  plan::BackendOptions options = exact_options();
  options.batch_size = 64;
  const std::vector<int> pages = pages_of(0, options);
  const std::span<const Token> text = fixture.tokens;
  const int length = static_cast<int>(text.size()) - HeadFixture::ahead;

  const plan::Span prompt{0, pages, 0, text.first(length), 0};
  const auto models_backend = compile(model, options);
  const std::span<const float> features = models_backend->run({&prompt, 1}).back();
  const size_t width = features.size() / length;

  const auto backend = compile(head.plan, options);
  const std::vector<float> zeros(features.size()), ones(length, 1);
  std::vector<float> logits, state;
  const auto run = [&](plan::Span span, const float* own_features, const float* own_state, bool is_guess) {
    const int count = span.size();
    const std::vector<plan::InputRows> inputs{
        {own_features, count}, {own_state, count}, {(is_guess ? ones : zeros).data(), count}};
    span.inputs = inputs;
    const plan::Outputs outputs = backend->run({&span, 1});
    if (span.wanted == 0) return;
    logits.insert(logits.end(), outputs[0].begin(), outputs[0].end());
    if (head.kind != Kind::Block)
      state.assign(outputs[1].end() - head.plan.output_width(1), outputs[1].end());
  };
  for (int at = 0; at < length; at += chunk) {
    const int count = std::min(chunk, length - at);
    run({0, pages, at, text.subspan(at + 1, count), head.kind == Kind::Block ? 0 : count},
        &features[at * width], zeros.data(), false);
  }
  if (head.kind == Kind::Block) {
    std::vector<Token> block(1 + head.most_guesses, head.mask);
    block[0] = text[length];
    const std::vector<plan::Coordinates> together(block.size(), {{}, length, length + head.most_guesses});
    plan::Span span{0, pages, length, block, 1 + head.most_guesses};
    if (!head.is_block_causal) span.coordinates = together;
    run(span, zeros.data(), zeros.data(), true);
  } else {
    const bool stays = head.kind == Kind::InPlace;
    for (int at = length; at + 1 < std::ssize(text); ++at) {
      run({0, pages, stays ? length - 1 : at, text.subspan(at + 1, 1), 1},
          stays ? features.last(width).data() : zeros.data(), state.data(), true);
    }
  }
  if (head.tokens.empty()) return logits;
  const size_t listed = head.tokens.size();
  std::vector<float> all(logits.size() / listed * model.vocabulary_size, -INFINITY);
  for (size_t i = 0; i < logits.size(); ++i)
    all[i / listed * model.vocabulary_size + head.tokens[i % listed]] = logits[i];
  return all;
}

}  // namespace norma::testing

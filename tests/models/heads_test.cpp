#include <set>

#include "backends/cpu/backend.h"
#include "backends/reference/backend.h"
#include "plan/passes.h"
#include "support/architectures.h"
#include "support/draft_heads.h"
#include "support/errors.h"

namespace norma::testing {
namespace {

using Changes = std::vector<gguf::Metadata::Entry>;

std::shared_ptr<const gguf::File> with_keys(const gguf::File& file, const Changes& changes) {
  gguf::Metadata metadata = file.metadata();
  for (const auto& [key, value] : changes) metadata.set(key, value);
  return std::make_shared<gguf::File>(file.with(std::move(metadata)));
}

/// With no new name, the tensors that start with `name` are left out.
std::shared_ptr<const gguf::File> with_renamed(const gguf::File& file, std::string_view name,
                                               const std::string& new_name = "") {
  std::vector<gguf::Tensor> tensors;
  for (gguf::Tensor tensor : file.tensors()) {
    if (tensor.name.starts_with(name)) tensor.name = new_name;
    if (!tensor.name.empty()) tensors.push_back(tensor);
  }
  return std::make_shared<gguf::File>(file.with(file.metadata(), std::move(tensors), nullptr));
}

std::set<plan::Matrix> matrices_of(const plan::Plan& plan) {
  std::set<plan::Matrix> matrices;
  for (const plan::Node& node : plan.nodes) {
    if (const plan::Matrix* weights = node.traits().weights) matrices.insert(*weights);
  }
  return matrices;
}

class EachHead : public ::testing::TestWithParam<std::string> {
 protected:
  HeadFixture fixture{GetParam()};
};

TEST_P(EachHead, MatchesLibllamaAndHasTheSameBitsRowByRow) {
  for (const Compile compile : {reference::compile, cpu::compile}) {
    const std::vector<float> logits = draft_logits(compile, fixture);
    EXPECT_LT(largest_difference(logits, fixture.logits), 1e-4);
    EXPECT_EQ(largest_difference(logits, draft_logits(compile, fixture, 1)), 0);
  }
}

TEST_P(EachHead, LeavesTheModelsLogitsAsTheyAre) {
  plan::Plan model = models::describe(fixture.model_file, Fixture::context);
  const plan::BackendOptions options = exact_options();
  const std::vector<int> pages = pages_of(0, options);
  const plan::Span span{0, pages, 0, fixture.tokens, 2};
  const auto alone = cpu::compile(model, options);
  ASSERT_TRUE(models::attach_head(model, fixture.head_file));
  EXPECT_EQ(largest_difference(cpu::compile(model, options)->run({&span, 1})[0], alone->run({&span, 1})[0]),
            0);
}

TEST_P(EachHead, IsNoModel) {
  EXPECT_FALSE(models::is_draft_head(*fixture.model_file));
  if (fixture.head_file == nullptr) return;
  EXPECT_THAT([&] { models::describe(fixture.head_file, 0); },
              FailsWith("a draft head, and no model; give it with -md"));
}

INSTANTIATE_TEST_SUITE_P(, EachHead, ::testing::ValuesIn(head_fixture_names()), test_name);

TEST(DraftHeads, EveryArchitectureThatRunsMtpLayersHasAFixture) {
  for (const models::Architecture* architecture : models::architectures()) {
    if (architecture->mtp.describe != nullptr) {
      EXPECT_THAT(head_fixture_names(), ::testing::Contains(fmt::format("mtp-{}", architecture->name)));
    }
  }
}

/// The goldens are libllama's, for heads whose keys make up for what it lacks.
TEST(DraftHeads, ThePublishersGraphsHaveAWiderWindowAndGemmasScale) {
  for (const char* name : {"gemma4-assistant", "dflash-causal"}) {
    HeadFixture fixture(name);
    fixture.model_file = std::make_shared<gguf::File>(fixture.model_path);
    const auto published = read_npy(fixture_folder() / "heads" / fmt::format("{}.publisher.npy", name));
    EXPECT_LT(largest_difference(draft_logits(cpu::compile, fixture), published), 1e-4) << name;
    EXPECT_GT(largest_difference(fixture.logits, published), 1e-2) << name;
  }
}

TEST(DraftHeads, Eagle3ReadsALowAMiddleAndAHighLayerUnlessItsFileListsThem) {
  const gguf::File listed = *HeadFixture("eagle3").head_file;
  gguf::Metadata metadata = listed.metadata();
  metadata.erase("eagle3.target_layers");
  plan::Plan model = models::describe(Fixture("gemma3").file, 0);
  models::attach_head(model, std::make_shared<gguf::File>(listed.with(std::move(metadata))));
  std::vector<int> results_of;
  for (const plan::NodeId tap : model.nodes.back().inputs)
    results_of.push_back(model.nodes[tap].layer.value());
  EXPECT_THAT(results_of, ::testing::ElementsAre(1, 2, 3));  // Of 7 layers, the inputs of 2, 3 and 4.
}

TEST(DraftHeads, ABorrowedOutputIsTheModelsOwnMatrix) {
  for (const char* name : {"eagle3", "dflash", "mtp-qwen35", "mtp-qwen35-tied"}) {
    const HeadFixture fixture(name);
    plan::Plan model = models::describe(fixture.model_file, 0);
    const plan::Matrix output = *model.nodes[model.outputs[0].node].traits().weights;
    EXPECT_TRUE(matrices_of(models::attach_head(model, fixture.head_file)->plan).contains(output)) << name;
  }
}

TEST(DraftHeads, TheAssistantMultipliesNothingForRowsThatAreNotWanted) {
  const HeadFixture fixture("gemma4-assistant");
  plan::Plan model = models::describe(fixture.model_file, 0);
  const plan::Plan head = drop_unwanted_rows(models::attach_head(model, fixture.head_file)->plan);
  for (const plan::Node& node : head.nodes)
    EXPECT_TRUE(node.traits().weights == nullptr || node.rows == plan::Rows::Wanted) << node.name;
}

void expect_refusal(const std::string& model_name, const std::shared_ptr<const gguf::File>& head,
                    const std::string& reason, const Changes& models_changes = {}) {
  plan::Plan model = models::describe(with_keys(*Fixture(model_name).file, models_changes), 0);
  const plan::NodeId size = model.size();
  EXPECT_THAT([&] { models::attach_head(model, head); }, FailsWith(reason));
  EXPECT_EQ(model.size(), size);
  EXPECT_EQ(model.outputs.size(), 1);
}

std::shared_ptr<const gguf::File> head_with(const std::string& name, const Changes& changes = {}) {
  return with_keys(*HeadFixture(name).head_file, changes);
}

TEST(DraftHeads, OneThatDoesNotFitIsRefusedWithTheDifference) {
  expect_refusal("llama", head_with("eagle3", {{"eagle3.vocab_size", 50}}),
                 "of 50 tokens, but this model has 48");
  expect_refusal("llama", head_with("eagle3", {{"eagle3.target_hidden_size", 32}}),
                 "width 32, but this model's is 24");
  expect_refusal("gemma2-46-layers", head_with("dflash"), "width 24, but this model's is 8");
  expect_refusal("llama", head_with("dflash"), "input of layer 3, but this model has 2 layers");
  expect_refusal("deepseek4", head_with("eagle3", {{"eagle3.target_hidden_size", 8}}),
                 "no single stream enters");
  expect_refusal("t5", head_with("eagle3"), "needs a plain decoder");
  expect_refusal("gemma3", head_with("gemma4-assistant"),
                 "for architecture 'gemma4', but this model's is 'gemma3'");
  expect_refusal("gemma4", head_with("gemma4-assistant", {{"gemma4-assistant.attention.key_length_swa", 8}}),
                 "keys of size 8, but this model's have 6");
  expect_refusal("qwen35", head_with("mtp-qwen35moe"),
                 "for architecture 'qwen35moe', but this model's is 'qwen35'");
  expect_refusal("qwen35", head_with("mtp-qwen35-tied"), "of 2 layers, but this model has 4");
  expect_refusal("llama", head_with("mtp-hy_v3", {{"general.architecture", std::string("llama")}}),
                 "the MTP layers of architecture 'llama' are not supported");
  expect_refusal("qwen35", head_with("dflash", {{"tokenizer.ggml.mask_token_id", 48}}), "mask is token 48");
  expect_refusal("qwen35", with_renamed(*head_with("dflash"), "fc.", "markov_w1.weight"), "DSpark");
}

TEST(DraftHeads, AFewRenamedTokensStillFitButAnotherVocabularyDoesNot) {
  const auto tokens = [](int renamed) {
    std::vector<std::string> names(48);
    for (int i = 0; i < 48; ++i) names[i] = fmt::format("{}{}", i < 48 - renamed ? "t" : "new", i);
    return Changes{{"tokenizer.ggml.tokens", names}};
  };
  plan::Plan model = models::describe(with_keys(*Fixture("llama").file, tokens(0)), 0);
  EXPECT_TRUE(models::attach_head(model, head_with("eagle3", tokens(2))));
  expect_refusal("llama", head_with("eagle3", tokens(8)),
                 "its token 40 is 'new40', but this model's is 't40'", tokens(0));
}

TEST(DraftHeads, AModelWhoseOwnLayersCannotRunHasNoHead) {
  const auto whole = HeadFixture("mtp-qwen35").model_file;
  for (const auto& file :
       {Fixture("llama").file, Fixture("cohere2moe").file, with_renamed(*whole, "blk.4."),
        with_renamed(*whole, "blk.4.ffn_up"),
        with_renamed(*whole, "blk.4.nextn.shared_head_norm", "blk.4.nextn.novel.weight")}) {
    plan::Plan model = models::describe(file, 0);
    EXPECT_FALSE(models::attach_head(model, nullptr));
    EXPECT_EQ(model.outputs.size(), 1);
  }
}

}  // namespace
}  // namespace norma::testing

// Files that differ from a fixture in one tensor or key.

#include <set>

#include "gguf/writer.h"
#include "support/architectures.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace norma::testing {
namespace {

using gguf::Tensor;

/// A copy of a fixture's file to change. Calling it describes the model.
class Edited {
 public:
  explicit Edited(const std::string& name) : Edited(Fixture(name)) {}
  explicit Edited(const Fixture& fixture)
      : file_(fixture.file),
        metadata_(file_->metadata()),
        tensors_(file_->tensors().begin(), file_->tensors().end()) {}

  Edited& without(const std::string& tensor) {
    EXPECT_GT(std::erase_if(tensors_, [&](const Tensor& each) { return each.name == tensor; }), 0) << tensor;
    return *this;
  }

  /// Adds a tensor, or replaces one.
  Edited& with(const std::string& tensor, const gguf::Shape& shape) {
    static const std::vector<std::byte> filler(4 << 20, std::byte{0x3f});
    if (file_->find(tensor) != nullptr) without(tensor);
    constexpr auto type = gguf::TensorType::F32;
    tensors_.push_back({tensor, type, shape, std::span(filler).first(gguf::tensor_bytes(type, shape))});
    return *this;
  }

  Edited& with_key(std::string_view key, gguf::Value value) {
    metadata_.set(key, std::move(value));
    return *this;
  }

  Edited& without_key(std::string_view key) {
    metadata_.erase(key);
    return *this;
  }

  plan::Plan operator()(int context = Fixture::context) const {
    const Scratch scratch;
    gguf::write_file(scratch / "model.gguf", metadata_, tensors_);
    return models::describe(std::make_shared<gguf::File>(scratch / "model.gguf"), context);
  }

 private:
  friend void PrintTo(const Edited& /*model*/, std::ostream* out) { *out << "the edited model"; }

  std::shared_ptr<const gguf::File> file_;
  gguf::Metadata metadata_;
  std::vector<Tensor> tensors_;
};

std::string quoted_name(const std::string& name) { return "'" + name + "'"; }

/// Whether the absence of this tensor selects another variant in some architecture.
bool selects_a_variant(const std::string& tensor) {
  static const std::set<std::string> tensors{"output.weight",
                                             "rope_freqs.weight",
                                             "rope_factors_long.weight",
                                             "rope_factors_short.weight",
                                             "blk.*.attn_qkv.weight",
                                             "blk.*.attn_qkv_gate.weight",
                                             "blk.*.ssm_beta_alpha.weight",
                                             "blk.*.ffn_gate_up_exps.weight",
                                             "blk.*.layer_output_norm.weight",
                                             "blk.*.layer_output_scale.weight"};
  return tensors.contains(in_any_layer(tensor)) || tensor.ends_with(".bias") || tensor.ends_with(".scale");
}

/// The same, for the tensors that do so in only one architecture.
bool selects_a_variant_of(const std::string& architecture, const std::string& tensor) {
  static const std::set<std::pair<std::string, std::string>> tensors{
      {"jina-bert-v2", "token_types.weight"},
      {"jina-bert-v2", "blk.*.ffn_gate.weight"},
      {"jina-bert-v2", "blk.*.attn_norm_2.weight"},
      {"jina-bert-v3", "token_types.weight"},
      {"modern-bert", "cls.output.weight"},
      {"nomic-bert", "token_types.weight"},
      {"nomic-bert-moe", "token_types.weight"},
      {"t5", "enc.blk.*.ffn_gate.weight"},
      {"t5", "dec.blk.*.ffn_gate.weight"},
      {"t5encoder", "enc.blk.*.ffn_gate.weight"},
      {"t5encoder", "enc.blk.*.attn_rel_b.weight"},
      {"bert", "token_types.weight"},
      {"bert", "cls.weight"},
      {"codeshell", "token_embd.weight"},
      {"gemma4", "blk.*.attn_v.weight"},
      {"gemma4", "blk.*.ffn_gate_inp.weight"},
      {"grok", "blk.*.ffn_up.weight"},
      {"stablelm", "blk.*.ffn_norm.weight"},
      {"rwkv6", "blk.*.time_mix_lerp_w.weight"},
      {"jamba", "blk.*.ffn_gate_inp.weight"},
      {"falcon-h1", "blk.*.ssm_norm.weight"},
      {"k2-horizon", "blk.*.attn_gate.weight"},
      {"kimi-k3", "blk.*.attn_gate.weight"},
      {"kimi-k3", "blk.*.ffn_routed_norm.weight"},
      {"kimi-k31", "blk.*.attn_gate.weight"},
      {"kimi-k31", "blk.*.ffn_routed_norm.weight"},
      {"qwen4exp", "blk.*.hc_attn_down_inject.weight"},
      {"qwen4exp", "blk.*.hc_ffn_down_inject.weight"},
      {"mimo2", "blk.*.attn_sinks.weight"},
      {"hy_v3", "blk.*.exp_probs_b"},
      {"qwen3next", "blk.*.ssm_in.weight"},
      {"falcon", "blk.*.attn_norm_2.weight"},
      {"mpt", "position_embd.weight"},
      {"mpt", "blk.*.attn_q_norm.weight"},
      {"mpt", "blk.*.ffn.act.scales"},
      {"ricursive", "blk.*.attn_gate.weight"},
      {"ricursive", "blk.*.attn_vres_lambda.weight"},
      {"limite", "blk.*.attn_gate.weight"},
      {"limite", "blk.*.attn_ve_gate.weight"},
      {"limite", "blk.*.attn_xsa_alpha.weight"}};
  return tensors.contains({architecture, in_any_layer(tensor)});
}

class Refusal : public ::testing::TestWithParam<std::string> {
 protected:
  /// Visits one tensor of each kind that the architecture's fixtures have, except those for drafts or images.
  static void for_each_kind(auto visit) {
    std::set<std::string> seen;
    for (const std::string& name : fixtures_of(GetParam())) {
      const Fixture fixture(name);
      for (const Tensor& tensor : fixture.file->tensors()) {
        const auto has = [&](std::string_view part) { return tensor.name.find(part) != std::string::npos; };
        if (!has(".nextn.") && !has(".vis_") && seen.insert(in_any_layer(tensor.name)).second)
          visit(Edited(fixture), tensor);
      }
    }
    EXPECT_GE(seen.size(), 8);
  }
};

TEST_P(Refusal, AMissingTensorIsNamed) {
  for_each_kind([](Edited model, const Tensor& tensor) {
    if (selects_a_variant(tensor.name) || selects_a_variant_of(GetParam(), tensor.name)) return;
    EXPECT_THAT(model.without(tensor.name), FailsWith("no tensor " + quoted_name(tensor.name)));
  });
}

TEST_P(Refusal, AMisshapenTensorIsNamed) {
  for_each_kind([](Edited model, const Tensor& tensor) {
    gguf::Shape shape = tensor.shape;
    ++shape[0];
    EXPECT_THAT(model.with(tensor.name, shape), FailsWith(quoted_name(tensor.name) + " has shape"));
  });
}

TEST_P(Refusal, AnUnboundTensorIsNamed) {
  for (const std::string tensor : {"blk.0.extra_norm.weight", "blk.99.attn_norm.weight"}) {
    EXPECT_THAT(Edited(GetParam()).with(tensor, {24}),
                FailsWith(quoted_name(tensor) + ", which architecture"));
  }
}

INSTANTIATE_TEST_SUITE_P(, Refusal, ::testing::ValuesIn(architecture_names()), test_name);

TEST(Refusals, ABiasThatLlamaCppForgetsCountsOnlyOnThePublishersGraph) {
  const auto biases = [](bool follows) {
    const int words = static_cast<int>(Fixture("qwen2vl").file->find("token_embd.weight")->shape[1]);
    const plan::Plan plan =
        Edited("qwen2vl").with("output.bias", {words}).with_key(plan::follow_llama_cpp_key, follows)();
    return std::get<plan::MatMul>(plan.nodes.back().op).bias;
  };
  EXPECT_FALSE(biases(false).empty());
  EXPECT_TRUE(biases(true).empty());
}

TEST(Refusals, AnEncoderThatIsNotAsBertComputesIsNamed) {
  const auto expect_refused = [](const std::string& key, gguf::Value value) {
    EXPECT_THAT(Edited("bert-classifier").with_key(key, std::move(value)), FailsWith(quoted_name(key)));
  };
  expect_refused("bert.attention.causal", true);
  expect_refused("bert.hidden_activation", "relu");
  expect_refused("bert.classifier.activation", "gelu");
  expect_refused("bert.classifier.pooling_type", 1U);
  EXPECT_THAT(Edited("bert").without("blk.1.layer_output_norm.weight"), FailsWith("no tensor"));
  EXPECT_THAT(Edited("bert").without("token_embd_norm.bias"), FailsWith("no tensor"));
}

TEST(Refusals, ATensorThatIsOptionalElsewhereIsStillRequired) {
  const auto expect_required = [](const std::string& tensor, const std::vector<std::string>& fixtures) {
    for (const std::string& name : fixtures) {
      EXPECT_THAT(Edited(name).without(tensor), FailsWith("no tensor " + quoted_name(tensor))) << name;
    }
  };
  expect_required("output.weight", {"codeshell", "dbrx", "gpt-oss", "mellum", "muse-glimmer", "nemotron",
                                    "olmo2", "olmoe", "orion", "stablelm", "talkie"});
  expect_required("blk.1.attn_norm.bias", {"codeshell", "gpt2", "jais2", "nemotron", "orion", "phimoe",
                                           "stablelm", "starcoder", "starcoder2"});
  expect_required("blk.1.attn_qkv.weight", {"dbrx", "gpt2", "openelm", "starcoder"});
  expect_required("blk.1.attn_qkv.bias", {"gpt2", "starcoder"});
  expect_required("blk.1.attn_output.bias", {"gpt-oss", "gpt2", "jais2", "phimoe", "starcoder2"});
  expect_required("blk.1.ffn_down.bias", {"gpt2", "jais2", "starcoder2"});
  expect_required("blk.1.ffn_down_exps.bias", {"gpt-oss"});
  expect_required("blk.1.ffn_gate_inp.scale", {"gemma4-experts"});
  expect_required("blk.1.layer_output_scale.weight", {"talkie"});
  expect_required("rope_freqs.weight", {"gemma4"});
}

TEST(Refusals, ATensorThatOtherArchitecturesUseIsNotSilentlyApplied) {
  const auto expect_unbound = [](const std::string& tensor, const gguf::Shape& shape,
                                 const std::vector<std::string>& fixtures) {
    for (const std::string& name : fixtures) {
      EXPECT_THAT(Edited(name).with(tensor, shape), FailsWith(quoted_name(tensor) + ", which")) << name;
    }
  };
  expect_unbound("blk.0.attn_norm.weight", {24}, {"exaone4", "hrm_text", "olmo", "olmo2", "talkie"});
  expect_unbound("blk.0.attn_norm.bias", {24}, {"command-r", "dbrx", "llama", "phi3"});
  expect_unbound("blk.0.attn_q_norm.weight", {6, 4}, {"command-r"});
  expect_unbound("blk.0.ffn_gate.weight", {24, 28}, {"arcee", "nemotron", "phi3"});
  expect_unbound("output.weight", {24, 48}, {"command-r", "gemma2", "openelm"});
  expect_unbound("output.bias", {48}, {"llama", "starcoder"});
}

TEST(Refusals, AContextCannotOutrunTheLearnedPositions) {
  for (const auto* name : {"gpt2", "starcoder"}) {
    EXPECT_NO_THROW(Edited{name}(256));
    EXPECT_THAT([&] { Edited{name}(257); }, FailsWith("256 positions of tensor 'position_embd.weight'"));
  }
}

TEST(Refusals, AKeyThatCannotBeHonouredIsNamed) {
  struct Case {
    std::string fixture;
    std::string key;
    gguf::Value value;
  };
  const std::vector<Case> cases{
      {"llama", "prism.hadamard.version", 1U},
      {"qwen3", "qwen3.attention.causal", false},
      {"mellum", "mellum.expert_gating_func", 4U},
      {"grok", "grok.rope.scaling.yarn_ext_factor", 0.5f},
      {"gemma3", "gemma3.attention.sliding_window_pattern", std::vector{true, false}},
      {"gemma4", "gemma4.attention.sliding_window_pattern", 2U},
      {"gemma4", "gemma4.attention.shared_kv_layers", 1U},
      {"gpt-oss", "gpt-oss.attention.sliding_window", 0U},
      {"hrm_text", "hrm_text.block_count", 4U},
      {"hy_v4", "hy_v4.hyper_connection.epsilon", -1.0f},
      {"nanbeige", "nanbeige.num_loops", 513U},
  };
  for (const auto& [fixture, key, value] : cases) {
    EXPECT_THAT(Edited(fixture).with_key(key, value), FailsWith(quoted_name(key)));
  }
}

TEST(Refusals, AnIndexerCannotAskForHugeRows) {
  for (const std::string name : {"qwen4exp", "deepseek4", "minimax-m3"}) {
    EXPECT_THAT([&] { Edited(name).with_key(name + ".attention.indexer.top_k", 1U << 24)(1 << 24); },
                FailsWith("keys or blocks; the limit is 262144"));
  }
}

TEST(Refusals, AKeyWithNoDefaultIsNamed) {
  for (const std::string key :
       {"dbrx.attention.clamp_kqv", "granite.logit_scale", "talkie.logit_scale",
        "cohere2moe.attention.layer_norm_epsilon", "gpt-oss.attention.sliding_window"}) {
    EXPECT_THAT(Edited(key.substr(0, key.find('.'))).without_key(key),
                FailsWith("no key " + quoted_name(key)));
  }
}

TEST(Refusals, AGlobalLayerCannotBorrowALocalCache) {
  EXPECT_THAT(Edited("gemma4-layer-inputs").with_key("gemma4.attention.shared_kv_layers", 1U),
              FailsWith("layer 4 borrows the cache of layer 3"));
}

TEST(Refusals, ChameleonNeedsItsImageTokens) {
  EXPECT_THAT(Edited("chameleon").with("token_embd.weight", {8, 8195}), FailsWith("image tokens"));
}

/// No fixture is long enough to reach it.
TEST(Defaults, TheUsualWindowIs4096) {
  for (const std::string name : {"gemma2-46-layers", "exaone4-64-layers"}) {
    const std::string architecture = name.substr(0, name.find('-'));
    const plan::Plan plan = Edited(name).without_key(architecture + ".attention.sliding_window")();
    const auto first = std::ranges::find(plan.nodes, "blk.0.attn", &plan::Node::name);
    ASSERT_NE(first, plan.nodes.end());
    EXPECT_EQ(std::get<plan::Window>(std::get<plan::Attention>(first->op).mask).size, 4096) << name;
  }
}

}  // namespace
}  // namespace norma::testing

"""Files as llama.cpp's converters wrote them, which lack or misstate some of what the publisher's model needs."""

import json
import math
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf_editing import rewritten

from tools.checkpoints.golden import TOKENS, Golden, write_safetensors
from tools.fixtures.families import deepseek, phi
from tools.fixtures.families.llama import llama
from tools.model import FOLLOW_LLAMA_CPP, Sizes

TESTS = Path(__file__).parents[1]
FIXTURES = TESTS / "fixtures"
YARN_GAIN = 1 + 0.1 * math.log(4)


@pytest.fixture
def run(norma, tmp_path):
    def logits_process(model, *flags, tokens=TOKENS, check=True):
        exact = ["-ctk", "f32", "-ctv", "f32", "-o", tmp_path / "logits.npy"]
        return norma("logits", "-m", model, "--tokens", ",".join(map(str, tokens)), *exact, *flags, check=check)

    return logits_process


@pytest.fixture
def logits(run, tmp_path):
    def read(model, *flags, **options):
        run(model, *flags, **options)
        return np.load(tmp_path / "logits.npy")

    return read


@pytest.fixture
def converted(norma, tmp_path):
    """A recorded checkpoint's file, with changes, and the logits of transformers."""

    def convert(name, config={}, **changes):  # noqa: B006
        golden = Golden.load(TESTS / f"checkpoints/{name}.npz")
        golden.write_checkpoint(tmp_path)
        (tmp_path / "config.json").write_text(json.dumps(golden.config | config))
        norma("convert", tmp_path, "-o", tmp_path / "own.gguf", "--outtype", "f32")
        return rewritten(tmp_path / "own.gguf", tmp_path / "changed.gguf", **changes), golden.logits

    return convert


@pytest.fixture
def written(tmp_path):
    def write(model):
        model.write(tmp_path / "random.gguf", model.draw)
        return tmp_path / "random.gguf"

    return write


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4)


def override(key, value):
    kind = {int: "int", float: "float", str: "str"}[type(value)]
    return ["--override-kv", f"{key}={kind}:{value}"]


@pytest.mark.parametrize(
    ("golden", "keys"),
    [
        ("gpt-oss-unrounded", {"rope.scaling.yarn_truncate": None}),
        ("llama-yarn-gain", {"rope.scaling.attn_factor": None, "rope.scaling.yarn_attn_factor": 1.4}),
        ("llama-yarn-damped", {"rope.scaling.attn_factor": None, "rope.scaling.yarn_attn_factor": 0.7}),
        ("olmo2-3", {"rope.scaling.attn_factor": YARN_GAIN}),
        ("phi3-long", {"rope.scaling.type": None}),
        ("phimoe-short", dict.fromkeys(["expert_router_jitter", "rope.scaling.short_mscale"])),
        ("qwen2", {"attention.sliding_window": 5}),
        ("bitnet", {"hidden_activation": None}),  # As norma 0.1 wrote it.
    ],
)
def test_another_converters_keys_give_the_logits_of_transformers(converted, logits, golden, keys):
    model, expected = converted(golden, keys=keys)
    assert_close(logits(model), expected)


def test_a_multiplier_of_yarns_gain_is_converted(converted, logits):
    scaling = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 16, "attn_factor": 0.7}
    model, expected = converted("llama-yarn-damped", {"rope_scaling": scaling | {"rope_theta": 300.0}})
    assert_close(logits(model), expected)


def test_any_score_scale_of_gemma_is_converted(norma, logits, tmp_path):
    """Twice the queries and half the scale give the same scores."""
    golden = Golden.load(TESTS / "checkpoints/gemma2.npz")
    golden.config["query_pre_attn_scalar"] *= 4
    golden.write_checkpoint(tmp_path)
    weights = {name: 2 * values if "q_proj" in name else values for name, values in golden.weights().items()}
    write_safetensors(tmp_path / "model.safetensors", weights)
    norma("convert", tmp_path, "-o", tmp_path / "model.gguf", "--outtype", "f32")
    assert_close(logits(tmp_path / "model.gguf"), golden.logits)


def test_a_deci_layer_with_no_ffn_keeps_its_attention(converted, logits):
    ffn = {f"blk.0.ffn_{name}.weight": None for name in ["norm", "gate", "up", "down"]}
    model, expected = converted(
        "llama-last-ffn-only", architecture="deci", keys={"feed_forward_length": [0, 40]}, tensors=ffn
    )
    assert_close(logits(model), expected)


@pytest.mark.parametrize("context", [[], ["-c", 16], ["-c", 17], ["-c", 4096]])
def test_long_rope_goes_by_the_sequence_and_not_by_the_context(converted, logits, context):
    for golden in ["phi3-short", "llama-long"]:  # Their original contexts are 16 and 15 tokens.
        model, expected = converted(golden)
        assert_close(logits(model, *context), expected)


@pytest.mark.parametrize(
    ("golden", "keys", "named"),
    [
        ("bitnet-relu2", {"hidden_activation": None, "general.size_label": "20K"}, "bitnet.hidden_activation"),
        ("llama-yarn", {"rope.scaling.yarn_attn_factor": 1.0}, "llama.rope.scaling.yarn_attn_factor"),
        (
            "phimoe-short",
            {"rope.scaling.short_mscale": None, "rope.scaling.attn_factor": math.sqrt(1.5)},
            "phimoe.rope.scaling.short_mscale",
        ),
    ],
)
def test_a_file_that_could_be_either_of_two_models_is_refused(converted, run, golden, keys, named):
    process = run(converted(golden, keys=keys)[0], check=False)
    assert process.returncode == 1 and named in process.stderr


def test_the_override_that_a_refusal_names_says_which_model_it_is(converted, logits):
    model, expected = converted("bitnet-relu2", keys={"hidden_activation": None, "general.size_label": "20K"})
    assert_close(logits(model, *override("bitnet.hidden_activation", "relu2")), expected)
    model, expected = converted("llama-yarn", keys={"rope.scaling.yarn_attn_factor": 1.0})
    assert_close(logits(model, *override("llama.rope.scaling.attn_factor", 1.0)), expected)


def like_deepseek(layers, experts, used):
    sizes = replace(deepseek.SIZES, layers=layers, experts=experts, experts_used=used)
    return deepseek.deepseek(sizes=sizes, dense_layers=layers - 1)


def like_bitnet(vocabulary):
    model = llama(Sizes(width=8, heads=2, head_size=4, vocabulary=vocabulary), "bitnet").tied()
    return model.norms("blk.*.attn_sub_norm").norms("blk.*.ffn_sub_norm", width=model.sizes.ffn_width)


def like_phi35_moe():
    model = phi.long_rope(llama(Sizes(context=131072, experts=16, experts_used=2), "phimoe"))
    model.key("rope.scaling.original_context_length", 4096).key("rope.scaling.attn_factor", math.sqrt(17 / 12))
    return model.biases(*phi.BIASED, "output_norm", "output")


@pytest.mark.parametrize(
    ("model", "published", "other"),
    [
        (like_deepseek(60, 160, 6), {"expert_group_count": 8, "expert_group_used_count": 3}, 1),
        (
            like_deepseek(61, 256, 8).key("expert_gating_func", 2),
            {"expert_group_count": 8, "expert_group_used_count": 4},
            1,
        ),
        (deepseek.yarn(like_deepseek(61, 384, 8)), {"rope.scaling.yarn_beta_fast": 1.0}, 32.0),
        (like_bitnet(128256), {"hidden_activation": "relu2"}, "silu"),
        (like_bitnet(32002), {"hidden_activation": "silu"}, "relu2"),
        (like_phi35_moe(), {"rope.scaling.short_mscale": 1.243163121016122}, math.sqrt(17 / 12)),
        (llama(Sizes(), "minicpm"), {"logit_scale": 24 / 256}, 256 / 24),
    ],
    ids=["DeepSeek-V2", "DeepSeek-V3", "Kimi-K2", "BitNet-2B", "1bitLLM", "Phi-3.5-MoE", "MiniCPM"],
)
def test_a_published_models_sizes_stand_for_its_missing_settings(written, logits, tmp_path, model, published, other):
    if "rope.scaling.yarn_beta_fast" in published:
        model.key("rope.scaling.original_context_length", 256)
    bare = written(model)
    got = logits(bare)
    np.testing.assert_array_equal(got, logits(rewritten(bare, tmp_path / "stated.gguf", published)))
    otherwise = rewritten(bare, tmp_path / "other.gguf", dict.fromkeys(published, other))
    assert np.abs(got - logits(otherwise)).max() > 1e-3


def like_mistral(base):
    sizes = Sizes(layers=32, heads=32, kv_heads=8, head_size=2, context=32768)
    return llama(sizes).key("rope.freq_base", base)


@pytest.mark.parametrize(
    ("model", "context", "sight"),
    [
        (like_mistral(1e4), 32768, "window of 4096"),
        (like_mistral(1e6), 32768, "causal"),
        ("starcoder2", 16384, "window of 4096"),
        ("codeshell", 16384, "causal"),
        (phi.phi3(), 4096, "window of 2047"),
        (phi.phi3().key("attention.sliding_window", 0), 4096, "causal"),
        (phi.phi3().key("attention.sliding_window", 262144), 131072, "causal"),
    ],
    ids=["Mistral-v0.1", "Mistral-v0.2", "StarCoder2", "CodeShell", "Phi-3-4k", "no-window", "Phi-3-128k"],
)
def test_a_window_that_the_converter_left_out_is_the_published_one(norma, written, tmp_path, model, context, sight):
    source = FIXTURES / f"{model}.gguf" if isinstance(model, str) else written(model)
    unstated = {"attention.sliding_window": None} if isinstance(model, str) else {}
    path = rewritten(source, tmp_path / "model.gguf", {"context_length": context} | unstated)
    assert f", {sight}\n" in norma("inspect", path).stdout
    assert "window of" not in norma("inspect", path, *FOLLOW_LLAMA_CPP).stdout


def fixture_tokens(name):
    return gguf.GGUFReader(FIXTURES / f"{name}.gguf").fields["norma.fixture.tokens"].contents()


@pytest.mark.parametrize("name", ["llama-fused-scaled", "llama-experts", "qwen35", "deepseek2"])
def test_calibration_scales_change_no_logit(logits, tmp_path, name):
    """As in libllama, which divides each out and multiplies it back."""
    scales = {"blk.1.attn_k.k_scale": np.float32([0.02]), "blk.1.attn_v.v_scale": np.float32([3.0])}
    for tensor in gguf.GGUFReader(FIXTURES / f"{name}.gguf").tensors:
        if tensor.data.ndim > 1 and not tensor.name.startswith("token_embd"):
            scales[tensor.name.replace(".weight", ".input_scale")] = np.full(tensor.data.shape[:-2] or 1, 0.1, "f4")
    model = rewritten(FIXTURES / f"{name}.gguf", tmp_path / "model.gguf", tensors=scales)
    assert_close(logits(model, *FOLLOW_LLAMA_CPP, tokens=fixture_tokens(name)), np.load(FIXTURES / f"{name}.npy"))


def test_each_pass_of_a_looped_stack_may_have_its_own_scales(logits, tmp_path):
    """As llama.cpp saves them."""
    source = FIXTURES / "hrm_text.gguf"
    reader = gguf.GGUFReader(source)
    passes = reader.fields["hrm_text.block_count"].contents()
    ones = {f"blk.{i}.attn_q.scale": np.float32([1]) for i in range(passes)}

    def with_scales(changed):
        model = rewritten(source, tmp_path / "model.gguf", tensors=ones | changed)
        return logits(model, *FOLLOW_LLAMA_CPP, tokens=fixture_tokens("hrm_text"))

    expected = np.load(FIXTURES / "hrm_text.npy")
    assert_close(with_scales({}), expected)
    assert np.abs(with_scales({f"blk.{passes - 1}.attn_q.scale": np.float32([3])}) - expected).max() > 1e-2


def test_a_model_with_an_unknown_tokenizer_can_follow_llama_cpp(logits, tmp_path):
    keys = {"tokenizer.ggml.model": "test", "tokenizer.ggml.tokens": [f"t{i}" for i in range(48)]}
    model = rewritten(FIXTURES / "phimoe.gguf", tmp_path / "model.gguf", keys)
    assert_close(logits(model, *FOLLOW_LLAMA_CPP, tokens=fixture_tokens("phimoe")), np.load(FIXTURES / "phimoe.npy"))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("attention.max_alibi_bias", 8.0),
        ("attention.clamp_kqv", 1.0),
        ("logit_scale", 0.5),
        ("swiglu_clamp_exp", [0.0, 7.0]),
        ("rope.global.freq_base", 1e6),
    ],
)
def test_an_unread_key_that_changes_the_model_is_refused(run, tmp_path, key, value):
    model = rewritten(FIXTURES / "llama.gguf", tmp_path / "model.gguf", {key: value})
    process = run(model, check=False)
    assert process.returncode == 1 and f"key 'llama.{key}' is" in process.stderr
    assert f"'llama.{key}'" in run(model, *FOLLOW_LLAMA_CPP).stderr


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("final_logit_softcapping", 30.0),
        ("attention.qk_multiplier", 2),
        ("hidden_activation", "relu"),
        ("use_parallel_residual", True),
        ("rope.dimension_sections", [1, 1, 1, 0]),
        ("attention.layer_norm_epsilon", 0.5),
        ("attention.qk_gain", 2.0),
        ("attention.softmax_offset", 1.0),
        ("attention.shared_kv_layers", 1),
        ("attention.indexer.top_k", 2),
        ("embedding_divisor", 3.0),
        ("num_loops", 2),
    ],
)
def test_an_unread_key_that_may_change_the_model_is_named(run, tmp_path, key, value):
    assert f"'llama.{key}'" in run(rewritten(FIXTURES / "llama.gguf", tmp_path / "model.gguf", {key: value})).stderr


def test_unread_keys_that_cannot_change_the_model_pass(run, tmp_path):
    keys = {
        **{"logit_scale": 1.0, "attention.max_alibi_bias": 0.0, "swin_norm": False, "ssm.conv_kernel": 4},
        **{"rope.scaling.finetuned": True, "rope.scaling.yarn_attn_factor": 2.0, "rope.freq_base_swa": 5.0},
        **{"expert_weights_scale": 2.0, "vision.rope.freq_base": 5.0, "attention.layer_norm_epsilon": 0.03},
    }
    assert run(rewritten(FIXTURES / "llama.gguf", tmp_path / "model.gguf", keys)).stderr == ""


def test_gemma3n_may_count_the_layers_that_borrow_a_cache_in_a_float(converted, logits):
    model, expected = converted("gemma3n", keys={"attention.shared_kv_layers": 2.0})
    np.testing.assert_allclose(logits(model), expected, rtol=0, atol=1e-4)


def test_inklings_padding_is_no_part_of_its_vocabulary(run, logits, tmp_path):
    reader = gguf.GGUFReader(FIXTURES / "inkling2.gguf")
    tables = [tensor for tensor in reader.tensors if tensor.name in ("token_embd.weight", "output.weight")]
    padded = {table.name: np.pad(table.data, ((0, 8), (0, 0)), constant_values=1) for table in tables}
    model = rewritten(FIXTURES / "inkling2.gguf", tmp_path / "padded.gguf", {"vocab_size": 56}, padded)
    tokens = reader.fields["norma.fixture.tokens"].contents()
    np.testing.assert_allclose(logits(model, tokens=tokens), np.load(FIXTURES / "inkling2.npy"), rtol=0, atol=1e-4)
    assert run(model, tokens=[48], check=False).returncode == 1


@pytest.mark.parametrize(
    ("fixture", "keys", "words"),
    [
        ("gemma3n", {"altup.active_idx": 1}, "altup.active_idx"),
        ("gemma3n", {"attention.shared_kv_layers": 1}, "layer 1 borrows a cache"),
        ("grovemoe", {"experts_per_group": 4}, "groups of 4"),
        ("inkling2", {"attention.qk_clip": 0.0}, "attention.qk_clip"),
        ("inkling2", {"vocab_size_unpadded": 49}, "sizes disagree"),
        ("inkling2_loop", {"loop.end": 4}, "cannot loop"),
        ("inkling2_loop", {"loop.count": 1 << 20}, "too many"),
        ("minimax-m3", {"attention.indexer.local_blocks": 5}, "5 are local"),
    ],
)
def test_settings_that_do_not_fit_the_layers_are_refused(run, tmp_path, fixture, keys, words):
    process = run(rewritten(FIXTURES / f"{fixture}.gguf", tmp_path / "changed.gguf", keys), check=False)
    assert process.returncode == 1 and words in process.stderr

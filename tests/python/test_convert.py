"""`norma convert`: weights, settings and damaged checkpoints."""

import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest

from tools.checkpoints.golden import TOKENS, Golden, write_safetensors

GOLDENS = Path(__file__).parents[1] / "checkpoints"
UP = "model.layers.1.mlp.up_proj.weight"


@pytest.fixture
def folder(tmp_path):
    return Golden.load(GOLDENS / "llama.npz").write_checkpoint(tmp_path / "checkpoint")


@pytest.fixture
def weights():
    return Golden.load(GOLDENS / "llama.npz").weights()


@pytest.fixture
def convert(norma, folder, tmp_path):
    def run(kind="f32"):
        norma("convert", folder, "--outfile", tmp_path / "out.gguf", "--outtype", kind)
        return gguf.GGUFReader(tmp_path / "out.gguf")

    return run


@pytest.fixture
def refusal(norma, folder, tmp_path):
    """The one-line message of a conversion that must fail, and leave an earlier output as it was."""

    def run(kind="f32"):
        output = tmp_path / "out.gguf"
        output.write_text("earlier")
        process = norma("convert", folder, "--outfile", output, "--outtype", kind, check=False)
        assert process.returncode == 1
        assert output.read_text() == "earlier" and sorted(tmp_path.iterdir()) == [folder, output]
        return process.stderr.splitlines()[-1]

    return run


def configure(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def tensors_of(reader):
    return {tensor.name: tensor for tensor in reader.tensors}


@pytest.mark.parametrize("path", sorted(GOLDENS.glob("*.npz")), ids=lambda path: path.stem)
def test_a_converted_model_gives_the_logits_of_transformers(norma, path, tmp_path):
    golden = Golden.load(path)
    model, logits = tmp_path / "model.gguf", tmp_path / "logits.npy"
    norma("convert", golden.write_checkpoint(tmp_path), "--outfile", model, "--outtype", "f32")
    tokens = ",".join(map(str, TOKENS))
    exact = ["-ctk", "f32", "-ctv", "f32", "-b", 7]
    for backend in ["reference", "cpu"]:
        assert not norma("logits", "-m", model, "--tokens", tokens, "--backend", backend, *exact, "-o", logits).stderr
        np.testing.assert_allclose(np.load(logits), golden.logits, rtol=0, atol=1e-4, err_msg=backend)


@pytest.mark.parametrize("kind", ["f16", "bf16", "q8_0"])
def test_matrices_take_the_type_and_vectors_stay_exact(convert, weights, kind):
    reader = convert(kind)
    tensors, wanted = tensors_of(reader), gguf.GGMLQuantizationType[kind.upper()]
    assert reader.fields["general.file_type"].contents() == gguf.LlamaFileType[f"MOSTLY_{kind.upper()}"]
    assert tensors["blk.1.ffn_up.weight"].tensor_type == wanted
    assert tensors["blk.1.ffn_up.weight"].data.tobytes() == gguf.quants.quantize(weights[UP], wanted).tobytes()
    assert tensors["output_norm.weight"].data.tobytes() == weights["model.norm.weight"].tobytes()
    # Its rows of 40 are not whole blocks.
    assert tensors["blk.1.ffn_down.weight"].tensor_type.name == ("F16" if kind == "q8_0" else wanted.name)


@pytest.mark.parametrize("flags", [[], ["--outtype", "auto"]])
@pytest.mark.parametrize(("stored", "kind"), [(np.float32, "F16"), (np.float16, "F16"), (np.uint16, "BF16")])
def test_the_default_type_is_the_16_bits_that_suit_the_checkpoint(norma, folder, weights, flags, stored, kind):
    matrices = {name: np.abs(values).astype(stored) for name, values in weights.items() if values.ndim == 2}
    write_safetensors(folder / "model.safetensors", weights | matrices)
    process = norma("convert", folder, "-o", folder / "out.gguf", *flags)
    assert tensors_of(gguf.GGUFReader(folder / "out.gguf"))["blk.1.ffn_up.weight"].tensor_type.name == kind
    assert f"Converting to {kind} " in process.stderr


def test_shards_of_mixed_types_convert_as_one_file_does(convert, folder, weights):
    exact = {name: np.round(values * 16) / 16 for name, values in weights.items()}  # In every type.
    write_safetensors(folder / "model.safetensors", exact)
    whole = convert().data.tobytes()

    (folder / "model.safetensors").unlink()
    encodings = [np.float32, np.float16, lambda values: (values.view(np.uint32) >> 16).astype(np.uint16)]
    places = {}
    for number, encode in enumerate(encodings):
        shard = {name: encode(values) for name, values in list(exact.items())[number::3]}
        write_safetensors(folder / f"model-{number}.safetensors", shard)
        places |= dict.fromkeys(shard, f"model-{number}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert convert().data.tobytes() == whole


def test_memory_does_not_grow_with_the_weights(build_dir, folder, weights, tmp_path):
    """These also span many pieces, and the pieces end within rows."""
    rows = 300_001
    configure(folder, intermediate_size=rows)
    large = (np.arange(rows * 32) % 2039).astype(np.float16)
    for name, values in weights.items():
        if ".mlp." in name:
            weights[name] = large.reshape([rows if size == 40 else size for size in values.shape])
    write_safetensors(folder / "model.safetensors", weights)

    command = [build_dir / "norma", "convert", folder, "--outfile", tmp_path / "out.gguf", "--outtype", "f16"]
    peak = subprocess.run(["/usr/bin/time", "-f%M", *command], capture_output=True, check=True).stderr.split()[-1]
    assert int(peak) * 1024 < (folder / "model.safetensors").stat().st_size / 2
    assert tensors_of(gguf.GGUFReader(tmp_path / "out.gguf"))["blk.1.ffn_down.weight"].data.tobytes() == large.tobytes()


def test_converting_to_a_mix_is_converting_and_then_quantizing(norma, convert, tmp_path):
    one_pass = convert("q4_k_m").data.tobytes()
    convert("f32")
    norma("quantize", tmp_path / "out.gguf", tmp_path / "second.gguf", "Q4_K_M")
    assert (tmp_path / "second.gguf").read_bytes() == one_pass


def test_experts_in_mxfp4_are_stored_exactly(convert, refusal, folder):
    """Two codes share a byte, the first in its low bits. A scale is a power of two, biased by 127."""
    golden = Golden.load(GOLDENS / "gpt-oss.npz")
    golden.write_checkpoint(folder)
    yarn = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 64, "truncate": False}
    configure(folder, intermediate_size=64, quantization_config={"quant_method": "mxfp4"}, rope_scaling=yarn)
    levels = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
    random = np.random.default_rng(0)
    weights, decoded = golden.weights(), {}
    for name in [name for name in weights if name.endswith("_proj")]:
        experts, rows, blocks = len(weights.pop(name)), *((32, 2) if "down" in name else (128, 1))
        codes = random.integers(16, size=(experts, rows, blocks, 32), dtype=np.uint8)
        scales = random.integers(120, 130, size=(experts, rows, blocks), dtype=np.uint8)
        weights |= {f"{name}_blocks": codes[..., ::2] | codes[..., 1::2] << 4, f"{name}_scales": scales}
        weights[f"{name}_bias"] = np.ones((experts, rows), np.float32)
        decoded[name] = (levels[codes] * 2.0 ** (scales[..., None] - 127.0)).reshape(experts, rows, -1)
    write_safetensors(folder / "model.safetensors", weights)

    tensors = tensors_of(convert("q4_k_m"))
    gate_up, down = (decoded[f"model.layers.1.mlp.experts.{part}_proj"] for part in ["gate_up", "down"])
    for part, expected in {"gate": gate_up[:, ::2], "up": gate_up[:, 1::2], "down": down}.items():
        stored = tensors[f"blk.1.ffn_{part}_exps.weight"].data
        np.testing.assert_array_equal(gguf.quants.dequantize(stored, gguf.GGMLQuantizationType.MXFP4), expected)

    scales = "model.layers.1.mlp.experts.down_proj_scales"
    write_safetensors(folder / "model.safetensors", weights | {scales: weights[scales][:, 1:]})
    assert "not a stack of matrices in MXFP4" in refusal()


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        (UP, np.ones((10, 32), np.int8), "not a packed ternary matrix and its scale"),
        (f"{UP}_scale", np.ones(2, np.float32), "not a packed ternary matrix and its scale"),
        (f"{UP}_scale", None, "its type is U8"),
        (UP, None, f"no matrix for '{UP}_scale'"),
    ],
)
def test_a_damaged_ternary_matrix_is_named(refusal, folder, name, values, message):
    golden = Golden.load(GOLDENS / "bitnet-packed.npz")
    golden.write_checkpoint(folder)
    changed = golden.weights() | {name: values}
    write_safetensors(folder / "model.safetensors", {n: v for n, v in changed.items() if v is not None})
    assert message in refusal()


def test_a_tied_head_is_stored_once(convert, folder, weights):
    configure(folder, tie_word_embeddings=True)
    assert "output.weight" in tensors_of(convert())  # It differs from the embedding.
    write_safetensors(folder / "model.safetensors", weights | {"lm_head.weight": weights["model.embed_tokens.weight"]})
    assert "output.weight" not in tensors_of(convert())


@pytest.mark.parametrize(
    ("golden", "unused"),
    [("deepseek2-v3", "model.layers.2.eh_proj.weight"), ("gpt2", "h.0.attn.bias"), ("qwen35", "mtp.layers.0.x")],
)
def test_tensors_that_published_checkpoints_add_are_left_out(convert, folder, golden, unused):
    recorded = Golden.load(GOLDENS / f"{golden}.npz")
    recorded.write_checkpoint(folder)
    without = convert().data.tobytes()
    write_safetensors(folder / "model.safetensors", recorded.weights() | {unused: np.ones(4, np.int8)})
    assert convert().data.tobytes() == without


@pytest.mark.parametrize(("model_class", "window"), [("MistralForCausalLM", 20), ("LlamaForCausalLM", 0)])
def test_a_window_is_kept_only_for_a_class_that_has_one(convert, folder, model_class, window):
    configure(folder, architectures=[model_class], sliding_window=20)
    fields = convert().fields
    assert fields["llama.attention.sliding_window"].contents() == window
    assert fields["llama.context_length"].contents() == 64


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architectures": ["T5Model"]}, "the class 'T5Model'"),
        ({"architectures": ["LlavaForConditionalGeneration"], "text_config": {"model_type": "opt"}}, '"opt", but no'),
        ({"architectures": None}, "'architectures' is null"),
        ({"hidden_act": "relu"}, "'hidden_act' is \"relu\", but llama computes silu"),
        ({"hidden_size": "32"}, "'hidden_size' is \"32\", but it should be a whole number"),
        ({"num_attention_heads": 0}, "'num_attention_heads' is 0"),
        ({"head_dim": 6}, "'model.layers.0.self_attn.k_proj.weight': its size of 16 does not divide"),
        ({"num_hidden_layers": 3}, "blk.2."),
        ({"num_hidden_layers": 1}, "blk.1."),
        ({"num_hidden_layers": 5000}, "the most is 4096"),
        ({"intermediate_size": 41}, "[32, 41]"),
        ({"rope_parameters": {"rope_type": "spiral"}}, "'rope_parameters.rope_type' is \"spiral\""),
        ({"quantization_config": {"quant_method": "bitnet", "use_rms_norm": True}}, "use_rms_norm' is true"),
        ({"quantization_config": {"quant_method": "gptq"}}, "gptq"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(refusal, folder, settings, message):
    configure(folder, **settings)
    assert message in refusal()


@pytest.mark.parametrize(
    ("golden", "setting", "value"),
    [
        ("bitnet", "hidden_act", "gelu"),
        ("cohere2moe", "shared_expert_combination_strategy", "sum"),
        ("deepseek2", "topk_method", "noaux_tc"),
        ("deepseek2", "rope_scaling", {"type": "yarn", "factor": 4, "mscale": 1, "mscale_all_dim": 0.7}),
        ("deepseek2-v3", "rope_interleave", False),
        ("exaone4", "sliding_window", 5),
        ("gemma2", "query_pre_attn_scalar", 0),
        ("gemma3", "attn_logit_softcapping", 50),
        ("gemma3", "layer_types", ["full_attention"]),
        ("glm-dsa", "rope_scaling", {"type": "linear", "factor": 4}),
        ("gpt2", "activation_function", "gelu"),
        ("gpt2", "scale_attn_by_inverse_layer_idx", True),
        ("olmoe", "clip_qkv", 8),
        ("phimoe", "num_experts_per_tok", 3),
        ("qwen3moe", "norm_topk_prob", False),
        ("qwen4exp-whole-table", "output_gate_type", "silu"),
        ("qwen4exp-whole-table", "ple_layer_ids", [1, 3]),
    ],
)
def test_a_variant_that_the_graph_lacks_is_refused(refusal, folder, golden, setting, value):
    Golden.load(GOLDENS / f"{golden}.npz").write_checkpoint(folder)
    configure(folder, **{setting: value})
    assert f"config.json: '{setting}" in refusal()


def test_the_manual_lists_the_classes_that_are_recorded():
    section = (GOLDENS.parents[1] / "docs/convert.md").read_text().partition("## Models")[2].partition("\n## ")[0]
    lines = section.replace("\n  ", " ").splitlines()
    families = [line.partition(": ")[2] for line in lines if line.startswith("- ")]
    listed = {name for family in families for name in family.split(", ")}
    recorded = {Golden.load(path).config["architectures"][0] for path in GOLDENS.glob("*.npz")}
    assert listed == {name.removesuffix("ForCausalLM") for name in recorded}


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        (UP, None, "blk.1.ffn_up.weight"),
        ("lm_head.weight", None, "no 'lm_head.weight'"),
        ("model.embed_tokens.weight", None, "no token embedding"),
        ("model.layers.0.mystery.weight", np.float32([1]), "'model.layers.0.mystery.weight': llama has no such"),
        ("model.layers.0.self_attn.q_norm.weight", np.ones(8, np.float32), "blk.0.attn_q_norm.weight"),
        ("model.layers.0.mlp.experts.1.up_proj.weight", np.ones((2, 2), np.float32), "no tensor 0 for the stack"),
        (UP.removeprefix("model."), np.ones((40, 32), np.float32), "a second source of 'blk.1.ffn_up.weight'"),
        (UP, np.ones((40, 32), np.int8), "its type is I8"),
        (UP, np.full((40, 32), np.nan, np.float32), "'blk.1.ffn_up.weight' include nan"),
        (UP, np.full((40, 32), -65520, np.float32), "too large for F16"),
    ],
)
def test_a_tensor_that_cannot_be_converted_is_named(refusal, folder, weights, name, values, message):
    changed = weights | {name: values}
    write_safetensors(folder / "model.safetensors", {n: v for n, v in changed.items() if v is not None})
    assert message in refusal("f16")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "cut off"),
        (lambda data: data[:100], "cut off in its header"),
        (lambda data: b"", "not a safetensors file"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (lambda data: data.replace(b'"shape"', b"'shape'", 1), "not valid JSON"),
        (lambda data: data.replace(b"[40, 32]", b"[41, 32]", 1), "do not fit its shape"),
        (lambda data: data.replace(b"[40, 32]", b"[-4, 32]", 1), "impossible shape"),
    ],
)
def test_damaged_safetensors_are_refused(refusal, folder, damage, message):
    path = folder / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    assert message in refusal()


def test_only_the_folders_own_safetensors_are_read(refusal, folder):
    (folder / "model.safetensors").unlink()
    os.mkfifo(folder / "pytorch_model.bin")
    assert "pickle" in refusal()
    for shard, message in [("../a.safetensors", "in the same folder"), ("a.safetensors", "No such file")]:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {UP: shard}}))
        assert message in refusal()


def test_the_output_may_not_be_an_input(norma, folder):
    path = folder / "model.safetensors"
    before = path.read_bytes()
    assert "part of the checkpoint" in norma("convert", folder, "--outfile", path, check=False).stderr
    assert path.read_bytes() == before


def test_a_failed_write_leaves_nothing(build_dir, folder, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    command = [build_dir / "norma", "convert", folder, "--outfile", tmp_path / "out.gguf"]
    process = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert process.returncode == 1 and "out.gguf': File too large" in process.stderr
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("name", "respellings"),
    [
        (
            "deepseek4-published",
            {"model.": "", "embed_tokens": "embed", "hc_head.hc_": "hc_head_", "attn.norm": "attn.kv_norm"},
        ),
        ("hy_v4", {"hc_pre.": "", "_layer.": "_layer.hc_pre.", "mlp.linear_gate": "mlp.gate_proj"}),
    ],
)
def test_a_publishers_names_convert_as_those_that_transformers_saves(norma, tmp_path, name, respellings):
    golden = Golden.load(GOLDENS / f"{name}.npz")
    weights = golden.weights()
    norma("convert", golden.write_checkpoint(tmp_path), "-o", tmp_path / "saved.gguf")
    for saved, published in respellings.items():
        weights = {key.replace(saved, published): values for key, values in weights.items()}
    write_safetensors(tmp_path / "model.safetensors", weights)
    norma("convert", tmp_path, "-o", tmp_path / "published.gguf")
    assert (tmp_path / "published.gguf").read_bytes() == (tmp_path / "saved.gguf").read_bytes()

import re
from pathlib import Path

import numpy as np
import pytest
from gguf import GGUFReader

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def lines_of(process):
    return [" ".join(line.split()) for line in process.stdout.splitlines()]


def copy_of(name, folder, old=b"", new=b""):
    path = folder / "model.gguf"
    path.write_bytes((FIXTURES / f"{name}.gguf").read_bytes().replace(old, new))
    return path


@pytest.mark.parametrize(
    ("fixture", "expected"),
    [
        ("olmo", ["Layers 0-1: pre-norm", "ffn_norm LayerNorm without parameters, epsilon 0.03, over 24 values"]),
        ("olmo2", ["Layers 0-1: post-norm", "x += post_ffw_norm(ffn(x))"]),
        ("grok", ["Layers 0-1: sandwich", "x += attn_output_norm(attention(attn_norm(x)))"]),
        ("command-r", ["Layers 0-1: parallel, pre-norm", "x += ffn(attn_norm(x))"]),
        ("phimoe", ["output_norm LayerNorm with weight and bias, epsilon 0.03, over 24 values"]),
        ("qwen3", ["x += attention(attn_norm(x))", "x += ffn(ffn_norm(x))"]),
        ("gpt2", ["Input", "x += position_embd"]),
        ("qwen35", ["Layers 0-2: pre-norm", "x += delta_net(attn_norm(x))", "Layer 3: pre-norm"]),
        ("qwen35", ["ssm_norm RMSNorm with weight, epsilon 0.03, over each of 4 heads of 5"]),
        ("deepseek32", ["indexer.k_norm LayerNorm with weight and bias, epsilon 1e-06, over 64 values"]),
        ("deepseek32", ["attn 3 heads on 1 cached, keys of 15, values of 9, best 5 keys"]),
        ("deepseek2", ["x += experts(ffn_norm(x)) + ffn(ffn_norm(x))"]),
    ],
)
def test_inspect_shows_topology_and_norms(norma, fixture, expected):
    lines = lines_of(norma("inspect", FIXTURES / f"{fixture}.gguf"))
    assert [line for line in expected if line not in lines] == []


def test_inspect_agrees_with_gguf_py(norma):
    reader = GGUFReader(FIXTURES / "qwen35.gguf")
    lines = lines_of(norma("inspect", "-m", FIXTURES / "qwen35.gguf", "--tensors"))
    for tensor in reader.tensors:
        assert f"{tensor.name} F32 {tensor.shape.tolist()}" in lines
    assert {key for key in reader.fields if not key.startswith("GGUF.")} <= {line.split(" ")[0] for line in lines}
    values = sum(int(tensor.n_elements) for tensor in reader.tensors)
    assert f"F32 {len(reader.tensors)} {values} {values * 4 / 1024:.1f} KiB 32.00" in lines


def test_inspect_counts_only_the_layers_that_have_a_cache(norma):
    lines = lines_of(norma("inspect", FIXTURES / "qwen35.gguf", "-c", 1024, "-ctk", "f32", "-ctv", "f32"))
    assert "Memory for one sequence of 1024 tokens" in lines
    # One layer of 2 heads, each a key and a value of 10 floats and a scale.
    assert any(line.startswith(f"KV cache {2 * 2 * 11 * 4}.0 KiB") for line in lines)
    # Three layers, each 4 heads of 5 x 5 and 3 earlier rows of 40.
    assert f"recurrent state {3 * (100 + 120) * 4 / 1024:.1f} KiB" in lines


def test_inspect_shows_what_it_can_of_an_unknown_architecture(norma, tmp_path):
    process = norma("inspect", copy_of("olmo", tmp_path, b"olmo", b"elmo"), check=False)
    assert "elmo.block_count u32 2" in lines_of(process)
    assert process.returncode == 1
    assert process.stderr.startswith("norma: unknown architecture 'elmo'; ") and "docs/models.md" in process.stderr


def test_inspect_does_not_pass_escapes_to_the_terminal(norma, tmp_path):
    process = norma("inspect", copy_of("olmo", tmp_path, b"norma.fixture", b"norma\x1b[2J.ure"))
    assert ".ure.tokens" in process.stdout
    assert "\x1b" not in process.stdout


@pytest.mark.parametrize("flags", [[], ["-t", 3, "-ctk", "f32", "-ctv", "f32"], ["-c", 1]])
def test_verify_passes_a_sound_model(norma, flags):
    lines = lines_of(norma("verify", "-m", FIXTURES / "qwen35.gguf", *flags, env={"NORMA_ISA": "portable"}))
    assert [line.split()[0] for line in lines[:-1]] == ["ok"] * 4
    assert lines[-1] == "The portable kernels pass on this model."


def test_verify_names_where_a_model_stops_being_finite(norma, tmp_path):
    path = copy_of("llama", tmp_path)
    damaged = next(tensor for tensor in GGUFReader(path, "r+").tensors if tensor.name == "blk.1.ffn_up.weight")
    damaged.data[3] = np.finfo(np.float32).max  # A weight that is not finite itself is refused at load.
    damaged.data.flush()
    process = norma("verify", "-m", path, check=False)
    assert process.returncode == 1
    assert lines_of(process)[0].startswith("FAILED")
    assert re.fullmatch(r"norma: .* the first intermediate that differs is 'blk\.1\.ffn_up'\n", process.stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect"], "name one model"),
        (["inspect", "a.gguf", "-m", "b.gguf"], "as -m or -hf names the model"),
        (["inspect", FIXTURES / "olmo.npy"], "GGUF"),
        (["verify", "-m", FIXTURES / "olmo.gguf", "--backend", "reference"], "verified against itself"),
        (["verify", "-m", FIXTURES / "olmo.gguf", "-t", -2], "number of threads"),
    ],
)
def test_bad_arguments_get_one_line(norma, arguments, message):
    process = norma(*arguments, check=False)
    assert process.returncode == 1
    assert message in process.stderr
    assert process.stderr.count("\n") == 1

"""`norma convert` on checkpoints of 8-bit floats."""

import json
from pathlib import Path

import gguf
import numpy as np
import pytest

from tools.checkpoints.golden import Golden, write_safetensors

GOLDENS = Path(__file__).parents[1] / "checkpoints"
BLOCKS = {"quant_method": "fp8", "weight_block_size": [12, 24]}  # The last blocks are short.
CHANNELS = {"quant_method": "compressed-tensors", "format": "float-quantized"}


def e4m3_values(codes):
    sign, exponent, fraction = codes >> 7, codes >> 3 & 15, codes & 7
    return (-1.0) ** sign * np.where(exponent == 0, fraction / 8 * 2.0**-6, (1 + fraction / 8) * 2.0 ** (exponent - 7))


def quantized(weights, block_of, ending):
    """Random codes and scales in place of each projection, and the matrices that they stand for."""
    random = np.random.default_rng(0)
    stored, meant = dict(weights), dict(weights)
    for name, matrix in weights.items():
        if "_proj" not in name:
            continue
        codes = random.integers(0x7F, size=matrix.shape) | random.integers(2, size=matrix.shape) << 7
        block = [1] * (matrix.ndim - 2) + block_of(matrix.shape[-2:])
        scales = random.uniform(1e-3, 2e-3, -(-np.array(matrix.shape) // block)).astype(np.float32)
        of_each = scales[np.ix_(*(np.arange(size) // edge for size, edge in zip(matrix.shape, block, strict=True)))]
        meant[name] = e4m3_values(codes).astype(np.float32) * of_each
        stored[name] = codes.astype(np.uint8).view("V1")
        stored[name + ending] = scales.reshape(()) if scales.size == 1 else scales
        stored[name.removesuffix(".weight") + ".input_scale"] = np.ones(1, np.float32)
    return stored, meant


@pytest.fixture
def convert(norma, tmp_path):
    def run(golden, tensors, quantization):
        config = golden.config | ({"quantization_config": quantization} if quantization else {})
        (tmp_path / "config.json").write_text(json.dumps(config))
        write_safetensors(tmp_path / "model.safetensors", tensors)
        process = norma("convert", tmp_path, "-o", tmp_path / "out.gguf", "--outtype", "f32", check=False)
        return process.stderr if process.returncode else (tmp_path / "out.gguf").read_bytes()

    return run


@pytest.mark.parametrize(
    ("name", "quantization", "block_of", "ending"),
    [
        ("llama", {"quant_method": "fp8"}, list, "_scale"),
        ("llama", CHANNELS, lambda shape: [1, shape[1]], "_scale"),
        ("deepseek2-v3", BLOCKS, lambda _: [12, 24], "_scale_inv"),  # Some of its matrices are transposed.
        ("llama-mixtral-fused", BLOCKS, lambda _: [12, 24], "_scale_inv"),
    ],
    ids=["tensor", "channel", "block", "stack"],
)
def test_fp8_converts_as_the_floats_that_it_stands_for(convert, name, quantization, block_of, ending):
    golden = Golden.load(GOLDENS / f"{name}.npz")
    stored, meant = quantized(golden.weights(), block_of, ending)
    wanted = convert(golden, meant, None)
    assert isinstance(wanted, bytes) and convert(golden, stored, quantization) == wanted


def test_scales_that_are_missing_or_do_not_fit_are_named(convert):
    golden = Golden.load(GOLDENS / "llama.npz")
    stored, _ = quantized(golden.weights(), lambda _: [12, 24], "_scale_inv")
    assert "cannot hold the scales of" in convert(golden, stored, {"quant_method": "fp8"})
    del stored["model.layers.1.mlp.up_proj.weight_scale_inv"]
    assert "no scale for 'model.layers.1.mlp.up_proj.weight'" in convert(golden, stored, BLOCKS)


def test_deepseeks_experts_of_4_bits_stay_in_mxfp4(convert, tmp_path):
    golden = Golden.load(GOLDENS / "deepseek4-published.npz")
    stored, meant = golden.weights(), {}
    random = np.random.default_rng(0)
    levels = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    for name, (rows, columns) in ((name, shape) for name, shape in golden.shapes.items() if ".experts." in name):
        codes = random.integers(16, size=(rows, columns), dtype=np.uint8)
        exponents = random.integers(120, 126, size=(rows, columns // 32), dtype=np.uint8)
        stored[name] = (codes[:, ::2] | codes[:, 1::2] << 4).view(np.int8)
        stored[name.replace(".weight", ".scale")] = exponents.view("S1")
        meant[name.removeprefix("model.")] = (-1.0) ** (codes >> 3) * levels[codes & 7] * 2.0 ** (exponents - 127.0)
    assert isinstance(convert(golden, stored, BLOCKS), bytes)
    (stack,) = (t for t in gguf.GGUFReader(tmp_path / "out.gguf").tensors if t.name == "blk.1.ffn_up_exps.weight")
    assert stack.tensor_type == gguf.GGMLQuantizationType.MXFP4
    np.testing.assert_array_equal(
        gguf.dequantize(stack.data, stack.tensor_type)[4], meant["layers.1.ffn.experts.4.w3.weight"]
    )


def test_a_table_of_experts_survives_quantizing_and_must_name_experts(norma, convert, tmp_path):
    golden = Golden.load(GOLDENS / "deepseek4-published.npz")
    weights = golden.weights()
    (name,) = (name for name in weights if name.endswith("tid2eid"))
    convert(golden, weights, None)
    norma("quantize", tmp_path / "out.gguf", tmp_path / "small.gguf", "Q4_0")
    (table,) = (t for t in gguf.GGUFReader(tmp_path / "small.gguf").tensors if "tid2eid" in t.name)
    assert table.data.dtype == np.int32 and np.array_equal(table.data, weights[name])
    assert "holds 6, outside 0 to 5" in convert(golden, weights | {name: np.full_like(weights[name], 6)}, None)
    assert "negative or too large" in convert(golden, weights | {name: weights[name] + 2**32}, None)
    assert "should be I32 or I64" in convert(golden, weights | {name: weights[name].astype(np.float32)}, None)

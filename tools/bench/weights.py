"""Writes a model with random quantized weights, without quantizing more than a small pool of blocks."""

from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, GGML_QUANT_VERSION, LlamaFileType, quants
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from tools.model import Model

# Each mix that llama-quantize can make, and the type of most of its tensors that are not experts.
MIXES = {
    "F16": Type.F16,
    "BF16": Type.BF16,
    "Q8_0": Type.Q8_0,
    "Q6_K": Type.Q6_K,
    "Q5_K_M": Type.Q5_K,
    "IQ4_XS": Type.IQ4_XS,
    "Q4_0": Type.Q4_0,
    "Q4_K_M": Type.Q4_K,
    "MXFP4_MOE": Type.Q8_0,
}

# What stands in where a row is not a whole number of 256-weight blocks.
NARROW_FALLBACK = {Type.Q4_K: Type.Q5_0, Type.Q5_K: Type.Q5_1, Type.Q6_K: Type.Q8_0, Type.IQ4_XS: Type.IQ4_NL}

# For the types that `gguf` cannot quantize: the byte offset and relative size of each F16 scale in a block.
# Q4_K's second scale multiplies the minimums; at the mean code of 7.5 the weights are centred.
SCALES = {
    Type.Q4_K: {0: 1.0, 2: 7.5},
    Type.Q5_K: {0: 1.0, 2: 15.5},
    Type.Q6_K: {208: 1.0},
    Type.IQ4_XS: {0: 1.0},
    Type.IQ4_NL: {0: 1.0},
}

NEVER_QUANTIZED = ("norm", "ffn_gate_inp", "conv1d", "shortconv.conv", "token_types", "patch_embd", "v.position_embd")

POOL_SIZE = 4096


def tensor_type(model: Model, mix: str, name: str) -> Type:
    """The type that llama-quantize picks, for models below 70B that do not have exactly 8 experts."""
    shape = model.tensors[name].shape
    if len(shape) == 1 or not name.endswith(".weight") or any(part in name for part in NEVER_QUANTIZED):
        return Type.F32
    chosen = Type.MXFP4 if mix == "MXFP4_MOE" and "_exps" in name else MIXES[mix]
    head = "output.weight" if "output.weight" in model.tensors else "token_embd.weight"
    if name == head and chosen in (Type.Q4_0, Type.Q4_K, Type.Q5_K, Type.IQ4_XS):
        chosen = Type.Q6_K
    if mix.endswith("_K_M") and ("attn_v" in name or "ffn_down" in name):
        layer, layers = int(name.split(".")[1]), model.sizes.layers
        if not layers // 8 <= layer < 7 * layers // 8 or (layer - layers // 8) % 3 == 2:
            chosen = Type.Q6_K
    if mix == "IQ4_XS" and name.startswith("blk."):
        is_early = int(name.split(".")[1]) < model.sizes.layers // 8
        if ("attn_v" in name and model.sizes.heads >= 4 * model.sizes.kv_heads) or ("ffn_down" in name and is_early):
            chosen = Type.Q5_K
    return NARROW_FALLBACK.get(chosen, chosen) if shape[-1] % 256 else chosen


def block_pool(kind: Type, spread: float, random: np.random.Generator) -> NDArray[np.uint8]:
    """Rows of bytes, each a block (or 32 floats) of weights with mean 0 and the given spread."""
    block_size, block_bytes = GGML_QUANT_SIZES[kind]
    if kind not in SCALES:
        values = spread * random.standard_normal((POOL_SIZE, max(block_size, 32)), np.float32)
        return quants.quantize(values, kind).view(np.uint8)

    pool = random.integers(0, 256, (POOL_SIZE, block_bytes), np.uint8)

    def set_scales(scale: float) -> None:
        for offset, ratio in SCALES[kind].items():
            pool.view(np.float16)[:, offset // 2] = scale * ratio

    set_scales(1.0)
    set_scales(spread / float(quants.dequantize(pool, kind).std()))
    return pool


def write_random(model: Model, mix: str, path: Path) -> None:
    def type_of(name: str) -> Type:
        return tensor_type(model, mix, name)

    def data_of(name: str) -> NDArray[Any]:
        kind, shape = type_of(name), model.tensors[name].shape
        if kind == Type.F32:
            return model.draw(name)
        random = model.generator(name)
        # At unit gain activations stay near 1, and softmax meets no denormals to slow an engine down.
        pool = block_pool(kind, shape[-1] ** -0.5, random)
        size = int(np.prod(quants.quant_shape_to_byte_shape(shape, kind)))
        picks: NDArray[np.int64] = random.integers(0, POOL_SIZE, size // pool.shape[1])
        return pool.take(picks, axis=0)

    file_type = int(LlamaFileType[f"MOSTLY_{mix}"])
    keys = {"general.file_type": file_type, "general.quantization_version": GGML_QUANT_VERSION}
    model.write(path, data_of, type_of, keys)

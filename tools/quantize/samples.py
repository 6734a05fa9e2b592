"""Files that follow from a seed, so that only llama.cpp's results need be stored."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from tools.model import Model, Sizes

Tensors = dict[str, NDArray[Any]]

TESTS = Path(__file__).parents[2] / "tests"
RECORDED = TESTS / "files/quantize.npz"

# fmt: off
SEARCHED_TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS"]
MIXES = [
    "F16", "Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_1", "Q4_0", "IQ4_NL", "IQ4_XS",
    "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K", "Q2_K_S",
]
# fmt: on
ADAPTED_FIXTURES = ["llama", "llama-biases", "llama-experts", "llama-fused-scaled", "phi3", "gpt-oss"]


@dataclass
class Contents:
    keys: dict[str, Any]
    tensors: Tensors

    @classmethod
    def read(cls, path: Path) -> "Contents":
        """With every tensor decoded."""
        reader = gguf.GGUFReader(path)
        keys = {name: field.contents() for name, field in reader.fields.items() if not name.startswith("GGUF.")}
        return cls(keys, {each.name: gguf.dequantize(each.data, each.tensor_type).copy() for each in reader.tensors})

    def write(self, path: Path) -> Path:
        writer = gguf.GGUFWriter(path, "")
        for name, value in self.keys.items():
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(name, value, kind)
        for name, values in self.tensors.items():
            writer.add_tensor(name, values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


def seeded(name: str) -> np.random.RandomState:
    return np.random.RandomState(zlib.crc32(name.encode()))  # Its stream never changes.


def llama(sizes: Sizes) -> Model:
    model = Model("llama", sizes).epsilon("attention.layer_norm_rms_epsilon")
    return model.norms("blk.*.attn_norm", "blk.*.ffn_norm", "output_norm").attention().gated_ffn().head()


WIDE = Sizes(layers=1, width=256, heads=8, kv_heads=2, head_size=32, ffn_width=256)

# Each reaches other rules of the mixes.
SHAPES = {
    "deep": llama(replace(WIDE, layers=17)),
    "fused": llama(replace(WIDE, layers=8, kv_heads=4)).fused_qkv().tied(),
    "experts": llama(replace(WIDE, layers=3, experts=8, experts_used=2, ffn_width=32)),
    "narrow": llama(replace(WIDE, layers=8, width=96, head_size=12, ffn_width=40)),
    "70b": llama(replace(WIDE, layers=80, heads=2, kv_heads=1, head_size=2, ffn_width=2)),
}
ENCODED = llama(replace(WIDE, experts=3, experts_used=2, ffn_width=512))


def write_shape(name: str, path: Path) -> Path:
    """Only the names and shapes matter."""
    model = SHAPES[name]
    model.write(path, lambda tensor: np.ones(model.tensors[tensor].shape, np.float32))
    return path


def encoded_weights() -> Tensors:
    """As in trained matrices, the tails are heavy and rows and columns differ in size."""
    weights = {}
    for name, tensor in ENCODED.tensors.items():
        random = seeded(name)
        sizes = random.lognormal(0, 0.3, tensor.shape[-1]) * random.lognormal(-4, 0.7, (*tensor.shape[:-1], 1))
        weights[name] = (random.standard_t(8, tensor.shape) * sizes).astype(np.float32)
    return weights


def importance_of(model: Model) -> Tensors:
    """A row for each matrix of the layers' tensors."""
    shapes = {name: each.shape for name, each in model.tensors.items() if name.startswith("blk.") and each.shape[1:]}
    return {
        name: seeded(f"{name}.in_sum2").lognormal(0, 1.5, (shape[0] if shape[2:] else 1, shape[-1])).astype(np.float32)
        for name, shape in shapes.items()
    }


def write_importance(importance: Tensors, path: Path) -> Path:
    keys = {"general.type": "imatrix", "imatrix.datasets": ["none"], "imatrix.chunk_count": 1, "imatrix.chunk_size": 1}
    tensors = {f"{name}.in_sum2": rows for name, rows in importance.items()}
    tensors |= {f"{name}.counts": np.ones((len(rows), 1), np.float32) for name, rows in importance.items()}
    return Contents(keys, tensors).write(path)


def squared_error(quantized: Path, weights: Tensors, importance: Tensors | None) -> float:
    """Over the experts' matrices. With importance, it is the expected error of their outputs."""
    decoded = Contents.read(quantized).tensors
    total = 0.0
    for name in (name for name in weights if "_exps" in name):
        factors = importance[name][:, None] if importance else 1
        total += float((factors * np.square(decoded[name] - weights[name], dtype=np.float64)).sum())
    return total


def adapter_for(fixture: str, rank: int, alpha: float | None) -> Contents:
    """Factors for every matrix of a fixture."""
    model = Contents.read(TESTS / f"fixtures/{fixture}.gguf")
    keys = {"general.architecture": model.keys["general.architecture"], "general.type": "adapter"}
    keys |= {"adapter.type": "lora"} | ({"adapter.lora.alpha": alpha} if alpha else {})
    tensors = {}
    for name, values in model.tensors.items():
        if values.ndim < 2 or not name.endswith(".weight"):
            continue
        *stack, outputs, inputs = values.shape
        shapes = {"a": (*stack, rank, inputs), "b": (*stack, outputs, rank)}
        if name == "token_embd.weight":
            shapes = {"a": (outputs, rank), "b": (inputs, rank)}
        for factor, shape in shapes.items():
            tensors[f"{name}.lora_{factor}"] = seeded(f"{name}{factor}{rank}").normal(0, 0.1, shape).astype(np.float32)
    return Contents(keys, tensors)


def write_adapters(fixture: str, folder: Path) -> Mapping[Path, float]:
    """Two at once, and the scale of each."""
    return {
        adapter_for(fixture, rank=3, alpha=6.0).write(folder / "first.gguf"): 1.0,
        adapter_for(fixture, rank=8, alpha=None).write(folder / "second.gguf"): -0.5,
    }

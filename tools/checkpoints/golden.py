"""A recorded checkpoint. Its weights follow from their names and shapes, so they are not stored."""

import json
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tools.files import replacing

TOKENS = [3, 7, 11, 42, 0, 19, 7, 33, 47, 25, 25, 8, 14, 39, 1, 30]
# NumPy has neither bfloat16 nor 8-bit floats.
DTYPES = {
    "float32": "F32",
    "float16": "F16",
    "uint16": "BF16",
    "int8": "I8",
    "int64": "I64",
    "uint8": "U8",
    "void8": "F8_E4M3",
    "bytes8": "F8_E8M0",
}


def draw(name: str, shape: list[int], is_offset: bool) -> NDArray[np.float32]:
    """Weights that keep activations near 1, with gains and biases far enough from 1 and 0 to matter."""
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)  # Its stream never changes.
    if name.endswith("weight_scale"):
        values = 0.2 + 0.02 * noise
    elif name.endswith("balancing_biases"):  # Beside probabilities, larger ones would make every choice.
        values = np.append(0.02 * noise[:-1], -1)  # transformers overwrites the last with -1 as it loads.
    elif is_offset or name.endswith("bias"):
        values = 0.3 * noise
    elif name.endswith("A_log"):  # A state that decays at once leaves a tiny output, whose norm magnifies rounding.
        values = -2 + 0.3 * noise
    elif len(shape) <= 1 or name.endswith("norm.weight"):
        values = 1 + 0.3 * noise
    else:
        values = noise / np.sqrt(shape[-1])
    return np.asarray(values, np.float32)


def draw_packed(name: str, shape: list[int]) -> NDArray[np.uint8]:
    """Four ternary codes in each byte."""
    codes = np.random.RandomState(zlib.crc32(name.encode())).randint(3, size=(4, *shape))
    return np.asarray(codes[0] | codes[1] << 2 | codes[2] << 4 | codes[3] << 6, np.uint8)


def write_safetensors(path: Path, tensors: Mapping[str, NDArray[Any]]) -> None:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, values in tensors.items():
        start, end = end, end + values.nbytes
        header[name] = {"dtype": DTYPES[values.dtype.name], "shape": values.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.writelines(values.tobytes() for values in tensors.values())


@dataclass
class Golden:
    config: dict[str, Any]
    shapes: dict[str, list[int]]
    offsets: list[str]  # The weights of norms whose gain is 1 + w.
    logits: NDArray[np.float32]
    zeroed: str = ""  # The name of a tensor that is all zeros.
    integers: dict[str, list[int]] = field(default_factory=dict)  # Tensors that keep the values they were saved with.

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            return cls(**json.loads(stored["checkpoint"].tobytes()), logits=stored["logits"])

    def save(self, path: Path) -> None:
        text = json.dumps({name: value for name, value in vars(self).items() if name != "logits"}).encode()
        with replacing(path) as partial:
            np.savez_compressed(partial, checkpoint=np.frombuffer(text, np.uint8), logits=self.logits)

    def weights(self) -> dict[str, NDArray[Any]]:
        return {name: self.tensor(name, shape) for name, shape in self.shapes.items()}

    def tensor(self, name: str, shape: list[int]) -> NDArray[Any]:
        if name in self.integers:
            return np.array(self.integers[name], np.int64)
        if name == self.zeroed:
            return np.zeros(shape, np.float32)
        if name.endswith("tid2eid"):  # Each token's experts.
            noise = draw(name, [shape[0], self.config["n_routed_experts"]], is_offset=False)
            return noise.argsort()[:, : shape[1]].astype(np.int64)
        if f"{name}_scale" in self.shapes:
            return draw_packed(name, shape)
        values = draw(name, shape, name in self.offsets)
        divides = self.config.get("quantization_config", {}).get("linear_class") == "bitlinear"
        return 1 / values if divides and name.endswith("weight_scale") else values

    def write_checkpoint(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config))
        write_safetensors(folder / "model.safetensors", self.weights())
        return folder

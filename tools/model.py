"""A random model: its metadata, and the shape and distribution of each tensor.

Keys are given without their `{architecture}.` prefix. In a tensor's name, `*` stands for every layer.
Shapes are in NumPy's order, so a matrix is (outputs, inputs).
"""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFValueType, GGUFWriter
from numpy.typing import NDArray

from tools.files import replacing

Value = bool | int | float | str | list[int] | list[float] | list[bool]


@dataclass(frozen=True)
class Sizes:
    """The defaults are tiny, and fill no vector register evenly."""

    layers: int = 2
    width: int = 24
    heads: int = 4
    kv_heads: int = 2
    head_size: int = 6
    ffn_width: int = 28
    vocabulary: int = 48
    context: int = 256
    experts: int = 0
    experts_used: int = 0


@dataclass(frozen=True)
class Tensor:
    """Normally distributed values."""

    shape: tuple[int, ...]
    mean: float
    spread: float
    unused: bool = False  # The file holds it, but it must not affect the logits.


@dataclass
class Model:
    """Starts with the keys and the embedding that all decoders share. Each method adds a part, and chains."""

    architecture: str
    sizes: Sizes
    seed: int = 0
    keys: dict[str, Value] = field(default_factory=dict)
    features: dict[str, Value | None] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sizes = self.sizes
        self.key("vocab_size", sizes.vocabulary)
        self.key("context_length", sizes.context)
        self.key("block_count", sizes.layers)
        self.key("embedding_length", sizes.width)
        self.key("feed_forward_length", sizes.ffn_width)
        self.key("attention.head_count", sizes.heads)
        self.key("attention.head_count_kv", sizes.kv_heads)
        if sizes.heads * sizes.head_size != sizes.width:
            self.key("attention.key_length", sizes.head_size)
            self.key("attention.value_length", sizes.head_size)
        # An off-centre residual is what tells LayerNorm from RMSNorm.
        self.tensor("token_embd.weight", Tensor((sizes.vocabulary, sizes.width), mean=0.4, spread=0.5))

    def key(self, name: str, value: Value) -> Self:
        self.keys[name] = value
        return self

    def feature(self, name: str, value: Value, instead_of: Value | None = None) -> Self:
        """A key that must move the logits, compared with its absence or with the value `instead_of`."""
        self.features[name] = instead_of
        return self.key(name, value)

    def tensor(self, name: str, tensor: Tensor) -> Self:
        for layer in range(self.sizes.layers):
            self.tensors[name.replace("*", str(layer))] = tensor
        return self

    def matrix(self, name: str, *shape: int, gain: float = 1.0) -> Self:
        """A matrix whose outputs spread `gain` times as widely as its inputs."""
        return self.tensor(f"{name}.weight", Tensor(shape, mean=0.0, spread=gain / shape[-1] ** 0.5))

    def biases(self, *names: str) -> Self:
        """Gives a bias to each of these matrices or norms."""
        for name in names:
            shape = self.tensors[f"{name}.weight".replace("*", "0")].shape
            self.tensor(f"{name}.bias", Tensor(shape[:-1] or shape, mean=0.1, spread=0.4))
        return self

    def norms(self, *names: str, width: int | None = None) -> Self:
        for name in names:
            self.tensor(f"{name}.weight", Tensor((width or self.sizes.width,), mean=1.0, spread=0.3))
        return self

    def epsilon(self, name: str) -> Self:
        """An epsilon so large that a hard-coded or misplaced one shows."""
        return self.feature(name, 0.03, instead_of=1e-5)

    def rope(self) -> Self:
        """A base so small that every pair turns within a few positions."""
        return self.feature("rope.freq_base", 100.0)

    def rope_factors(self, name: str, unused: bool = False) -> Self:
        return self.tensor(f"{name}.weight", Tensor((self.sizes.head_size // 2,), 2.0, 0.5, unused))

    def attention(self) -> Self:
        sizes = self.sizes
        sharp = 1.5  # Attention that is nearly uniform would hide wrong positions and scales.
        self.matrix("blk.*.attn_q", sizes.heads * sizes.head_size, sizes.width, gain=sharp)
        self.matrix("blk.*.attn_k", sizes.kv_heads * sizes.head_size, sizes.width, gain=sharp)
        self.matrix("blk.*.attn_v", sizes.kv_heads * sizes.head_size, sizes.width)
        return self.matrix("blk.*.attn_output", sizes.width, sizes.heads * sizes.head_size)

    def gated_ffn(self) -> Self:
        """Dense, or routed if the sizes have experts."""
        sizes = self.sizes
        suffix, stack = ("_exps", [sizes.experts]) if sizes.experts else ("", [])
        if sizes.experts:
            self.key("expert_count", sizes.experts)
            self.feature("expert_used_count", sizes.experts_used, instead_of=sizes.experts)
            self.matrix("blk.*.ffn_gate_inp", sizes.experts, sizes.width)
        self.matrix(f"blk.*.ffn_gate{suffix}", *stack, sizes.ffn_width, sizes.width)
        self.matrix(f"blk.*.ffn_up{suffix}", *stack, sizes.ffn_width, sizes.width)
        return self.matrix(f"blk.*.ffn_down{suffix}", *stack, sizes.width, sizes.ffn_width)

    def head(self) -> Self:
        return self.matrix("output", self.sizes.vocabulary, self.sizes.width)

    def tied(self) -> Self:
        del self.tensors["output.weight"]
        return self

    def generator(self, name: str) -> np.random.Generator:
        """Seeded by a tensor's name, so that variants share their weights and adding a tensor changes no other."""
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def draw(self, name: str) -> NDArray[np.float32]:
        tensor = self.tensors[name]
        return self.generator(name).normal(tensor.mean, tensor.spread, tensor.shape).astype(np.float32)

    def write(
        self,
        path: Path,
        data_of: Callable[[str], NDArray[Any]],
        type_of: Callable[[str], GGMLQuantizationType] = lambda _: GGMLQuantizationType.F32,
        extra_keys: Mapping[str, Value] = {},
    ) -> None:
        """Writes a GGUF file with no vocabulary, holding one tensor in memory at a time."""
        keys = {f"{self.architecture}.{name}": value for name, value in self.keys.items()}
        with replacing(path) as partial:
            writer = GGUFWriter(partial, self.architecture)
            writer.add_tokenizer_model("none")
            for name, value in {**keys, **extra_keys}.items():
                kind = GGUFValueType.UINT32 if type(value) is int else GGUFValueType.get_type(value)
                writer.add_key_value(name, value, kind)
            for name, tensor in self.tensors.items():
                block_size, block_bytes = GGML_QUANT_SIZES[type_of(name)]
                size = int(np.prod(tensor.shape)) // block_size * block_bytes
                writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_dtype=type_of(name))
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for name in self.tensors:
                writer.write_tensor_data(data_of(name))
            writer.close()

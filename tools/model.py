"""A random model: its metadata, and the shape and distribution of each tensor.

Keys are given without their `{architecture}.` prefix, if they have one. In a tensor's name, `*` stands for every layer.
Shapes are in NumPy's order, so a matrix is (outputs, inputs).
"""

import copy
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFValueType, GGUFWriter
from numpy.typing import NDArray

from tools.files import replacing

# The flags that select llama.cpp's graph, from which the fixtures' logits come.
FOLLOW_LLAMA_CPP = ("--override-kv", "norma.follow_llama_cpp=bool:true")

Value = bool | int | float | str | list[int] | list[float] | list[bool] | list[str]
Weights = dict[str, NDArray[np.float32]]


class Unsigned64s(list[int]):
    """A list that a file holds as UINT64."""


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
    choices: int = 0  # If so, each row instead has distinct integers below this, which are stored as I32.
    is_long: bool = False  # Or as I64.


@dataclass
class Model:
    """Starts with the keys and the embedding that all decoders share. Each method adds a part, and chains."""

    architecture: str
    sizes: Sizes
    seed: int = 0
    keys: dict[str, Value] = field(default_factory=dict)
    features: dict[str, Value | None] = field(default_factory=dict)
    inert_keys: set[str] = field(default_factory=set)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    prompt_length: int = 24  # Of a fixture.
    encoded: int = 0  # How many of those tokens go to the encoder, in a model that has a decoder too.
    stepwise: bool = False  # Whether llama.cpp is right only when given one token at a time.
    flash_attention: bool = False  # Whether llama.cpp is right only with that.
    # Where llama.cpp's graph is not the publisher's, this may give a model for which it computes the publisher's.
    as_published: Callable[["Model", Weights], tuple["Model", Weights]] | None = None
    star: list[int] = field(init=False)  # The layers that `*` stands for.

    def __post_init__(self) -> None:
        sizes = self.sizes
        self.star = list(range(sizes.layers))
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

    @property
    def is_encoder(self) -> bool:
        return self.keys.get("attention.causal") is False

    def key(self, name: str, value: Value) -> Self:
        self.keys[name] = value
        return self

    def feature(self, name: str, value: Value, instead_of: Value | None = None) -> Self:
        """A key that must move the logits, compared with its absence or with the value `instead_of`."""
        self.features[name] = instead_of
        return self.key(name, value)

    def default(self, name: str, instead_of: Value) -> Self:
        """An absent key whose default must move the logits, compared with the value `instead_of`."""
        self.keys.pop(name, None)
        self.features[name] = instead_of
        return self

    def inert(self, name: str, value: Value) -> Self:
        """A key that the architecture must ignore."""
        self.features.pop(name, None)
        self.inert_keys.add(name)
        return self.key(name, value)

    def layers(self, which: Iterable[int], **sizes: int) -> Self:
        """A view of this model in which `*` stands for only some layers, which may have other sizes."""
        view = copy.copy(self)
        view.star = list(which)
        view.sizes = replace(self.sizes, **sizes)
        return view

    def expand(self, name: str) -> list[str]:
        return [name.replace("*", str(layer)) for layer in self.star] if "*" in name else [name]

    def tensor(self, name: str, tensor: Tensor) -> Self:
        self.tensors.update(dict.fromkeys(self.expand(name), tensor))
        return self

    def without(self, *names: str) -> Self:
        """Removes these matrices or norms, with their biases."""
        for name in names:
            for each in self.expand(name):
                del self.tensors[f"{each}.weight"]
                self.tensors.pop(f"{each}.bias", None)
        return self

    def unused(self, *names: str) -> Self:
        """Declares that these matrices or norms must not affect the logits."""
        for name in names:
            for each in self.expand(f"{name}.weight"):
                self.tensors[each] = replace(self.tensors[each], unused=True)
        return self

    def matrix(self, name: str, *shape: int, gain: float = 1.0) -> Self:
        """A matrix whose outputs spread `gain` times as widely as its inputs."""
        return self.tensor(f"{name}.weight", Tensor(shape, mean=0.0, spread=gain / shape[-1] ** 0.5))

    def biases(self, *names: str) -> Self:
        """Gives a bias to each of these matrices or norms."""
        for name in names:
            shape = self.tensors[self.expand(f"{name}.weight")[0]].shape
            self.tensor(f"{name}.bias", Tensor(shape[:-1] or shape, mean=0.1, spread=0.4))
        return self

    def scales(self, *names: str) -> Self:
        """Gives a scale to each of these matrices, or to each matrix of these stacks."""
        for name in names:
            shape = self.tensors[self.expand(f"{name}.weight")[0]].shape
            self.tensor(f"{name}.scale", Tensor(shape[:-2] or (1,), mean=1.0, spread=0.3))
        return self

    def norms(self, *names: str, width: int | None = None, gain: float = 1.0) -> Self:
        for name in names:
            self.tensor(f"{name}.weight", Tensor((width or self.sizes.width,), mean=gain, spread=0.3 * gain))
        return self

    def head_norms(self) -> Self:
        """Query and key norms that all heads share."""
        return self.norms("blk.*.attn_q_norm", "blk.*.attn_k_norm", width=self.sizes.head_size)

    def own_head_norms(self) -> Self:
        """Query and key norms with weights for each head."""
        self.tensor("blk.*.attn_q_norm.weight", Tensor((self.sizes.heads, self.sizes.head_size), 1.0, 0.3))
        return self.tensor("blk.*.attn_k_norm.weight", Tensor((self.sizes.kv_heads, self.sizes.head_size), 1.0, 0.3))

    def epsilon(self, name: str) -> Self:
        """An epsilon so large that a hard-coded or misplaced one shows."""
        return self.feature(name, 0.03, instead_of=1e-5)

    def rope(self) -> Self:
        """A base so small that every pair turns within a few positions."""
        return self.feature("rope.freq_base", 100.0)

    def scaled_rope(self, kind: str) -> Self:
        self.key("rope.scaling.type", kind).feature("rope.scaling.factor", 4.0)
        return self.feature("rope.scaling.original_context_length", 64) if kind == "yarn" else self

    def window(self, pattern: int | list[bool] | None = None) -> Self:
        """Without a pattern, the architecture's own period applies."""
        self.feature("attention.sliding_window", 5, instead_of=6)
        if pattern is None:
            return self.default("attention.sliding_window_pattern", instead_of=0)
        return self.feature("attention.sliding_window_pattern", pattern)

    def rope_factors(self, name: str, unused: bool = False) -> Self:
        rotated = self.keys.get("rope.dimension_count", self.sizes.head_size)
        assert isinstance(rotated, int)
        return self.tensor(f"{name}.weight", Tensor((rotated // 2,), 2.0, 0.5, unused))

    def attention(self) -> Self:
        sizes = self.sizes
        sharp = 1.5  # Attention that is nearly uniform would hide wrong positions and scales.
        self.matrix("blk.*.attn_q", sizes.heads * sizes.head_size, sizes.width, gain=sharp)
        self.matrix("blk.*.attn_k", sizes.kv_heads * sizes.head_size, sizes.width, gain=sharp)
        self.matrix("blk.*.attn_v", sizes.kv_heads * sizes.head_size, sizes.width)
        return self.matrix("blk.*.attn_output", sizes.width, sizes.heads * sizes.head_size)

    def fused(self, name: str, *parts: str) -> Self:
        """Replaces these matrices of each layer with one that has all their rows. Their biases stay apart."""
        tensors = [self.tensors[self.expand(f"blk.*.{part}.weight")[0]] for part in parts]
        *stack, _, inputs = tensors[0].shape
        shape = (*stack, sum(tensor.shape[-2] for tensor in tensors), inputs)
        for part in parts:
            for each in self.expand(f"blk.*.{part}.weight"):
                del self.tensors[each]
        return self.tensor(f"blk.*.{name}.weight", replace(tensors[0], shape=shape))

    def fused_qkv(self) -> Self:
        return self.fused("attn_qkv", "attn_q", "attn_k", "attn_v")

    def plain_ffn(self) -> Self:
        self.matrix("blk.*.ffn_up", self.sizes.ffn_width, self.sizes.width)
        return self.matrix("blk.*.ffn_down", self.sizes.width, self.sizes.ffn_width)

    def shared_expert(self, width: int) -> Self:
        self.matrix("blk.*.ffn_gate_shexp", width, self.sizes.width)
        self.matrix("blk.*.ffn_up_shexp", width, self.sizes.width)
        return self.matrix("blk.*.ffn_down_shexp", self.sizes.width, width)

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
        return self.without("output")

    def seeded(self, seed: int) -> Self:
        self.seed = seed
        return self

    def generator(self, name: str) -> np.random.Generator:
        """Seeded by a tensor's name, so that variants share their weights and adding a tensor changes no other."""
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def draw(self, name: str) -> NDArray[np.float32]:
        tensor = self.tensors[name]
        if tensor.choices:
            orders = self.generator(name).random((*tensor.shape[:-1], tensor.choices)).argsort()
            return orders[..., : tensor.shape[-1]].astype(np.float32)
        return self.generator(name).normal(tensor.mean, tensor.spread, tensor.shape).astype(np.float32)

    def write(
        self,
        path: Path,
        data_of: Callable[[str], NDArray[Any]],
        type_of: Callable[[str], GGMLQuantizationType] = lambda _: GGMLQuantizationType.F32,
        extra_keys: Mapping[str, Value] = {},
    ) -> None:
        """Writes a GGUF file with no vocabulary, holding one tensor in memory at a time."""
        keys = {
            name if name.startswith(("tokenizer.", "xielu.")) else f"{self.architecture}.{name}": value
            for name, value in self.keys.items()
        }
        with replacing(path) as partial:
            writer = GGUFWriter(partial, self.architecture)
            for name, value in {"tokenizer.ggml.model": "none", **keys, **extra_keys}.items():
                kind = GGUFValueType.UINT32 if type(value) is int else GGUFValueType.get_type(value)
                writer.add_key_value(
                    name, value, kind, GGUFValueType.UINT64 if isinstance(value, Unsigned64s) else None
                )
            for name, tensor in self.tensors.items():
                integers = GGMLQuantizationType.I64 if tensor.is_long else GGMLQuantizationType.I32
                stored = integers if tensor.choices else type_of(name)
                block_size, block_bytes = GGML_QUANT_SIZES[stored]
                size = int(np.prod(tensor.shape)) // block_size * block_bytes
                writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_dtype=stored)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for name, tensor in self.tensors.items():
                data = data_of(name)
                writer.write_tensor_data(
                    data.round().astype(np.int64 if tensor.is_long else np.int32) if tensor.choices else data
                )
            writer.close()
